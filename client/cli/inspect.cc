// `quantwire inspect`.

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/model_input.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/gguf_tensors.h"
#include "client/files/json.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

constexpr int kBuckets = 16;

struct Finding {
  const files::StoredTensor* tensor;
  Shape shape;
  // Nothing for a type that holds no real numbers that we can read.
  std::optional<Statistics> statistics{};
  // Empty where there is no finite value.
  std::vector<int64_t> histogram{};
};

// The counts in equal parts of the range. Each bin goes whole to the part that holds its middle.
std::vector<int64_t> Histogram(const Statistics& statistics) {
  const double low = statistics.min[0];
  const double high = statistics.max[0];
  if (low > high) return {};
  std::vector<int64_t> counts(kBuckets);
  for (size_t i = 0; i < statistics.bins.size(); ++i) {
    const auto bits = static_cast<uint32_t>(statistics.bins[i]) << 16 | 0x8000;
    const double middle = std::clamp<double>(std::bit_cast<float>(bits), low, high);
    const double place = high > low ? (middle - low) / (high - low) : 0.5;
    counts[std::min(static_cast<int>(place * kBuckets), kBuckets - 1)] += statistics.bin_counts[i];
  }
  return counts;
}

// A lone outlier still shows, as the lowest bar.
std::string Bars(const std::vector<int64_t>& counts) {
  constexpr const char* kBars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto most = static_cast<double>(std::max<int64_t>(std::ranges::max(counts), 1));
  std::string bars;
  for (const int64_t count : counts) {
    bars += kBars[static_cast<int>(std::ceil(8 * static_cast<double>(count) / most))];
  }
  return "|" + bars + "|";
}

void PrintFindings(const std::vector<Finding>& findings) {
  Table table = {{"tensor", "type", "shape", "min", "max", "NaN", "infinite", "histogram"}};
  for (const auto& [tensor, shape, statistics, histogram] : findings) {
    auto& row = table.emplace_back();
    row = {tensor->array.name, TypeOf(*tensor), files::Show(shape), "-", "-", "-", "-"};
    if (!statistics) continue;
    row[5] = absl::StrCat(statistics->nan_count);
    row[6] = absl::StrCat(statistics->infinite_count);
    if (histogram.empty()) continue;
    row[3] = absl::StrFormat("%.5g", statistics->min[0]);
    row[4] = absl::StrFormat("%.5g", statistics->max[0]);
    row.push_back(Bars(histogram));
  }
  PrintTable(table);
}

void PrintFindingsAsJson(const std::vector<Finding>& findings,
                         const std::vector<std::string>& warnings) {
  files::Json tensors = files::Json::array();
  for (const auto& [tensor, shape, statistics, histogram] : findings) {
    const bool ranged = !histogram.empty();
    tensors.push_back(
        {{"name", tensor->array.name},
         {"dtype", TypeOf(*tensor)},
         {"shape", shape},
         {"nan_count", statistics ? files::Json(statistics->nan_count) : files::Json()},
         {"infinite_count", statistics ? files::Json(statistics->infinite_count) : files::Json()},
         {"min", ranged ? files::Json(statistics->min[0]) : files::Json()},
         {"max", ranged ? files::Json(statistics->max[0]) : files::Json()},
         {"histogram", ranged ? files::Json(histogram) : files::Json()}});
  }
  PrintLine(stdout, files::Dump({{"tensors", tensors}, {"warnings", warnings}}));
}

// A quantized layer of a model's folder is one tensor, where we can read the model's quantization.
absl::StatusOr<files::TensorFile> OpenInspected(const Flags& flags,
                                                std::vector<std::string>& warnings) {
  const std::filesystem::path path = flags.inputs[0];
  const absl::StatusOr<files::Json> config = files::LoadObject(path / files::kConfigName);
  if (!config.ok() || !models::IsQuantized(*config) || !flags.from.empty())
    return OpenInput(path, flags);
  if (const absl::Status known = models::CheckMethod(path, *config); !known.ok()) {
    warnings.emplace_back(known.message());
    return OpenInput(path, flags);
  }
  ASSIGN_OR_RETURN(ModelInput input, ModelInput::Open(path));
  files::TensorFile all{.path = path};
  std::vector<std::string> names;
  for (files::Shard& shard : input.model.shards) {
    for (files::StoredTensor& tensor : shard.file.tensors) {
      names.push_back(all.tensors.emplace_back(std::move(tensor)).array.name);
    }
  }
  RETURN_IF_ERROR(CheckPatterns(flags, names));
  return all;
}

}  // namespace

absl::Status RunInspect(const Flags& flags) {
  std::vector<std::string> warnings;
  ASSIGN_OR_RETURN(files::TensorFile file, OpenInspected(flags, warnings));
  std::ranges::move(WarnOfRawCodes(flags, file), std::back_inserter(warnings));
  std::erase_if(file.tensors, [&](const files::StoredTensor& t) {
    return Excluded(flags, t.array.name).has_value();
  });
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from}));
  ASSIGN_OR_RETURN(const Capabilities capabilities,
                   service.client.GetCapabilities(service.Bounded(CallOptions{})));
  Progress progress(DataSize(file));
  std::vector<Finding> findings;
  for (files::StoredTensor& tensor : file.tensors) {
    tensor.array.data = progress.Track(tensor.array.data);
    ASSIGN_OR_RETURN(std::optional<TensorSource> source, Interpret(tensor));
    Finding& finding = findings.emplace_back(Finding{&tensor, source->shape});
    if (!tensor.description) source = AsNumbers(tensor.array, capabilities);
    if (!source || !files::CheckReadable(tensor).ok()) continue;
    const auto statistics = service.client.Observe(*source, service.Bounded(ObserveOptions{}));
    if (!statistics.ok()) return files::About(tensor.label, statistics.status());
    finding.histogram = Histogram(*statistics);
    // The bins of thousands of tensors would add up.
    finding.statistics = Statistics{.nan_count = statistics->nan_count,
                                    .infinite_count = statistics->infinite_count,
                                    .min = statistics->min,
                                    .max = statistics->max};
  }
  progress.Erase();
  flags.json ? PrintFindingsAsJson(findings, warnings) : PrintFindings(findings);
  PrintWarnings(warnings);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
