#include "kernels/isa/neon.h"

#include "kernels/loops/all.h"

namespace quantwire::kernels {

constinit const Loops kNeonLoops = neon::kLoops;

}  // namespace quantwire::kernels
