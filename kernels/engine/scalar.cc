#include "kernels/isa/scalar.h"

#include "kernels/formats/table.h"

namespace quantwire::kernels {

constinit const Loops kScalarLoops = scalar::kLoops;

}  // namespace quantwire::kernels
