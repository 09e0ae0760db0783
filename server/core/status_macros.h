// Early returns for absl::Status and absl::StatusOr.

#pragma once

#include <utility>

#include "absl/status/status.h"

#define QW_TRY(expression)                                        \
  do {                                                            \
    if (absl::Status qw_status = (expression); !qw_status.ok()) { \
      return qw_status;                                           \
    }                                                             \
  } while (false)

#define QW_PASTE_TOKENS(a, b) a##b
#define QW_PASTE(a, b) QW_PASTE_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define QW_TRY_ASSIGN(target, expression)                                                 \
  auto QW_PASTE(qw_result, __LINE__) = (expression);                                      \
  if (!QW_PASTE(qw_result, __LINE__).ok()) return QW_PASTE(qw_result, __LINE__).status(); \
  target = *std::move(QW_PASTE(qw_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
