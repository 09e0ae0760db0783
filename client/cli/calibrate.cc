// `quantwire calibrate`: one encoding for all the values of its inputs.

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <optional>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/suggest.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/gguf_tensors.h"
#include "client/files/json.h"
#include "client/files/json_forms.h"
#include "client/files/npy.h"
#include "client/files/outputs.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

template <class Grouped>
auto GroupsOf(Grouped& grouped) {
  return std::tie(grouped.axis, grouped.block_size, grouped.block_shape);
}

template <class Grouped>
std::string ShowGroups(const Grouped& grouped) {
  Encoding groups;
  GroupsOf(groups) = GroupsOf(grouped);
  return groups == Encoding{} ? "no axis" : AsFlags(groups);
}

class Observations {
 public:
  Observations(const Flags& flags, const Service& service) : flags_(flags), service_(service) {
    GroupsOf(options_) = GroupsOf(flags.encoding);
    options_.begin = flags.begin;
    options_.size = flags.size;
    options_.normalization = flags.normalization;
    options_.range_only = flags.method == "minmax" && flags.statistics_file.empty();
  }

  // These come first, since the first one's groups stand in for flags that are left out.
  absl::Status AddStatistics(const fs::path& path) {
    ASSIGN_OR_RETURN(const Statistics statistics, files::LoadForm<Statistics>(path));
    const ObserveOptions ungrouped;
    if (!merged_ && GroupsOf(options_) == GroupsOf(ungrouped)) {
      GroupsOf(options_) = GroupsOf(statistics);
    }
    if (GroupsOf(options_) == GroupsOf(statistics)) return Add(path, statistics);
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " was observed with ", ShowGroups(statistics),
                     ", but the flags or the other inputs have ", ShowGroups(options_)));
  }

  absl::Status AddTensors(const fs::path& path, Progress& progress,
                          std::vector<std::string>& warnings) {
    ASSIGN_OR_RETURN(const files::TensorFile file, OpenInput(path, flags_));
    RETURN_IF_ERROR(CheckNotFromCheckpoint(flags_, file));
    std::ranges::move(WarnOfRawCodes(flags_, file), std::back_inserter(warnings));
    bool found = false;
    for (const files::StoredTensor& tensor : file.tensors) {
      ASSIGN_OR_RETURN(TensorSource source, Interpret(tensor));
      const bool unknown =
          ContentOf(tensor) == files::Content::kUnknown && !HoldsPixels(flags_, file, tensor);
      if (unknown || Excluded(flags_, tensor.array.name)) continue;
      RETURN_IF_ERROR(files::CheckReadable(tensor));
      source.data = progress.Track(source.data);
      const auto statistics = service_.client.Observe(source, service_.Bounded(options_));
      if (!statistics.ok()) return files::About(tensor.label, statistics.status());
      RETURN_IF_ERROR(Add(tensor.label, *statistics));
      found = true;
    }
    if (found) return absl::OkStatus();
    return absl::InvalidArgumentError(path.string() + " has no floats to calibrate on");
  }

  const Statistics& merged() const { return *merged_; }

 private:
  absl::Status Add(const std::string& label, const Statistics& statistics) {
    if (!merged_) {
      merged_ = statistics;
      return absl::OkStatus();
    }
    const absl::Status status = merged_->Merge(statistics);
    return status.ok() ? status : files::About(label, status);
  }

  const Flags& flags_;
  const Service& service_;
  ObserveOptions options_;
  std::optional<Statistics> merged_;
};

absl::StatusOr<Statistics> ObserveInputs(const Flags& flags, const Service& service,
                                         std::vector<std::string>& warnings) {
  Observations observations(flags, service);
  int64_t total = 0;
  for (const std::string& path : flags.inputs) {
    std::error_code error;
    if (IsJsonName(path)) {
      RETURN_IF_ERROR(observations.AddStatistics(path));
    } else if (const uintmax_t size = fs::file_size(path, error); !error) {
      total += static_cast<int64_t>(size);
    }
  }
  Progress progress(total);
  for (const std::string& path : flags.inputs) {
    if (!IsJsonName(path)) RETURN_IF_ERROR(observations.AddTensors(path, progress, warnings));
  }
  return observations.merged();
}

// Calibrates on a single 0, so that a bad flag shows before the inputs have been read.
absl::Status Rehearse(const Service& service, const Encoding& target,
                      const CalibrateOptions& options) {
  Statistics zero{.count = 1, .min = {0}, .max = {0}, .bins = {0}, .bin_counts = {1}};
  GroupsOf(zero) = GroupsOf(target);
  ASSIGN_OR_RETURN(const Encoding encoding, service.client.Calibrate(zero, target, options));
  if (GroupsOf(encoding) == GroupsOf(target)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      target.dtype + " computes a scale for each small block, so it needs no calibration");
}

void PrintCalibration(const Flags& flags, const Statistics& seen, const Encoding& encoding,
                      const std::vector<std::string>& warnings) {
  PrintWarnings(warnings);
  if (flags.json) {
    return PrintLine(stdout, files::Dump({{"output", flags.output},
                                          {"dtype", encoding.dtype},
                                          {"method", flags.method},
                                          {"parameter_shape", seen.parameter_shape},
                                          {"count", seen.count},
                                          {"nan_count", seen.nan_count},
                                          {"infinite_count", seen.infinite_count},
                                          {"warnings", warnings}}));
  }
  PrintLine(stdout, absl::StrCat(flags.output, ": ", encoding.dtype, " by ", flags.method, ", ",
                                 seen.min.size(), seen.min.size() == 1 ? " group" : " groups",
                                 ", from ", seen.count, " values, ", seen.nan_count, " NaN, ",
                                 seen.infinite_count, " infinite"));
}

}  // namespace

absl::Status RunCalibrate(const Flags& flags) {
  // Otherwise a forgotten OUT would cost the last input.
  if (!IsJsonName(flags.output)) {
    return absl::InvalidArgumentError("the last argument is the encoding file to write, and " +
                                      flags.output + " does not end in .json");
  }
  RETURN_IF_ERROR(CheckName("method", flags.method, {"minmax", "percentile", "mse"}));
  std::vector<fs::path> inputs(flags.inputs.begin(), flags.inputs.end());
  for (const std::string& path : flags.inputs) inputs.push_back(files::EncodingPath(path));
  files::Outputs outputs(std::move(inputs), flags.force);
  const absl::StatusOr<files::File*> added = outputs.Add(flags.output);
  if (absl::IsAlreadyExists(added.status())) {
    return absl::AlreadyExistsError(absl::StrCat(
        "the last argument is the encoding file to write, and ", added.status().message()));
  }
  ASSIGN_OR_RETURN(files::File* const encoding_file, added);
  files::File* statistics_file = nullptr;
  if (!flags.statistics_file.empty()) {
    ASSIGN_OR_RETURN(statistics_file, outputs.Add(flags.statistics_file));
  }

  Encoding target = flags.encoding;
  target.dtype = flags.to[0];
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  RETURN_IF_ERROR(service.CheckNames(target));
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from}));
  const auto options =
      service.Bounded(CalibrateOptions{.method = flags.method, .percentile = flags.percentile});
  RETURN_IF_ERROR(Rehearse(service, target, options));
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(const Statistics seen, ObserveInputs(flags, service, warnings));
  if (seen.count == std::ssize(seen.min)) {
    warnings.emplace_back("each group has seen one value, which is no range; give more samples");
  }
  ASSIGN_OR_RETURN(const Encoding encoding, service.client.Calibrate(seen, target, options));

  RETURN_IF_ERROR(encoding_file->Append(EncodingFile{encoding}.ToJson()));
  if (statistics_file != nullptr) RETURN_IF_ERROR(statistics_file->Append(seen.ToJson()));
  RETURN_IF_ERROR(files::CheckRunning(flags.stop));
  RETURN_IF_ERROR(outputs.Commit());
  PrintCalibration(flags, seen, encoding, warnings);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
