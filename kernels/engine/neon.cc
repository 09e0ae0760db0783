#include "kernels/isa/neon.h"

#include "kernels/formats/table.h"

namespace quantwire::kernels {

constinit const Loops kNeonLoops = neon::kLoops;

}  // namespace quantwire::kernels
