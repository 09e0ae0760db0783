#include "kernels/isa/scalar.h"

#include "kernels/loops/all.h"

namespace quantwire::kernels {

constinit const Loops kScalarLoops = scalar::kLoops;

}  // namespace quantwire::kernels
