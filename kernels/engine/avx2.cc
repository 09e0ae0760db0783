#include "kernels/isa/avx2.h"

#include "kernels/formats/table.h"

namespace quantwire::kernels {

constinit const Loops kAvx2Loops = avx2::kLoops;

}  // namespace quantwire::kernels
