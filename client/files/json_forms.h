// Encoding and statistics files, in the forms that every client shares.

#pragma once

#include <filesystem>
#include <string>

#include "client/files/file.h"
#include "client/files/mistaken.h"
#include "common/status_macros.h"

namespace quantwire::files {

// Form is EncodingFile or Statistics.
template <class Form>
absl::StatusOr<Form> LoadForm(const std::filesystem::path& path) {
  constexpr int64_t kMaxSize = int64_t{4} << 30;
  ASSIGN_OR_RETURN(const std::string text, LoadText(path, kMaxSize));
  absl::StatusOr<Form> form = Form::FromJson(text);
  if (form.ok()) return form;
  if (const auto cause = Mistaken(text)) {
    return absl::InvalidArgumentError(path.string() + " " + *cause);
  }
  return About(path, form.status());
}

}  // namespace quantwire::files
