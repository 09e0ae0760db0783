#include "client/cli/warnings.h"

#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"

namespace quantwire::cli {

void TensorWarnings::AppendTo(std::vector<std::string>& warnings) const {
  for (const auto& [sentence, names] : tensors_) {
    const std::string others =
        names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : "";
    warnings.push_back(absl::StrCat("tensor \"", names[0], "\"", others, ": ", sentence));
  }
}

void PrintWarnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) PrintLine(stderr, "quantwire: warning: " + warning);
}

}  // namespace quantwire::cli
