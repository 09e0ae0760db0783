// The engine of an embedded client, in every language and in the command.

#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "quantwire/kernels/engine.h"

namespace quantwire {

inline constexpr char kThreadsVariable[] = "QUANTWIRE_THREADS";
inline constexpr char kIsaVariable[] = "QUANTWIRE_ISA";

// It takes the server's variables, where an empty one is as good as none.
inline absl::StatusOr<kernels::Engine> CreateEmbeddedEngine(std::optional<int> threads) {
  const auto variable = [](const char* name) {
    const char* text = std::getenv(name);
    return std::string(absl::StripAsciiWhitespace(text == nullptr ? "" : text));
  };
  kernels::Engine::Options options{.threads = threads.value_or(0)};
  const std::string count = threads ? "" : variable(kThreadsVariable);
  if (!count.empty() && !absl::SimpleAtoi(count, &options.threads)) {
    return absl::InvalidArgumentError(absl::StrCat(kThreadsVariable, " is \"", absl::CEscape(count),
                                                   "\", but must be a number of threads"));
  }
  if (const std::string isa = variable(kIsaVariable); !isa.empty()) options.isa = isa;
  return kernels::Engine::Create(options);
}

}  // namespace quantwire
