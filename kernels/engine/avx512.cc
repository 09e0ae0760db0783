#include "kernels/isa/avx512.h"

#include "kernels/formats/table.h"

namespace quantwire::kernels {

constinit const Loops kAvx512Loops = avx512::kLoops;

}  // namespace quantwire::kernels
