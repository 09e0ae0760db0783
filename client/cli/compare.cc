// `quantwire compare`.

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/ranking.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/file.h"
#include "client/files/gguf_tensors.h"
#include "client/files/parameter_arrays.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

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

struct Candidate {
  Encoding encoding{};
  Trial trial{};
  // Why it cannot take the first tensor that it cannot.
  absl::Status refusal{};
  TensorWarnings warnings{};
};

struct Measure {
  Report report;
  // As a safetensors file holds the codes and their parameters.
  int64_t bytes = 0;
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
                    std::vector<Candidate>& candidates) {
  ASSIGN_OR_RETURN(TensorSource source, Interpret(tensor));
  source.data = progress.Track(tensor.array.data);
  const absl::StatusOr<double> signal = SignalOf(service, source);
  if (!signal.ok()) return files::About(tensor.label, signal.status());

  for (auto& [encoding, trial, refusal, warnings] : candidates) {
    Loss loss{
        .count = files::ElementCount(source.shape), .bytes = source.data.size, .signal = *signal};
    source.data = progress.Track(tensor.array.data);
    const absl::StatusOr<Measure> measure = Try(service, source, encoding);
    if (absl::IsInvalidArgument(measure.status())) {
      ++trial.unfit;
      refusal.Update(files::About(tensor.label, measure.status()));
      trial.Add({tensor.array.name, TypeOf(tensor), loss});
      continue;
    }
    RETURN_IF_ERROR(measure.status());
    const Report& report = measure->report;
    for (const std::string& sentence : report.warnings) {
      warnings.Add(tensor.array.name, absl::StrCat("as ", encoding.dtype, ", ", sentence));
    }
    loss.bytes = measure->bytes;
    loss.clipped = report.clipped_low + report.clipped_high;
    // The measured error leaves out what became infinite.
    loss.noise = std::max(NoiseOf(report), report.overflow_count > 0 ? *signal : 0);
    trial.Add({tensor.array.name, encoding.dtype, loss});
  }
  return absl::OkStatus();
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

  for (files::StoredTensor& tensor : file.tensors) RETURN_IF_ERROR(AllowRereading(flags, tensor));

  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from}));
  std::vector<Candidate> candidates;
  for (const std::string& dtype : flags.to) {
    candidates.push_back({flags.encoding});
    candidates.back().encoding.dtype = dtype;
    RETURN_IF_ERROR(service.CheckNames(candidates.back().encoding));
  }
  if (flags.to.empty()) {
    for (const Encoding& encoding : UsualEncodings(file)) candidates.push_back({encoding});
  }

  Progress progress(DataSize(file) * (std::ssize(candidates) + 1));
  for (const files::StoredTensor& tensor : file.tensors) {
    RETURN_IF_ERROR(TryAll(service, tensor, progress, candidates));
  }
  progress.Erase();
  std::vector<Trial> trials;
  // The usual set is not the user's choice, and its sizes show where it does not suit.
  const bool chosen = !flags.to.empty();
  for (auto& [encoding, trial, refusal, found] : candidates) {
    if (trial.unfit == file.tensors.size()) {
      if (chosen) return refusal;
      continue;
    }
    if (chosen) found.AppendTo(warnings);
    trial.label = AsFlags(encoding);
    trials.push_back(std::move(trial));
  }
  if (trials.empty()) return candidates[0].refusal;
  PrintRanking(flags, std::move(trials), warnings);
  if (file.container == &files::kGguf && !flags.json) {
    PrintLine(stdout, "");
    PrintLine(stdout, "For a model that llama.cpp runs, quantize with a --scheme, such as Q4_K_M.");
  }
  return absl::OkStatus();
}

}  // namespace quantwire::cli
