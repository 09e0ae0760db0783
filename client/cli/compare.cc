// `quantwire compare`.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/file.h"
#include "client/files/gguf_tensors.h"
#include "client/files/json.h"
#include "client/files/parameter_arrays.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

constexpr size_t kWorstShown = 3;

std::vector<Encoding> UsualEncodings(const files::TensorFile& file) {
  if (file.container == &files::kGguf) {
    std::vector<Encoding> all;
    for (const files::GgmlType& type : files::kGgmlTypes) {
      if (type.quantized() && type.convertible()) all.push_back({.dtype = std::string(type.dtype)});
    }
    return all;
  }
  const auto in_blocks = [](const char* dtype, int64_t size) {
    return Encoding{.dtype = dtype, .axis = -1, .block_size = size, .scale_dtype = "bfloat16"};
  };
  return {{.dtype = "int8"},
          {.dtype = "int8", .axis = 0},
          {.dtype = "uint8", .axis = 0},
          {.dtype = "float8_e4m3fn", .axis = 0},
          {.dtype = "q8_0"},
          {.dtype = "q5_0"},
          {.dtype = "q4_0"},
          in_blocks("int4", 128),
          in_blocks("uint4", 32),
          {.dtype = "nf4"},
          {.dtype = "mxfp4"}};
}

// What one encoding makes of the tensors so far.
struct Trial {
  double Sqnr() const { return noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }
  double Bits() const { return 8.0 * static_cast<double>(bytes) / static_cast<double>(count); }

  Encoding encoding{};
  int64_t count = 0;
  int64_t bytes = 0;
  int64_t clipped = 0;
  // Sums of squares.
  double signal = 0;
  double noise = 0;
  // By SQNR, lowest first.
  std::vector<std::pair<double, std::string>> worst{};
  // The tensors that the encoding cannot take, which count as they are, and the first one's cause.
  size_t unfit = 0;
  absl::Status refusal{};
  TensorWarnings warnings{};
  // No other is as small and more exact.
  bool best = false;
};

struct Measure {
  Report report;
  // As a safetensors file holds the codes and their parameters.
  int64_t bytes = 0;

  double Noise() const {
    return report.error->mse * static_cast<double>(report.count - report.nan_count);
  }
};

absl::StatusOr<Measure> Try(const Service& service, const TensorSource& source,
                            const Encoding& encoding) {
  Measure measure;
  Encoding resolved;
  TensorSink sink;
  sink.header = [&](const ResultHeader& header) {
    resolved = header.encoding;
    measure.bytes += header.byte_count;
    return absl::OkStatus();
  };
  sink.data = [](Bytes) { return absl::OkStatus(); };
  const auto count = [&](const char* field, Sink& stream) {
    stream = [&, field](Bytes bytes) {
      measure.bytes +=
          std::ssize(bytes) / files::kParameterSize * files::StoredType(field, resolved).size;
      return absl::OkStatus();
    };
  };
  files::ForEachParameter(count, sink.parameters);
  ASSIGN_OR_RETURN(const Tensor result,
                   service.client.Convert(source, {.encoding = encoding}, sink,
                                          service.Bounded(ConvertOptions{.measure_error = true})));
  measure.report = result.report;
  return measure;
}

absl::Status TryAll(const Service& service, const files::StoredTensor& tensor, Progress& progress,
                    std::vector<Trial>& trials) {
  ASSIGN_OR_RETURN(TensorSource source, Interpret(tensor));
  const auto attempt = [&](const Encoding& encoding) {
    source.data = progress.Track(tensor.array.data);
    return Try(service, source, encoding);
  };
  // Clamping every code to 0 loses the whole signal, and so measures it.
  const auto lost = attempt({.dtype = "int8", .scale = {1}, .clamp = Clamp{0, 0}});
  if (!lost.ok()) return files::About(tensor.label, lost.status());

  for (Trial& trial : trials) {
    trial.count += lost->report.count;
    trial.signal += lost->Noise();
    const absl::StatusOr<Measure> measure = attempt(trial.encoding);
    if (absl::IsInvalidArgument(measure.status())) {
      ++trial.unfit;
      trial.refusal.Update(files::About(tensor.label, measure.status()));
      trial.bytes += tensor.array.data.size;
      continue;
    }
    RETURN_IF_ERROR(measure.status());
    const Report& report = measure->report;
    for (const std::string& sentence : report.warnings) {
      trial.warnings.Add(tensor.array.name,
                         absl::StrCat("as ", trial.encoding.dtype, ", ", sentence));
    }
    trial.bytes += measure->bytes;
    trial.clipped += report.clipped_low + report.clipped_high;
    trial.noise += measure->Noise();
    if (report.error->mse == 0) continue;
    trial.worst.emplace_back(report.error->sqnr, tensor.array.name);
    std::ranges::sort(trial.worst);
    if (trial.worst.size() > kWorstShown) trial.worst.pop_back();
  }
  return absl::OkStatus();
}

void Rank(std::vector<Trial>& trials) {
  std::ranges::sort(trials, {}, [](const Trial& trial) {
    return std::tuple(trial.bytes, -trial.Sqnr(), trial.clipped, AsFlags(trial.encoding));
  });
  double highest = -INFINITY;
  for (Trial& trial : trials) {
    trial.best = trial.Sqnr() > highest;
    highest = std::max(highest, trial.Sqnr());
  }
}

void PrintTrials(const std::vector<Trial>& trials, size_t tensors) {
  Table ranking = {{"", "encoding", "size", "bits", "SQNR", "clipped"}};
  Table worst;
  for (const Trial& trial : trials) {
    const std::string flags = AsFlags(trial.encoding);
    ranking.push_back(
        {trial.best ? "*" : "", flags, ShowBytes(trial.bytes),
         absl::StrFormat("%.2f", trial.Bits()), absl::StrFormat("%.1f dB", trial.Sqnr()),
         absl::StrFormat("%.3g%%", 100.0 * static_cast<double>(trial.clipped) /
                                       static_cast<double>(trial.count)),
         trial.unfit == 0 ? "" : absl::StrCat(trial.unfit, " of ", tensors, " do not fit it")});
    for (const auto& tensor : trial.worst) {
      worst.push_back({" ", &tensor == trial.worst.data() ? flags : "",
                       absl::StrFormat("%.1f dB", tensor.first), tensor.second});
    }
  }
  PrintTable(ranking);
  PrintLine(stdout, "* No other is as small and more exact.");
  if (tensors == 1 || worst.empty()) return;
  PrintLine(stdout, "");
  PrintLine(stdout, "The worst tensors:");
  PrintTable(worst);
}

void PrintTrialsAsJson(const std::vector<Trial>& trials, const std::vector<std::string>& warnings) {
  files::Json encodings = files::Json::array();
  for (const Trial& trial : trials) {
    files::Json worst = files::Json::array();
    for (const auto& [sqnr, name] : trial.worst) worst.push_back({{"name", name}, {"sqnr", sqnr}});
    encodings.push_back({{"flags", AsFlags(trial.encoding)},
                         {"bytes", trial.bytes},
                         {"count", trial.count},
                         {"sqnr", trial.Sqnr()},
                         {"clipped", trial.clipped},
                         {"best", trial.best},
                         {"unfit", trial.unfit},
                         {"worst", worst}});
  }
  PrintLine(stdout, files::Dump({{"encodings", encodings}, {"warnings", warnings}}));
}

}  // namespace

absl::Status RunCompare(const Flags& flags) {
  if (flags.to.empty() && flags.encoding != Encoding{}) {
    return absl::InvalidArgumentError("the flags of an encoding need the types to try, with --to");
  }
  ASSIGN_OR_RETURN(files::TensorFile file, OpenInput(flags.inputs[0], flags));
  RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, file));
  std::vector<std::string> warnings = WarnOfRawCodes(flags, file);
  TensorWarnings left_out;
  for (const files::StoredTensor& tensor : file.tensors) {
    RETURN_IF_ERROR(Interpret(tensor).status());
    if (!Excluded(flags, tensor.array.name) && ContentOf(tensor) == files::Content::kCodes) {
      left_out.Add(tensor.array.name, "left out, being quantized already; compare the original");
    }
  }
  left_out.AppendTo(warnings);
  std::erase_if(file.tensors, [&](const files::StoredTensor& tensor) {
    return Excluded(flags, tensor.array.name) || ContentOf(tensor) != files::Content::kValues ||
           tensor.array.data.size == 0;
  });
  if (file.tensors.empty()) {
    return absl::InvalidArgumentError(flags.inputs[0] + " has no floats to compare encodings on");
  }

  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from}));
  std::vector<Trial> trials;
  for (const std::string& dtype : flags.to) {
    trials.push_back({flags.encoding});
    trials.back().encoding.dtype = dtype;
    RETURN_IF_ERROR(service.CheckNames(trials.back().encoding));
  }
  if (flags.to.empty()) {
    for (const Encoding& encoding : UsualEncodings(file)) trials.push_back({encoding});
  }

  Progress progress(DataSize(file) * (std::ssize(trials) + 1));
  for (const files::StoredTensor& tensor : file.tensors) {
    RETURN_IF_ERROR(TryAll(service, tensor, progress, trials));
  }
  progress.Erase();
  const auto fits_none = [&](const Trial& trial) { return trial.unfit == file.tensors.size(); };
  // One that was asked for by name must not just go missing.
  if (const auto useless = std::ranges::find_if(trials, fits_none);
      useless != trials.end() && !flags.to.empty()) {
    return useless->refusal;
  }
  std::erase_if(trials, fits_none);
  Rank(trials);
  // The usual set is not the user's choice, and its sizes show where it does not suit.
  if (!flags.to.empty()) {
    for (const Trial& trial : trials) trial.warnings.AppendTo(warnings);
  }
  flags.json ? PrintTrialsAsJson(trials, warnings) : PrintTrials(trials, file.tensors.size());
  PrintWarnings(warnings);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
