#pragma once

#include <cstdint>

namespace quantwire::kernels {

// While one lives, its thread rounds to nearest, keeps subnormals and traps nothing. A host may
// have chosen otherwise, as `torch.set_flush_denormal` does, and gets its choice back.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
  uint64_t hosts_;
};

}  // namespace quantwire::kernels
