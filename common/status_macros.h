// Early returns for absl::Status and absl::StatusOr. No installed header includes this.

#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                           \
  do {                                                                        \
    if (absl::Status failure = (expression); !failure.ok()) return (failure); \
  } while (false)

#define QUANTWIRE_PASTE(a, b) a##b
#define QUANTWIRE_OUTCOME(line) QUANTWIRE_PASTE(outcome_, line)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                                                 \
  auto QUANTWIRE_OUTCOME(__LINE__) = (__VA_ARGS__);                                   \
  if (!QUANTWIRE_OUTCOME(__LINE__).ok()) return QUANTWIRE_OUTCOME(__LINE__).status(); \
  target = *std::move(QUANTWIRE_OUTCOME(__LINE__))
// NOLINTEND(bugprone-macro-parentheses)
