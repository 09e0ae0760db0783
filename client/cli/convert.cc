// `quantwire quantize`, `dequantize`, `requantize` and `cast`, from a file to a file.

#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/safetensors_tensors.h"
#include "client/cli/files/sources.h"
#include "client/cli/inputs.h"
#include "client/cli/progress.h"
#include "client/cli/summary.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Target> DescribeTarget(Operation operation, const Flags& flags) {
  Target target{.cast = operation == Operation::kDequantize || operation == Operation::kCast};
  if (operation == Operation::kDequantize) {
    target.encoding.dtype = "float32";
  } else {
    ASSIGN_OR_RETURN(EncodingFile file, EncodingFromFlags(flags));
    target.encoding = std::move(file.encoding);
  }
  if (!flags.to.empty()) target.encoding.dtype = flags.to[0];
  if (!target.encoding.dtype.empty()) return target;
  return absl::InvalidArgumentError("give a type with --to, or an encoding with --encoding");
}

// Among several tensors, integers with no encoding may be indices or masks and not codes.
bool NeedsChoosing(const Flags& flags, const TensorFile& file) {
  return file.tensors.size() > 1 && flags.include.empty();
}

// For dequantize, whose flags say how to read the input.
absl::Status DescribeByFlags(const Flags& flags, bool chosen, StoredTensor& tensor) {
  const bool says_what_codes_mean = !flags.encoding_file.empty() || !flags.encoding.scale.empty() ||
                                    !flags.encoding.multiplier.empty() ||
                                    !flags.encoding.min.empty();
  if (IsWideFloat(TypeOf(tensor)) || !(tensor.description || (chosen && says_what_codes_mean))) {
    return absl::OkStatus();
  }
  const EncodingFile plain{.encoding = {.dtype = tensor.array.dtype}};
  ASSIGN_OR_RETURN(tensor.description,
                   EncodingFromFlags(flags, tensor.description.value_or(plain)));
  if (!flags.from.empty()) tensor.description->encoding.dtype = flags.from;
  const auto supersede = [&](const char* field, const auto& values) {
    if (!values.empty() || !flags.encoding_file.empty()) tensor.parameters.erase(field);
  };
  ForEachParameter(supersede, flags.encoding);
  return absl::OkStatus();
}

// Why the operation is not for this tensor, if it is not.
std::optional<std::string> Unsuited(Operation operation, const StoredTensor& tensor) {
  const std::string& dtype = TypeOf(tensor);
  const bool wants_codes =
      operation == Operation::kDequantize || operation == Operation::kRequantize;
  switch (ContentOf(tensor)) {
    case Content::kValues:
      return wants_codes ? std::optional("holds " + dtype + " values, not codes") : std::nullopt;
    case Content::kCodes:
      return wants_codes ? std::nullopt : std::optional("is already quantized to " + dtype);
    case Content::kUnknown:
      break;
  }
  const bool float8 = absl::StartsWith(dtype, "float8_e4") || absl::StartsWith(dtype, "float8_e5");
  if (operation == Operation::kCast && float8) return std::nullopt;
  return "holds " + dtype + " with no encoding";
}

// Where no tensor is for the operation: the cause for the likeliest one, and the remedy.
absl::Status NothingToDo(Operation operation, const Flags& flags, const TensorFile& file) {
  const StoredTensor* likeliest = nullptr;
  for (const StoredTensor& tensor : file.tensors) {
    if (Excluded(flags, tensor.array.name)) continue;
    if (likeliest == nullptr || tensor.array.data.size > likeliest->array.data.size) {
      likeliest = &tensor;
    }
  }
  if (likeliest == nullptr) {
    return absl::InvalidArgumentError(
        flags.inputs[0] + (file.tensors.empty() ? " has no tensors" : " has none left to convert"));
  }
  std::string remedy = "; use quantize or cast";
  if (ContentOf(*likeliest) == Content::kCodes) remedy = "; use requantize or dequantize";
  if (ContentOf(*likeliest) == Content::kUnknown) {
    remedy = file.format == Format::kNpy
                 ? absl::StrCat(": there is no ", EncodingPath(flags.inputs[0]).string())
                 : "";
    if (operation == Operation::kDequantize) {
      remedy += "; give --encoding or --scale";
      if (NeedsChoosing(flags, file)) remedy += ", and name the codes with --include";
    }
    if (operation == Operation::kQuantize) remedy += "; if these are values, save them as floats";
  }
  const std::optional<std::string> cause = Unsuited(operation, *likeliest);
  return absl::InvalidArgumentError(absl::StrCat(
      "nothing to convert: ", likeliest->label, " ",
      cause ? *cause + remedy : "has too few axes or too many for the encoding's groups"));
}

struct Step {
  const StoredTensor* tensor;
  TensorSource source;
  std::optional<std::string> left_alone;
};

absl::StatusOr<std::vector<Step>> PlanSteps(Operation operation, const Flags& flags,
                                            const Target& target, TensorFile& file) {
  std::vector<Step> steps;
  for (StoredTensor& tensor : file.tensors) {
    std::optional<std::string> reason = Excluded(flags, tensor.array.name);
    if (!reason && operation == Operation::kDequantize) {
      RETURN_IF_ERROR(DescribeByFlags(flags, !NeedsChoosing(flags, file), tensor));
    }
    ASSIGN_OR_RETURN(TensorSource source, Interpret(tensor));
    if (!reason) reason = Unsuited(operation, tensor);
    // For a lone tensor, the service has the better message.
    if (!reason && file.tensors.size() > 1) reason = LacksAxis(source.shape, target.encoding);
    steps.push_back({&tensor, std::move(source), std::move(reason)});
  }
  const auto converted = [](const Step& step) { return !step.left_alone; };
  if (std::ranges::none_of(steps, converted)) return NothingToDo(operation, flags, file);
  return steps;
}

absl::StatusOr<std::unique_ptr<TensorWriter>> StartWriter(const Flags& flags,
                                                          const TensorFile& input,
                                                          const Target& target,
                                                          std::vector<Step>& steps, File& output,
                                                          Outputs& outputs, Summary& summary) {
  if (Ending(flags.output) == ".npy") {
    std::erase_if(steps, [&](const Step& step) {
      return Excluded(flags, step.tensor->array.name).has_value();
    });
    if (steps.size() == 1)
      return WriteNpy(output, target.encoding.dtype, outputs, summary.warnings);
    return absl::InvalidArgumentError(absl::StrCat("a .npy file holds one tensor, not ",
                                                   steps.size(), "; choose it with --include"));
  }
  std::vector<PlannedTensor> plan;
  plan.reserve(steps.size());
  for (const Step& step : steps) {
    plan.push_back({step.tensor, step.left_alone ? nullptr : &target.encoding});
  }
  return WriteSafetensors(output, plan, input.metadata, flags.stop);
}

absl::Status RunSteps(const Flags& flags, const Target& target, std::vector<Step>& steps,
                      TensorWriter& writer, Summary& summary) {
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  RETURN_IF_ERROR(service.CheckNames(target.encoding));
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from, .profile = flags.encoding.profile}));
  const auto options = service.Bounded(ConvertOptions{.begin = flags.begin, .size = flags.size});
  int64_t total = 0;
  for (const Step& step : steps) total += step.source.data.size;
  Progress progress(total);
  for (Step& step : steps) {
    StoredTensor tensor = *step.tensor;
    const std::string& name = tensor.array.name;
    step.source.data = tensor.array.data = progress.Track(step.source.data);
    if (step.left_alone) {
      RETURN_IF_ERROR(writer.Keep(tensor));
      summary.left_alone.push_back({name, *step.left_alone});
      continue;
    }
    const absl::StatusOr<Tensor> result =
        service.client.Convert(step.source, target, writer.Begin(name), options);
    if (absl::IsInvalidArgument(result.status())) return About(tensor.label, result.status());
    RETURN_IF_ERROR(result.status());
    RETURN_IF_ERROR(writer.End(*result));
    summary.Add(name, *result);
  }
  return writer.Finish();
}

}  // namespace

absl::Status RunConvert(Operation operation, const Flags& flags) {
  const std::string& path = flags.inputs[0];
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(
        path + " is a folder; name a file, or quantize a model's folder with --scheme");
  }
  ASSIGN_OR_RETURN(const Target target, DescribeTarget(operation, flags));
  Outputs outputs({path, EncodingPath(path), flags.encoding_file}, flags.force);
  ASSIGN_OR_RETURN(File* const output, outputs.Add(flags.output));
  if (const std::string ending = Ending(flags.output);
      ending != ".npy" && ending != ".safetensors") {
    return absl::InvalidArgumentError(
        flags.output +
        " must end in .npy or .safetensors, which are the formats that can be written");
  }
  ASSIGN_OR_RETURN(TensorFile input, OpenInput(path, flags));
  RETURN_IF_ERROR(CheckNotFromCheckpoint(path, flags, input));
  ASSIGN_OR_RETURN(std::vector<Step> steps, PlanSteps(operation, flags, target, input));

  Summary summary{.output = flags.output,
                  .remote = !flags.service.server.empty(),
                  .input_bytes = static_cast<int64_t>(fs::file_size(path, ignored)),
                  .warnings = WarnOfRawCodes(path, flags, input)};
  ASSIGN_OR_RETURN(const auto writer,
                   StartWriter(flags, input, target, steps, *output, outputs, summary));
  RETURN_IF_ERROR(RunSteps(flags, target, steps, *writer, summary));
  summary.output_bytes = output->size();
  RETURN_IF_ERROR(CheckRunning(flags.stop));
  RETURN_IF_ERROR(outputs.Commit());
  summary.Print(flags.json);
  return absl::OkStatus();
}

}  // namespace quantwire::cli
