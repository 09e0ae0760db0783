#include "client/cli/convert.h"

#include <filesystem>
#include <optional>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/npy.h"
#include "client/cli/terminal.h"
#include "client/status_macros.h"

namespace quantwire::cli {
namespace {

template <class... Fields>
void ReplaceWhereSet(Encoding& encoding, const Encoding& flags, Fields... fields) {
  const auto replace = [](auto& field, const auto& flag) {
    if (flag != std::remove_cvref_t<decltype(flag)>{}) field = flag;
  };
  (replace(encoding.*fields, flags.*fields), ...);
}

void ApplyFlags(Encoding& encoding, const Encoding& flags) {
  using E = Encoding;
  ReplaceWhereSet(encoding, flags, &E::profile, &E::axis, &E::block_size, &E::block_shape,
                  &E::scale, &E::multiplier, &E::zero_point, &E::offset, &E::clamp, &E::symmetric,
                  &E::saturate, &E::scale_dtype);
}

absl::StatusOr<TensorSource> DescribeInput(Operation operation, const ConvertFlags& flags,
                                           const NpyReader& reader) {
  const bool dequantize = operation == Operation::kDequantize;
  const std::string& stored = reader.header().dtype;
  const std::string beside = EncodingPath(flags.input);
  if (IsPlainFloat(stored) && (dequantize || operation == Operation::kRequantize)) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.input, " holds ", stored, " values, not codes; use quantize or cast"));
  }

  std::optional<EncodingFile> description;
  std::error_code ignored;
  if (dequantize && !flags.encoding_file.empty()) {
    ASSIGN_OR_RETURN(description, LoadEncoding(flags.encoding_file));
  } else if (!IsPlainFloat(stored) && std::filesystem::exists(beside, ignored)) {
    ASSIGN_OR_RETURN(description, LoadEncoding(beside));
  }
  if (!flags.from.empty()) {
    if (!description) description.emplace();
    description->encoding.dtype = flags.from;
  }
  const bool described = description.has_value();
  ASSIGN_OR_RETURN(TensorSource input, reader.Describe(std::move(description)));
  if (dequantize) ApplyFlags(input.encoding, flags.encoding);

  if (!described && !IsPlainFloat(stored) && input.encoding.scale.empty() &&
      input.encoding.multiplier.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.input, " holds ", stored, " codes, but there is no ", beside,
                     " to say what they stand for",
                     dequantize ? "; give --encoding or --scale" : "; save floats, or write it"));
  }
  return input;
}

absl::StatusOr<Target> DescribeTarget(Operation operation, const ConvertFlags& flags) {
  if (operation == Operation::kDequantize || operation == Operation::kCast) {
    Target target{.encoding = {.dtype = flags.to.empty() ? "float32" : flags.to}, .cast = true};
    if (operation == Operation::kCast) ApplyFlags(target.encoding, flags.encoding);
    return target;
  }
  Target target;
  if (!flags.encoding_file.empty()) {
    ASSIGN_OR_RETURN(EncodingFile file, LoadEncoding(flags.encoding_file));
    target.encoding = std::move(file.encoding);
  }
  if (!flags.to.empty()) target.encoding.dtype = flags.to;
  if (target.encoding.dtype.empty()) {
    return absl::InvalidArgumentError("give a type with --to, or an encoding with --encoding");
  }
  ApplyFlags(target.encoding, flags.encoding);
  return target;
}

std::string Summary(const std::string& output, const Tensor& result) {
  const Report& report = result.report;
  return absl::StrCat(output, ": ", result.encoding.dtype, " [", absl::StrJoin(result.shape, ", "),
                      "], ", report.clipped_low, " clipped low, ", report.clipped_high,
                      " clipped high, ", report.nan_count, " NaN, ",
                      report.lane == Lane::kShared ? "shared" : "stream", " lane");
}

}  // namespace

absl::Status RunConvert(Operation operation, const ConvertFlags& flags, const ServiceFlags& service,
                        const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const NpyReader reader, NpyReader::Open(flags.input));
  ASSIGN_OR_RETURN(TensorSource input, DescribeInput(operation, flags, reader));
  ASSIGN_OR_RETURN(const Target target, DescribeTarget(operation, flags));

  Outputs outputs({flags.input, EncodingPath(flags.input), flags.encoding_file}, flags.force);
  ASSIGN_OR_RETURN(const NpyWriter writer,
                   NpyWriter::Create(outputs, flags.output, target.encoding.dtype));
  ASSIGN_OR_RETURN(const Service running, Service::Start(service));
  ASSIGN_OR_RETURN(input.data, reader.Data(flags.output, stop));
  const ConvertOptions options{
      .begin = flags.begin, .size = flags.size, .timeout = running.timeout, .stop = stop};
  ASSIGN_OR_RETURN(const Tensor result,
                   running.client.Convert(input, target, writer.sink(), options));
  RETURN_IF_ERROR(writer.Finish(result));
  if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
  RETURN_IF_ERROR(outputs.Commit());
  PrintLine(stdout, Summary(flags.output, result));
  return absl::OkStatus();
}

}  // namespace quantwire::cli
