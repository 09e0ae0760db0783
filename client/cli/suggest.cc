#include "client/cli/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire::cli {
namespace {

// The fewest insertions, deletions and replacements that turn one into the other.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter != b[i - 1])});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

// Empty if none is near.
std::string Nearest(const std::string& name, const std::vector<std::string>& known) {
  const std::string typed = absl::AsciiStrToLower(name);
  // What other tools call the same things.
  const std::string spelled = absl::StrReplaceAll(typed, {{"fp", "float"}});
  std::string nearest;
  size_t least = SIZE_MAX;
  for (const std::string& candidate : known) {
    for (const std::string& form : {typed, spelled}) {
      size_t cost = 2 * EditDistance(form, candidate);
      // A part of a name, as "e4m3", counts for less than one slip.
      if (form.size() > 2 && absl::StrContains(candidate, form)) cost = std::min<size_t>(cost, 1);
      if (cost >= least || cost > 2 * std::max<size_t>(2, form.size() / 3)) continue;
      least = cost;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace

std::vector<std::string> TypeNames() {
  std::vector<std::string> names;
  std::ranges::transform(kernels::ListTypes(), std::back_inserter(names), &kernels::TypeInfo::name);
  return names;
}

std::vector<std::string> ProfileNames() {
  std::vector<std::string> names;
  std::ranges::transform(kernels::ListProfiles(), std::back_inserter(names),
                         &kernels::ProfileInfo::name);
  return names;
}

absl::Status CheckName(const std::string& kind, const std::string& name,
                       const std::vector<std::string>& known) {
  if (std::ranges::count(known, name) != 0) return absl::OkStatus();
  const std::string nearest = Nearest(name, known);
  return absl::InvalidArgumentError(
      absl::StrCat("there is no ", kind, " \"", name, "\"",
                   nearest.empty() ? "." : "; did you mean " + nearest + "?", " The ", kind,
                   "s are ", absl::StrJoin(known, ", ")));
}

}  // namespace quantwire::cli
