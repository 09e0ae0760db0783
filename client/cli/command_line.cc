#include "client/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/dispatch.h"
#include "client/cli/flags.h"
#include "client/cli/suggest.h"
#include "client/models/gguf_mixes.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

std::string Listing(const char* title, const std::vector<std::string>& names) {
  constexpr size_t kWidth = 80;
  std::string text = std::string(title) + ":";
  size_t column = kWidth;
  for (const std::string& name : names) {
    if (column + 1 + name.size() > kWidth) {
      text += "\n ";
      column = 1;
    }
    text += " " + name;
    column += 1 + name.size();
  }
  return text + "\n\n";
}

class CommandLine {
 public:
  explicit CommandLine(const std::stop_token& stop) {
    flags_.stop = stop;
    app_.set_version_flag("--version", QUANTWIRE_VERSION);
    app_.require_subcommand(0, 1);
    AddConversions();
    AddAnalyses();
    AddHealth();
    overview_ += "\n\n`quantwire COMMAND --help` has a command's flags and more examples.";
  }

  absl::Status Run(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-') RETURN_IF_ERROR(CheckName("command", argv[1], names_));
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) {
        // llama-quantize takes its scheme with no flag.
        const bool bare_scheme =
            error.get_exit_code() == static_cast<int>(CLI::ExitCodes::ExtrasError) &&
            flags_.scheme.empty() && models::Mix::IsKnown(argv[argc - 1]);
        return absl::InvalidArgumentError(absl::StrCat(
            error.what(), bare_scheme ? "; a scheme goes after --scheme" : "", "; see --help"));
      }
      app_.exit(error);
      if (error.get_name() == "CallForHelp") PrintExamples();
      return absl::OkStatus();
    }
    if (run_) return run_();
    std::fputs(app_.help().c_str(), stderr);
    return absl::InvalidArgumentError("name a command");
  }

 private:
  using Runner = std::function<absl::Status(const Flags&)>;

  // Not as CLI11's footer, which its later releases wrap, so that an example could not be pasted.
  void PrintExamples() {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    if (chosen.empty() || chosen[0]->get_name() != "health") {
      std::cout << Listing("Types", TypeNames()) << Listing("Profiles", ProfileNames());
    }
    std::cout << (chosen.empty() ? overview_ : examples_[chosen[0]->get_name()]) << '\n';
  }

  // The first example also goes in the overview.
  CLI::App& Add(const std::string& name, const char* help, const std::vector<std::string>& examples,
                const Runner& run) {
    names_.push_back(name);
    const auto line = [&](const std::string& words) {
      return "\n  quantwire " + name + " " + words;
    };
    overview_ += line(examples[0]);
    std::string& footer = examples_[name] = "Examples:";
    for (const std::string& example : examples) footer += line(example);
    CLI::App& command = *app_.add_subcommand(name, help);
    command.callback([this, run] { run_ = [this, run] { return run(flags_); }; });
    return command;
  }

  void AddConversions() {
    const auto add = [this](Operation operation, const char* name, const char* help,
                            const std::vector<std::string>& examples) {
      CLI::App& command = Add(name, help, examples, [this, operation, name](const Flags& flags) {
        return RunConversion(*app_.get_subcommand(name), operation, flags);
      });
      AddConvertFlags(command, operation, flags_);
    };
    add(Operation::kQuantize, "quantize",
        "Floats to codes: a file, a GGUF model or a Hugging Face model",
        {"x.npy q.npy --to int8 --axis 0",
         "x.npy u.npy --to uint8 --scale 0.1 --zero-point 128 --profile odp",
         "w.safetensors q.safetensors --to int4 --axis -1 --block-size 32 --skip '*norm*'",
         "x.npy - --to int8 --scale 0.05 --zero-point 3 > codes.bin",
         "model model-w4a16 --scheme w4a16 --block-size 64"});
    overview_ += "\n  quantwire quantize model model-fp8 --scheme fp8_dynamic";
    add(Operation::kDequantize, "dequantize",
        "Codes to floats, by the encoding that came with them",
        {"q.npy y.npy", "q.safetensors y.safetensors --to bfloat16",
         "model-w4a16 model-plain --to bfloat16",
         "codes.bin scores.npy --from int8 --shape -1,64 --scale 0.05 --zero-point 3"});
    add(Operation::kRequantize, "requantize", "Codes to other codes",
        {"q.npy r.npy --to q4_0", "q.npy s.npy --to int8 --scale 0.05 --begin 0,0 --size 2,32"});
    add(Operation::kCast, "cast", "Floats to another float type",
        {"w.safetensors h.safetensors --to float16", "x.npy f.npy --to float8_e4m3fn",
         "model model-f16 --to float16"});
  }

  void AddAnalyses() {
    CLI::App& calibrate =
        Add("calibrate", "Find one encoding for samples of some data",
            {"x.npy e.json --to uint8 --axis -1 --method percentile",
             "x.npy y.npy m.json --to int8 --method mse --save-statistics seen.json",
             "seen.json p.json --to int4 --method percentile --percentile 99.9"},
            RunCalibrate);
    AddCalibrateFlags(calibrate, flags_);

    CLI::App& inspect = Add(
        "inspect", "List each tensor's shape, type, range and histogram",
        {"w.safetensors", "x.npy q.npy seen.json", "model --include '*.mlp.*' --json"}, RunInspect);
    AddInspectFlags(inspect, flags_);

    CLI::App& compare =
        Add("compare", "Rank encodings or schemes by size and error, or measure a result or drift",
            {"w.safetensors", "x.npy --to int4,uint4,float4_e2m1fn --axis -1 --block-size 16",
             "model --scheme fp8_dynamic,w4a16,nvfp4a16", "model model-w4a16",
             "seen.json seen.json --threshold 0.1"},
            [this](const Flags& flags) {
              return RunComparison(*app_.get_subcommand("compare"), flags);
            });
    AddCompareFlags(compare, flags_);
  }

  void AddHealth() {
    CLI::App& health = Add("health", "Exit with 0 if a server is serving, else with 1",
                           {"--server 127.0.0.1:50051"}, RunHealth);
    AddHealthFlags(health, flags_);
  }

  CLI::App app_{"Quantizes tensors in files, and whole checkpoints, in fixed memory.", "quantwire"};
  Flags flags_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> examples_;
  std::string overview_ = "Examples:";
  std::function<absl::Status()> run_;
};

}  // namespace

absl::Status RunCommandLine(int argc, char** argv, const std::stop_token& stop) {
  return CommandLine(stop).Run(argc, argv);
}

}  // namespace quantwire::cli
