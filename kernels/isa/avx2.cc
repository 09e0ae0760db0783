#include "kernels/isa/avx2.h"

#include "kernels/loops/all.h"

namespace quantwire::kernels {

constinit const Loops kAvx2Loops = avx2::kLoops;

}  // namespace quantwire::kernels
