#include "client/cli/dispatch.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "client/cli/flags.h"
#include "client/cli/inputs.h"
#include "client/cli/suggest.h"
#include "client/files/model_folder.h"
#include "client/files/pipe.h"
#include "client/models/gguf_mixes.h"
#include "client/models/words.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

// Refuses a flag for an encoding, a slice or normalizing, or one of `others`, unless it is
// `spared`.
absl::Status CheckFlagsSuit(const CLI::App& command, const std::string& what, const char* others,
                            const char* spared = "") {
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    if (option->count() == 0 || models::IsOneOf(name, spared)) continue;
    if (option->get_group() == kEncodingGroup || option->get_group() == kNormalizingGroup ||
        models::IsOneOf(name, "--begin --size") || models::IsOneOf(name, others)) {
      return absl::InvalidArgumentError(absl::StrCat(name, " does not go with ", what));
    }
  }
  return absl::OkStatus();
}

}  // namespace

// A scheme is a whole encoding, but for the size of a checkpoint's groups. One for GGUF also
// chooses the tensors, and has flags of its own.
absl::Status RunConversion(const CLI::App& command, Operation operation, const Flags& flags) {
  if (command.count("OUT") == 0 && !flags.dry_run) {
    return absl::InvalidArgumentError("OUT is required; see --help");
  }
  RETURN_IF_ERROR(files::CheckNotHubName(flags.inputs[0], /*folder=*/false));
  if (std::error_code ignored;
      flags.output == files::kStandardStream &&
      (!flags.scheme.empty() || std::filesystem::is_directory(flags.inputs[0], ignored))) {
    return absl::InvalidArgumentError("standard output takes one tensor's bytes, not a model");
  }
  const std::string scheme = "--scheme " + flags.scheme;
  if (AsksForGguf(flags)) {
    RETURN_IF_ERROR(CheckFlagsSuit(command, scheme, "--to --from --shape --include --skip"));
    return RunGguf(flags);
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0 || option->get_group() != kGgufGroup) continue;
    return absl::InvalidArgumentError(option->get_name() +
                                      " goes only with a --scheme for GGUF, as Q4_K_M");
  }
  if (!flags.scheme.empty()) {
    RETURN_IF_ERROR(CheckFlagsSuit(command, scheme, "--to --from --shape", "--block-size"));
    return RunCheckpoint(flags);
  }
  const bool cast = operation == Operation::kCast;
  if (std::error_code ignored; (cast || operation == Operation::kDequantize) &&
                               std::filesystem::is_directory(flags.inputs[0], ignored)) {
    RETURN_IF_ERROR(CheckFlagsSuit(
        command, "a model's folder",
        cast ? "--from --shape --saturate --no-saturate" : "--from --shape --include --skip"));
    return RunConvertModel(operation, flags);
  }
  if (!flags.to.empty() && models::Mix::IsKnown(flags.to[0]) &&
      std::ranges::count(TypeNames(), flags.to[0]) == 0) {
    return absl::InvalidArgumentError(flags.to[0] + " is no type, but a --scheme for GGUF");
  }
  if (flags.dry_run) {
    return absl::InvalidArgumentError("--dry-run goes only with a --scheme or a model's folder");
  }
  return RunConvert(operation, flags);
}

absl::Status RunComparison(const CLI::App& command, const Flags& flags) {
  if (IsJsonName(flags.inputs[0]) || IsJsonName(flags.result) || flags.threshold) {
    RETURN_IF_ERROR(
        CheckFlagsSuit(command, "a distance", "--to --scheme --from --shape --include --skip"));
    return RunDrift(flags);
  }
  if (command.count("RESULT") != 0) {
    RETURN_IF_ERROR(CheckFlagsSuit(command, "a result to measure", "--to --scheme --shape"));
    return RunCompareResult(flags);
  }
  if (flags.scheme.empty()) return RunCompare(flags);
  if (AsksForGguf(flags)) {
    return absl::InvalidArgumentError(
        "only the schemes for a model's folder are ranked; for GGUF, quantize with each scheme, "
        "and compare IN with each result");
  }
  RETURN_IF_ERROR(
      CheckFlagsSuit(command, "--scheme " + flags.scheme, "--to --from --shape", "--block-size"));
  return RunCompareSchemes(flags);
}

}  // namespace quantwire::cli
