// `quantwire quantize`, `dequantize`, `requantize` and `cast`, from a file to a file.

#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/conversion.h"
#include "client/cli/inputs.h"
#include "client/cli/interrupt.h"
#include "client/files/gguf_tensors.h"
#include "client/files/npy.h"
#include "client/files/pipe.h"
#include "client/files/raw.h"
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
  if (operation == Operation::kQuantize && files::Ending(flags.inputs[0]) == files::kGguf.ending) {
    return absl::InvalidArgumentError("give a --scheme, such as Q4_K_M");
  }
  return absl::InvalidArgumentError("give a type with --to, or an encoding with --encoding");
}

// For dequantize, whose flags say how to read the input.
absl::Status DescribeByFlags(const Flags& flags, bool chosen, files::StoredTensor& tensor) {
  const bool says_what_codes_mean = !flags.encoding_file.empty() || !flags.encoding.scale.empty() ||
                                    !flags.encoding.multiplier.empty() ||
                                    !flags.encoding.min.empty();
  if (files::IsWideFloat(TypeOf(tensor)) ||
      !(tensor.description || (chosen && says_what_codes_mean))) {
    return absl::OkStatus();
  }
  const EncodingFile plain{.encoding = {.dtype = tensor.array.dtype}};
  ASSIGN_OR_RETURN(tensor.description,
                   EncodingFromFlags(flags, tensor.description.value_or(plain)));
  if (flags.shape) tensor.description->shape.reset();
  if (!flags.from.empty()) tensor.description->encoding.dtype = flags.from;
  const auto supersede = [&](const char* field, const auto& values) {
    if (!values.empty() || !flags.encoding_file.empty()) tensor.parameters.erase(field);
  };
  files::ForEachParameter(supersede, flags.encoding);
  return absl::OkStatus();
}

// Why the operation is not for this tensor, if it is not.
std::optional<std::string> Unsuited(Operation operation, const files::StoredTensor& tensor) {
  const std::string& dtype = TypeOf(tensor);
  const bool wants_codes =
      operation == Operation::kDequantize || operation == Operation::kRequantize;
  switch (ContentOf(tensor)) {
    case files::Content::kValues:
      return wants_codes ? std::optional("holds " + dtype + " values, not codes") : std::nullopt;
    case files::Content::kCodes:
      return wants_codes ? std::nullopt : std::optional("is already quantized to " + dtype);
    case files::Content::kUnknown:
      break;
  }
  const bool float8 = absl::StartsWith(dtype, "float8_e4") || absl::StartsWith(dtype, "float8_e5");
  if (operation == Operation::kCast && float8) return std::nullopt;
  return "holds " + dtype + " with no encoding";
}

// Why a tensor of this shape cannot have the groups of `encoding`, where its rank is the cause.
std::optional<std::string> LacksAxis(const Shape& shape, const Encoding& encoding) {
  const int64_t rank = std::ssize(shape);
  if (encoding.axis && (*encoding.axis >= rank || *encoding.axis < -rank)) {
    return absl::StrCat("has no axis ", *encoding.axis);
  }
  if (encoding.block_shape.empty() || std::ssize(encoding.block_shape) == rank) return std::nullopt;
  return absl::StrCat("does not have the ", encoding.block_shape.size(), " axes of block_shape");
}

// Where no tensor is for the operation: the cause for the likeliest one, and the remedy.
absl::Status NothingToDo(Operation operation, const Flags& flags, const files::TensorFile& file) {
  const files::StoredTensor* likeliest = nullptr;
  for (const files::StoredTensor& tensor : file.tensors) {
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
  if (ContentOf(*likeliest) == files::Content::kCodes) remedy = "; use requantize or dequantize";
  if (ContentOf(*likeliest) == files::Content::kUnknown) {
    remedy = file.container == &files::kNpy
                 ? absl::StrCat(": there is no ", files::EncodingPath(flags.inputs[0]).string())
                 : "";
    if (operation == Operation::kDequantize) {
      remedy += "; give --encoding or --scale";
      if (NeedsChoosing(flags, file)) remedy += ", and name the codes with --include";
    }
    if (operation == Operation::kQuantize) remedy += "; if these are values, save them as floats";
    if (operation == Operation::kQuantize && TypeOf(*likeliest) == "uint8") {
      remedy += ", or give --mean or --std";
      if (NeedsChoosing(flags, file)) remedy += " and name them with --include";
    }
  }
  const std::optional<std::string> cause = Unsuited(operation, *likeliest);
  return absl::InvalidArgumentError(absl::StrCat(
      "nothing to convert: ", likeliest->label, " ",
      cause ? *cause + remedy : "has too few axes or too many for the encoding's groups"));
}

// Whether the client would read the tensor twice, to compute scales for groups that it cannot hold.
absl::StatusOr<bool> NeedsTwoPasses(const Flags& flags, TensorSource source, const Target& target) {
  const auto end = [](const auto&...) { return absl::AbortedError("rehearsed"); };
  source.data.read = end;
  ASSIGN_OR_RETURN(const Client client, Client::Embedded({.threads = 1}));
  const ConvertOptions options{
      .begin = flags.begin, .size = flags.size, .normalization = flags.normalization};
  return absl::IsResourceExhausted(
      client.Convert(source, target, {.header = end, .data = end}, options).status());
}

absl::StatusOr<files::Plan> PlanSteps(Operation operation, const Flags& flags, const Target& target,
                                      const files::Container& output, files::TensorFile& file) {
  const auto shared = std::make_shared<const Target>(target);
  files::Plan plan;
  for (files::StoredTensor& tensor : file.tensors) {
    const std::optional<std::string> excluded = Excluded(flags, tensor.array.name);
    if (!excluded && operation == Operation::kDequantize) {
      RETURN_IF_ERROR(DescribeByFlags(flags, !NeedsChoosing(flags, file), tensor));
    }
    ASSIGN_OR_RETURN(const TensorSource source, Interpret(tensor));
    const bool pixels = operation == Operation::kQuantize && HoldsPixels(flags, file, tensor);
    std::optional<std::string> reason = excluded || pixels ? excluded : Unsuited(operation, tensor);
    // For a lone tensor, the service has the better message.
    if (!reason && file.tensors.size() > 1) reason = LacksAxis(source.shape, target.encoding);
    if (excluded && output.one_tensor) continue;
    if (!reason) RETURN_IF_ERROR(files::CheckReadable(tensor));
    if (source.data.once) {
      ASSIGN_OR_RETURN(const bool twice, NeedsTwoPasses(flags, source, target));
      if (twice) RETURN_IF_ERROR(AllowRereading(flags, tensor));
    }
    plan.push_back({tensor, reason ? nullptr : shared, reason.value_or("")});
  }
  const auto converted = [](const files::Step& step) { return step.target != nullptr; };
  if (std::ranges::none_of(plan, converted)) return NothingToDo(operation, flags, file);
  return plan;
}

// Of its file or pipe, or of all the parts of a split model.
absl::StatusOr<int64_t> SizeOfInput(const files::TensorFile& input) {
  if (input.container == &files::kRaw) return DataSize(input);
  ASSIGN_OR_RETURN(const auto file, files::File::Open(input.path));
  if (input.container != &files::kGguf) return file->size();
  ASSIGN_OR_RETURN(const std::vector<files::Gguf> parts, files::ReadGgufParts(file));
  int64_t size = 0;
  for (const files::Gguf& part : parts) size += part.size;
  return size;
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
  files::Outputs outputs({path, files::EncodingPath(path), flags.encoding_file}, flags.force);
  std::shared_ptr<files::File> stream;
  std::optional<std::stop_callback<void (*)()>> exit_at_once;
  if (flags.output == files::kStandardStream) {
    ASSIGN_OR_RETURN(stream, files::File::StandardOutput());
    // There is nothing to clean up, and a write may wait for its reader for ever.
    exit_at_once.emplace(flags.stop, ExitIfInterrupted);
    ExitIfPipeClosed();
  }
  ASSIGN_OR_RETURN(files::File* const output, stream ? stream.get() : outputs.Add(flags.output));
  ASSIGN_OR_RETURN(const files::Container* const container, files::ContainerFor(flags.output));
  const std::string of_input = operation == Operation::kDequantize ? flags.encoding_file : "";
  ASSIGN_OR_RETURN(files::TensorFile input, OpenInput(path, flags, of_input));
  RETURN_IF_ERROR(CheckNotFromCheckpoint(flags, input));
  ASSIGN_OR_RETURN(const files::Plan plan, PlanSteps(operation, flags, target, *container, input));

  ASSIGN_OR_RETURN(const int64_t input_bytes, SizeOfInput(input));
  Summary summary{.input_bytes = input_bytes, .warnings = WarnOfRawCodes(flags, input)};
  int64_t total = 0;
  for (const files::Step& step : plan) total += step.tensor.array.data.size;
  ASSIGN_OR_RETURN(const auto writer,
                   container->write({input, plan, *output, outputs, summary.warnings, flags.stop}));
  return RunAndReport(flags, summary, outputs, total, [&](files::Runner& runner) {
    RETURN_IF_ERROR(runner.Run(plan, *writer));
    summary.output_bytes = output->size();
    return absl::OkStatus();
  });
}

}  // namespace quantwire::cli
