// `quantwire inspect`.

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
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
#include "client/files/json_forms.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

constexpr int kBuckets = 16;

// What is shown of some statistics, whose bins would add up over thousands of tensors.
struct Figures {
  int64_t nan_count = 0;
  int64_t infinite_count = 0;
  // Over all groups. With no finite value, min > max.
  float min = INFINITY;
  float max = -INFINITY;
  // Empty where there is no finite value, or no bins.
  std::vector<int64_t> histogram{};
};

struct TensorFinding {
  std::string file;
  std::string name;
  std::string dtype;
  Shape shape;
  // Nothing for a type that holds no real numbers that we can read.
  std::optional<Figures> figures{};
};

struct StatisticsFinding {
  std::string file;
  Encoding groups;
  Shape parameter_shape;
  int64_t count;
  Figures figures;
};

struct Findings {
  std::vector<TensorFinding> tensors;
  std::vector<StatisticsFinding> statistics;
  std::vector<std::string> warnings;
};

// The histogram has equal parts of the range. Each bin goes whole to the part that holds its
// middle.
Figures FiguresOf(const Statistics& statistics) {
  Figures figures{statistics.nan_count, statistics.infinite_count};
  for (const float min : statistics.min) figures.min = std::min(figures.min, min);
  for (const float max : statistics.max) figures.max = std::max(figures.max, max);
  const double low = figures.min;
  const double high = figures.max;
  if (low > high || statistics.range_only) return figures;
  figures.histogram.resize(kBuckets);
  for (size_t i = 0; i < statistics.bins.size(); ++i) {
    const auto bits = static_cast<uint32_t>(statistics.bins[i]) << 16 | 0x8000;
    // Not std::clamp, since a file's bin may be that of a NaN.
    const double middle = std::fmin(std::fmax(std::bit_cast<float>(bits), low), high);
    const double place = high > low ? (middle - low) / (high - low) : 0.5;
    figures.histogram[std::min(static_cast<int>(place * kBuckets), kBuckets - 1)] +=
        statistics.bin_counts[i];
  }
  return figures;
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

using Row = Table::value_type;

Row WithHeadings(Row row) {
  row.insert(row.end(), {"min", "max", "NaN", "infinite", "histogram"});
  return row;
}

Row WithCells(Row row, const std::optional<Figures>& figures) {
  const bool ranged = figures && figures->min <= figures->max;
  row.push_back(ranged ? absl::StrFormat("%.5g", figures->min) : "-");
  row.push_back(ranged ? absl::StrFormat("%.5g", figures->max) : "-");
  row.push_back(figures ? absl::StrCat(figures->nan_count) : "-");
  row.push_back(figures ? absl::StrCat(figures->infinite_count) : "-");
  if (figures && !figures->histogram.empty()) row.push_back(Bars(figures->histogram));
  return row;
}

files::Json WithKeys(files::Json object, const std::optional<Figures>& figures) {
  const bool ranged = figures && figures->min <= figures->max;
  const bool binned = figures && !figures->histogram.empty();
  object["nan_count"] = figures ? files::Json(figures->nan_count) : files::Json();
  object["infinite_count"] = figures ? files::Json(figures->infinite_count) : files::Json();
  object["min"] = ranged ? files::Json(figures->min) : files::Json();
  object["max"] = ranged ? files::Json(figures->max) : files::Json();
  object["histogram"] = binned ? files::Json(figures->histogram) : files::Json();
  return object;
}

void PrintFindings(const Findings& findings, size_t inputs) {
  Table tensors = {WithHeadings({"file", "tensor", "type", "shape"})};
  for (const auto& [file, name, dtype, shape, figures] : findings.tensors) {
    tensors.push_back(WithCells({file, name, dtype, files::Show(shape)}, figures));
  }
  if (inputs == 1) {
    for (Row& row : tensors) row.erase(row.begin());
  }
  Table statistics = {WithHeadings({"statistics", "groups", "shape", "values"})};
  for (const auto& [file, groups, shape, count, figures] : findings.statistics) {
    const std::string named = groups == Encoding{} ? "one" : AsFlags(groups);
    statistics.push_back(
        WithCells({file, named, files::Show(shape), absl::StrCat(count)}, figures));
  }
  const bool any_tensor_file = findings.statistics.size() < inputs;
  if (any_tensor_file) PrintTable(tensors);
  if (findings.statistics.empty()) return;
  if (any_tensor_file) PrintLine(stdout, "");
  PrintTable(statistics);
}

void PrintFindingsAsJson(const Findings& findings, size_t inputs) {
  files::Json tensors = files::Json::array();
  for (const auto& [file, name, dtype, shape, figures] : findings.tensors) {
    tensors.push_back(WithKeys({{"name", name}, {"dtype", dtype}, {"shape", shape}}, figures));
    if (inputs > 1) tensors.back()["file"] = file;
  }
  files::Json all = {{"tensors", tensors}, {"warnings", findings.warnings}};
  const auto or_null = [](const auto& value) {
    return value ? files::Json(*value) : files::Json();
  };
  for (const auto& [file, groups, shape, count, figures] : findings.statistics) {
    all["statistics"].push_back(WithKeys({{"file", file},
                                          {"axis", or_null(groups.axis)},
                                          {"block_size", or_null(groups.block_size)},
                                          {"block_shape", groups.block_shape},
                                          {"parameter_shape", shape},
                                          {"count", count}},
                                         figures));
  }
  PrintLine(stdout, files::Dump(all));
}

absl::Status InspectStatistics(const std::string& path, Findings& findings) {
  ASSIGN_OR_RETURN(const Statistics seen, files::LoadForm<Statistics>(path));
  findings.statistics.push_back(
      {path,
       {.axis = seen.axis, .block_size = seen.block_size, .block_shape = seen.block_shape},
       seen.parameter_shape,
       seen.count,
       FiguresOf(seen)});
  return absl::OkStatus();
}

absl::Status InspectTensors(const Flags& flags, const Service& service, files::TensorFile file,
                            Findings& findings) {
  std::ranges::move(WarnOfRawCodes(flags, file), std::back_inserter(findings.warnings));
  std::erase_if(file.tensors, [&](const files::StoredTensor& t) {
    return Excluded(flags, t.array.name).has_value();
  });
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from}));
  ASSIGN_OR_RETURN(const Capabilities capabilities,
                   service.client.GetCapabilities(service.Bounded(CallOptions{})));
  Progress progress(DataSize(file));
  for (files::StoredTensor& tensor : file.tensors) {
    tensor.array.data = progress.Track(tensor.array.data);
    ASSIGN_OR_RETURN(std::optional<TensorSource> source, Interpret(tensor));
    TensorFinding& finding = findings.tensors.emplace_back(
        TensorFinding{file.path, tensor.array.name, TypeOf(tensor), source->shape});
    if (!tensor.description) source = AsNumbers(tensor.array, capabilities);
    if (!source || !files::CheckReadable(tensor).ok()) continue;
    const auto statistics = service.client.Observe(*source, service.Bounded(ObserveOptions{}));
    if (!statistics.ok()) return files::About(tensor.label, statistics.status());
    finding.figures = FiguresOf(*statistics);
  }
  progress.Erase();
  return absl::OkStatus();
}

// A quantized layer of a model's folder is one tensor, where we can read the model's quantization.
absl::StatusOr<files::TensorFile> OpenInspected(const std::filesystem::path& path,
                                                const Flags& flags,
                                                std::vector<std::string>& warnings) {
  const absl::StatusOr<files::Json> config = files::LoadObject(path / files::kConfigName);
  if (!config.ok() || !models::IsQuantized(*config) || !flags.from.empty())
    return OpenTensors(path, flags);
  if (const absl::Status known = models::CheckMethod(path, *config); !known.ok()) {
    warnings.emplace_back(known.message());
    return OpenTensors(path, flags);
  }
  ASSIGN_OR_RETURN(ModelInput input, ModelInput::Open(path));
  files::TensorFile all{.path = path};
  for (files::Shard& shard : input.model.shards) {
    std::ranges::move(shard.file.tensors, std::back_inserter(all.tensors));
  }
  return all;
}

}  // namespace

absl::Status RunInspect(const Flags& flags) {
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  Findings findings;
  // A pattern has to match in only one of the files, which are open one at a time.
  std::vector<std::string> names;
  for (const std::string& path : flags.inputs) {
    std::optional<files::TensorFile> file;
    if (IsJsonName(path)) {
      RETURN_IF_ERROR(InspectStatistics(path, findings));
    } else {
      ASSIGN_OR_RETURN(file, OpenInspected(path, flags, findings.warnings));
      for (const files::StoredTensor& tensor : file->tensors) names.push_back(tensor.array.name);
    }
    if (&path == &flags.inputs.back()) RETURN_IF_ERROR(CheckPatterns(flags, names));
    if (file) RETURN_IF_ERROR(InspectTensors(flags, service, *std::move(file), findings));
  }
  (flags.json ? PrintFindingsAsJson : PrintFindings)(findings, flags.inputs.size());
  PrintWarnings(findings.warnings);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
