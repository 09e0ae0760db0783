// The instruction set and the threads that conversions run on. One engine serves a whole process,
// from any number of threads, and must outlive the converters and observers made with it.
//
//   absl::StatusOr<Engine> engine = Engine::Create({.threads = 4});

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quantwire::kernels {

class Engine {
 public:
  struct Options {
    // 0 means the CPUs that this process may use, within its container's quota.
    int threads = 0;
    // "auto", or one of SupportedIsas().
    std::string isa = "auto";
  };

  static absl::StatusOr<Engine> Create(const Options& options);

  // The instruction sets that this CPU runs, from "scalar" to the fastest.
  static std::vector<std::string> SupportedIsas();

  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  std::string_view isa() const;
  int threads() const;

  class Impl;
  const Impl& impl() const { return *impl_; }

 private:
  explicit Engine(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace quantwire::kernels
