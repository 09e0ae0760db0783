#include "client/cli/summary.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/json.h"
#include "client/files/pipe.h"
#include "client/files/stored_tensor.h"

namespace quantwire::cli {
namespace {

const char* LaneName(Lane lane) {
  if (lane == Lane::kEmbedded) return "embedded";
  return lane == Lane::kShared ? "shared" : "stream";
}

bool IsPiped(const Flags& flags) { return flags.output == files::kStandardStream; }

std::FILE* SummaryStream(const Flags& flags) { return IsPiped(flags) ? stderr : stdout; }

// The name with * for the numbers of its layers.
std::string Family(const std::string& name) {
  std::vector<std::string> parts = absl::StrSplit(name, '.');
  for (std::string& part : parts) {
    if (!part.empty() && std::ranges::all_of(part, absl::ascii_isdigit)) part = "*";
  }
  return absl::StrJoin(parts, ".");
}

void PrintSummaryAsJson(const Flags& flags, const Summary& summary, const files::Record& record,
                        const std::vector<std::string>& warnings) {
  files::Json converted = files::Json::array();
  for (const auto& [name, dtype, shape, report] : record.converted) {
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
  files::Json left_alone = files::Json::array();
  for (const auto& [name, reason] : record.left_alone) {
    left_alone.push_back({{"name", name}, {"reason", reason}});
  }
  PrintLine(SummaryStream(flags), files::Dump({{"output", flags.output},
                                               {"input_bytes", summary.input_bytes},
                                               {"output_bytes", summary.output_bytes},
                                               {"tensors", converted},
                                               {"left_alone", left_alone},
                                               {"not_copied", summary.not_copied},
                                               {"warnings", warnings}}));
}

void PrintLeftAlone(const std::vector<files::Record::LeftAlone>& tensors) {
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

void Summary::Print(const Flags& flags, const files::Record& record) const {
  const auto& [converted, left_alone] = record;
  Report total;
  TensorWarnings reported;
  for (const auto& tensor : converted) {
    for (const std::string& sentence : tensor.report.warnings) reported.Add(tensor.name, sentence);
    if (weights && tensor.report.nan_count > 0) {
      reported.Add(tensor.name, "the input has NaN among its weights, so it is likely damaged");
    }
    total.overflow_count += tensor.report.overflow_count;
    total.clipped_low += tensor.report.clipped_low;
    total.clipped_high += tensor.report.clipped_high;
    total.nan_count += tensor.report.nan_count;
    if (tensor.report.lane == Lane::kShared) total.lane = Lane::kShared;
  }
  std::vector<std::string> all = warnings;
  reported.AppendTo(all);
  PrintWarnings(all);
  if (flags.json) return PrintSummaryAsJson(flags, *this, record, all);
  std::string rest;
  if (total.overflow_count > 0) absl::StrAppend(&rest, ", ", total.overflow_count, " overflowed");
  if (!flags.service.server.empty()) absl::StrAppend(&rest, ", ", LaneName(total.lane), " lane");
  std::set<std::string> types;
  for (const auto& tensor : converted) types.insert(tensor.dtype);
  std::string what = absl::StrCat(converted.size(), " tensors", types.empty() ? "" : " of ",
                                  absl::StrJoin(types, " and "));
  if (converted.size() == 1)
    what = absl::StrCat(converted[0].dtype, " ", files::Show(converted[0].shape));
  PrintLine(SummaryStream(flags),
            absl::StrCat(IsPiped(flags) ? "standard output" : flags.output, ": ", what, ", ",
                         ShowBytes(output_bytes), " from ", ShowBytes(input_bytes), ", ",
                         total.clipped_low, " clipped low, ", total.clipped_high, " clipped high, ",
                         total.nan_count, " NaN", rest));
  if (!left_alone.empty()) PrintLeftAlone(left_alone);
  if (!not_copied.empty()) {
    PrintLine(stdout, "Not copied, being other weights: " + absl::StrJoin(not_copied, ", "));
  }
}

void Summary::PrintPlan(const Flags& flags, const std::vector<Planned>& planned) const {
  const Lane lane = flags.service.server.empty() ? Lane::kEmbedded : Lane::kStream;
  files::Record record;
  Table table = {{"tensor", "shape", "from", "to", "size"}};
  for (const auto& [step, bytes] : planned) {
    const files::StoredArray& array = step->tensor.array;
    const std::string& from = TypeOf(step->tensor);
    const std::string& to = step->target ? step->target->encoding.dtype : from;
    table.push_back(
        {array.name, files::Show(array.shape), from, to, ShowBytes(bytes), step->reason});
    if (step->target) {
      record.converted.push_back({array.name, to, array.shape, {.lane = lane}});
    } else {
      record.left_alone.push_back({array.name, step->reason});
    }
  }
  if (flags.json) return Print(flags, record);
  PrintWarnings(warnings);
  PrintTable(table);
  PrintLine(stdout, absl::StrCat("Would write ", ShowBytes(output_bytes), " from ",
                                 ShowBytes(input_bytes)));
}

}  // namespace quantwire::cli
