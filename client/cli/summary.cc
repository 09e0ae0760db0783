#include "client/cli/summary.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/files/json.h"
#include "client/cli/files/stored_tensor.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"

namespace quantwire::cli {
namespace {

const char* LaneName(Lane lane) { return lane == Lane::kShared ? "shared" : "stream"; }

// The name with * for the numbers of its layers.
std::string Family(const std::string& name) {
  std::vector<std::string> parts = absl::StrSplit(name, '.');
  for (std::string& part : parts) {
    if (!part.empty() && std::ranges::all_of(part, absl::ascii_isdigit)) part = "*";
  }
  return absl::StrJoin(parts, ".");
}

void PrintSummaryAsJson(const Summary& summary, const std::vector<std::string>& warnings) {
  Json converted = Json::array();
  for (const auto& [name, dtype, shape, report] : summary.converted) {
    converted.push_back({{"name", name},
                         {"dtype", dtype},
                         {"shape", shape},
                         {"count", report.count},
                         {"clipped_low", report.clipped_low},
                         {"clipped_high", report.clipped_high},
                         {"nan_count", report.nan_count},
                         {"overflow_count", report.overflow_count},
                         {"lane", LaneName(report.lane)}});
  }
  Json left_alone = Json::array();
  for (const auto& [name, reason] : summary.left_alone) {
    left_alone.push_back({{"name", name}, {"reason", reason}});
  }
  PrintLine(stdout, Dump({{"output", summary.output},
                          {"input_bytes", summary.input_bytes},
                          {"output_bytes", summary.output_bytes},
                          {"tensors", converted},
                          {"left_alone", left_alone},
                          {"not_copied", summary.not_copied},
                          {"warnings", warnings}}));
}

void PrintLeftAlone(const std::vector<Summary::LeftAlone>& tensors) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> families;
  for (const auto& [name, reason] : tensors) families[{reason, Family(name)}].push_back(name);
  Table table;
  for (const auto& [key, names] : families) {
    const auto& [reason, family] = key;
    table.push_back(
        {"", names.size() == 1 ? names[0] : absl::StrCat(family, " (", names.size(), ")"), reason});
  }
  PrintLine(stdout, "Left alone:");
  PrintTable(table);
}

}  // namespace

void Summary::Print(bool json) const {
  Report total;
  TensorWarnings reported;
  for (const Converted& tensor : converted) {
    for (const std::string& sentence : tensor.report.warnings) reported.Add(tensor.name, sentence);
    total.overflow_count += tensor.report.overflow_count;
    total.clipped_low += tensor.report.clipped_low;
    total.clipped_high += tensor.report.clipped_high;
    total.nan_count += tensor.report.nan_count;
    if (tensor.report.lane == Lane::kShared) total.lane = Lane::kShared;
  }
  std::vector<std::string> all = warnings;
  reported.AppendTo(all);
  PrintWarnings(all);
  if (json) return PrintSummaryAsJson(*this, all);
  std::string rest;
  if (total.overflow_count > 0) absl::StrAppend(&rest, ", ", total.overflow_count, " overflowed");
  if (remote) absl::StrAppend(&rest, ", ", LaneName(total.lane), " lane");
  const Converted& first = converted.front();
  const std::string what = converted.size() == 1
                               ? absl::StrCat(first.dtype, " ", Show(first.shape))
                               : absl::StrCat(converted.size(), " tensors of ", first.dtype);
  PrintLine(stdout,
            absl::StrCat(output, ": ", what, ", ", ShowBytes(output_bytes), " from ",
                         ShowBytes(input_bytes), ", ", total.clipped_low, " clipped low, ",
                         total.clipped_high, " clipped high, ", total.nan_count, " NaN", rest));
  if (!left_alone.empty()) PrintLeftAlone(left_alone);
  if (!not_copied.empty()) {
    PrintLine(stdout, "Not copied, being other weights: " + absl::StrJoin(not_copied, ", "));
  }
}

}  // namespace quantwire::cli
