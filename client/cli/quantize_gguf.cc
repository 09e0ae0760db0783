// `quantwire quantize IN.gguf OUT.gguf --scheme`.

#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/conversion.h"
#include "client/cli/suggest.h"
#include "client/files/finite.h"
#include "client/files/gguf_tensors.h"
#include "client/models/gguf_plan.h"
#include "client/models/schemes.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

// One file to write.
struct GgufOutput {
  std::string path;
  files::Plan plan;
  files::Gguf contents;
};

absl::StatusOr<const models::Mix*> FindMix(const std::string& scheme) {
  if (std::ranges::count(models::Scheme::Names(), absl::AsciiStrToLower(scheme)) != 0) {
    return absl::InvalidArgumentError(
        scheme + " is for a Hugging Face model's folder; GGUF has schemes such as Q4_K_M");
  }
  if (!models::Mix::IsKnown(scheme)) {
    std::vector<std::string> names = models::Mix::Names();
    for (std::string& name : names) absl::AsciiStrToLower(&name);
    RETURN_IF_ERROR(CheckName("scheme", scheme, names));
  }
  return models::Mix::Find(scheme);
}

absl::StatusOr<std::vector<files::Gguf>> OpenGgufModel(const Flags& flags) {
  const std::string& path = flags.inputs[0];
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is a folder, but ", flags.scheme, " is for a GGUF file, which ",
                     "llama.cpp's convert_hf_to_gguf.py makes from a model's folder"));
  }
  ASSIGN_OR_RETURN(const auto file, files::File::Open(path));
  return files::ReadGgufParts(file);
}

files::Step StepFor(const models::GgufPlan::Choice& choice) {
  const files::GgufTensor& tensor = *choice.tensor;
  files::Step step{.tensor = StoredTensorOf(tensor), .reason = choice.left_alone};
  const bool converted = choice.left_alone.empty();
  // A runner says which tensor a conversion's error is about.
  const absl::Status damaged = absl::InvalidArgumentError(
      absl::StrCat(converted ? "" : tensor.label + ": ",
                   "it holds NaN or infinity, which llama.cpp cannot run"));
  step.tensor.array.data = RefusingNonFinite(*tensor.type, tensor.data, damaged);
  if (!converted) return step;
  step.target = std::make_shared<Target>(Target{
      .encoding = {.dtype = std::string(choice.type->dtype)}, .cast = !choice.type->quantized()});
  if (const files::ImatrixEntry* entry = choice.importance) {
    step.importance = [entry](int64_t first, int64_t count) { return entry->Read(first, count); };
  }
  return step;
}

absl::StatusOr<std::vector<GgufOutput>> OutputsOf(const Flags& flags,
                                                  const models::GgufPlan& plan) {
  std::string prefix = flags.output;
  if (files::Ending(prefix) == files::kGguf.ending) {
    prefix = std::filesystem::path(prefix).replace_extension();
  } else if (!flags.gguf.keep_split && !flags.dry_run) {
    return absl::InvalidArgumentError(flags.output + " must end in .gguf, as the scheme is for it");
  }
  std::vector<GgufOutput> outputs;
  for (const models::GgufPlan::Part& part : plan.parts) {
    GgufOutput output{flags.output, {}, {}};
    if (flags.gguf.keep_split) {
      output.path = files::GgufPartPath(prefix, std::ssize(outputs), std::ssize(plan.parts));
    }
    for (const auto& choice : part.choices) output.plan.push_back(StepFor(choice));
    ASSIGN_OR_RETURN(output.contents, GgufFor(part.metadata, output.plan));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

absl::Status PrintDryRun(const Flags& flags, const std::vector<GgufOutput>& outputs,
                         Summary& summary) {
  std::vector<Summary::Planned> planned;
  for (const auto& [path, plan, contents] : outputs) {
    ASSIGN_OR_RETURN(const int64_t size, GgufSize(contents));
    summary.output_bytes += size;
    for (size_t i = 0; i < plan.size(); ++i) {
      const int64_t count = files::ElementCount(plan[i].tensor.array.shape);
      planned.push_back({&plan[i], contents.tensors[i].type->BytesOf(count)});
    }
  }
  summary.PrintPlan(flags, planned);
  return absl::OkStatus();
}

absl::Status WriteOutputs(const Flags& flags, const std::vector<files::Gguf>& parts,
                          const std::vector<GgufOutput>& planned, Summary& summary) {
  std::vector<std::filesystem::path> inputs = {flags.imatrix};
  int64_t total = 0;
  for (const files::Gguf& part : parts) {
    inputs.emplace_back(part.path);
    for (const files::GgufTensor& tensor : part.tensors) total += tensor.data.size;
  }
  files::Outputs outputs(std::move(inputs), flags.force);
  // All at once, so that a name that is taken costs no work.
  std::vector<files::File*> opened;
  for (const GgufOutput& output : planned) {
    ASSIGN_OR_RETURN(opened.emplace_back(), outputs.Add(output.path));
  }
  // A split model is loaded by the name of its first part.
  Flags shown = flags;
  shown.output = planned[0].path;
  return RunAndReport(shown, summary, outputs, total, [&](files::Runner& runner) {
    for (size_t i = 0; i < planned.size(); ++i) {
      ASSIGN_OR_RETURN(const auto writer,
                       WriteGguf(planned[i].contents, *opened[i], /*finite=*/true));
      RETURN_IF_ERROR(runner.Run(planned[i].plan, *writer));
      summary.output_bytes += opened[i]->size();
    }
    return absl::OkStatus();
  });
}

}  // namespace

bool AsksForGguf(const Flags& flags) {
  if (models::Mix::IsKnown(flags.scheme)) return true;
  std::error_code ignored;
  return !flags.scheme.empty() && files::Ending(flags.inputs[0]) == files::kGguf.ending &&
         !std::filesystem::is_directory(flags.inputs[0], ignored);
}

absl::Status RunGguf(const Flags& flags) {
  ASSIGN_OR_RETURN(const models::Mix* mix, FindMix(flags.scheme));
  ASSIGN_OR_RETURN(const std::vector<files::Gguf> parts, OpenGgufModel(flags));
  std::optional<files::Imatrix> imatrix;
  if (!flags.imatrix.empty()) {
    ASSIGN_OR_RETURN(imatrix, files::OpenImatrix(flags.imatrix, flags.stop));
  }
  ASSIGN_OR_RETURN(const models::GgufPlan plan,
                   PlanGguf(parts, *mix, imatrix ? &*imatrix : nullptr, flags.gguf));
  ASSIGN_OR_RETURN(const std::vector<GgufOutput> outputs, OutputsOf(flags, plan));
  Summary summary{.warnings = plan.warnings};
  for (const files::Gguf& part : parts) summary.input_bytes += part.size;
  return flags.dry_run ? PrintDryRun(flags, outputs, summary)
                       : WriteOutputs(flags, parts, outputs, summary);
}

}  // namespace quantwire::cli
