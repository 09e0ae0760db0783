#include "client/cli/flags.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/models/schemes.h"
#include "common/decimal_flag.h"
#include "common/embedded_engine.h"
#include "common/unit_flags.h"
#include "kernels/plan/names.h"

namespace quantwire::cli {
namespace {

constexpr char kAnyInput[] = "A file of tensors, a model's folder, or a .json of statistics";

// The check of every argument that is a path. Python's pathlib makes "s3:/a" of "s3://a".
std::string NotUrl(const std::string& text) {
  const size_t slash = text.find('/');
  if (slash == std::string::npos || slash < 2 || text[slash - 1] != ':') return "";
  const std::string scheme = text.substr(0, slash);
  const auto in_scheme = [](char c) { return absl::ascii_isalnum(c) || std::strchr("+-.:_", c); };
  if (!absl::ascii_isalpha(scheme[0]) || !std::ranges::all_of(scheme, in_scheme)) return "";
  if (std::error_code ignored; text[slash + 1] != '/' && std::filesystem::exists(scheme, ignored)) {
    return "";
  }
  return text + " is a URL, but only local paths are read and written";
}

// An unset shell variable would otherwise pass for 0, or for no file.
std::string NotEmpty(const std::string& text) { return text.empty() ? "is empty" : ""; }

CLI::Option* AddFile(CLI::App& command, const char* name, std::string& into, const char* help) {
  return command.add_option(name, into, help)->type_name("FILE")->check(NotUrl);
}

// A flag with one argument, of values with commas between.
template <class Parsed, class T>
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<T>& into, const char* help) {
  const auto store = [&into](const std::vector<Parsed>& values) {
    into.assign(values.begin(), values.end());
  };
  CLI::Option* option = command.add_option_function<std::vector<Parsed>>(name, store, help);
  if constexpr (std::is_integral_v<Parsed>) option->transform(Decimal());
  return option->delimiter(',')->allow_extra_args(false);
}

void AddSwitch(CLI::App& command, const std::string& name, std::optional<bool>& into,
               const char* help) {
  command.add_flag_callback("--" + name, [&into] { into = true; }, help);
  command.add_flag_callback("--no-" + name, [&into] { into = false; }, "The opposite");
}

void AddInput(CLI::App& command, Flags& flags, const char* help) {
  const auto store = [&flags](const std::string& path) { flags.inputs = {path}; };
  command.add_option_function<std::string>("IN", store, help)
      ->required()
      ->type_name("")
      ->check(NotUrl);
}

CLI::Option* AddType(CLI::App& command, Flags& flags, const char* help) {
  const auto store = [&flags](const std::string& dtype) { flags.to = {dtype}; };
  return command.add_option_function<std::string>("--to", store, help)
      ->type_name("TYPE")
      ->transform(kernels::CanonicalType);
}

void AddJsonFlag(CLI::App& command, Flags& flags) {
  command.add_flag("--json", flags.json, "Print the result as one line of JSON");
}

void AddSelectionFlags(CLI::App& command, Flags& flags) {
  command
      .add_option("--from", flags.from, "The type of raw bytes, or one that numpy has no name for")
      ->type_name("TYPE")
      ->transform(kernels::CanonicalType);
  const auto store = [&flags](const Shape& shape) { flags.shape = shape; };
  command
      .add_option_function<Shape>("--shape", store, "The input is raw, of this shape, as -1,768")
      ->transform(Decimal())
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--include", flags.include, "Only tensors named so, as '*.weight'; may repeat")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command.add_option("--skip", flags.skip, "Not tensors named so; may repeat")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  AddJsonFlag(command, flags);
}

void AddSliceFlags(CLI::App& command, Flags& flags) {
  AddList<int64_t>(command, "--begin", flags.begin, "Where a slice starts on each axis");
  AddList<int64_t>(command, "--size", flags.size, "The slice's length on each axis");
}

void AddNormalizingFlags(CLI::App& command, Normalization& n) {
  command.option_defaults()->group(kNormalizingGroup);
  AddList<double>(command, "--mean", n.mean, "Subtracted: one for each channel, or one for all")
      ->check(NotEmpty);
  AddList<double>(command, "--std", n.std, "Divides the difference, likewise")->check(NotEmpty);
  command.add_option("--channel-axis", n.channel_axis, "The axis of the channels [-1]")
      ->transform(Decimal());
  command.add_flag("--unit-length", n.unit_length, "Bring each row to length 1");
}

void AddGroupFlags(CLI::App& command, Encoding& e) {
  command.option_defaults()->group(kEncodingGroup);
  command.add_option("--profile", e.profile, "The runtime whose arithmetic to follow [onnx]")
      ->transform(kernels::CanonicalProfile);
  command.add_option("--axis", e.axis, "One group for each index of this axis")
      ->transform(Decimal());
  command.add_option("--block-size", e.block_size, "One group for each such run along --axis")
      ->transform(Decimal());
  AddList<int64_t>(command, "--block-shape", e.block_shape, "One group for each tile, as 128,128");
  command.add_option("--scale-dtype", e.scale_dtype, "float32, float16 or bfloat16 [float32]")
      ->transform(kernels::CanonicalType);
}

void AddParameterFlags(CLI::App& command, Flags& flags) {
  Encoding& e = flags.encoding;
  // Through double, so that a number means the same here as in Python or in the JSON file.
  AddList<double>(command, "--scale", e.scale, "One for each group; computed if left out");
  AddList<double>(command, "--multiplier", e.multiplier, "In place of --scale, for ncnn");
  AddList<int32_t>(command, "--zero-point", e.zero_point, "One for each group, or one for all [0]");
  AddList<double>(command, "--offset", e.offset, "Added to the values that the codes stand for");
  AddList<double>(command, "--min", e.min,
                  "In place of --scale, for faiss and sentence-transformers");
  AddList<double>(command, "--max", e.max, "The other end of that range");
  AddList<double>(command, "--tensor-scale", e.tensor_scale,
                  "nvfp4's second scale; computed if left out");
  AddFile(command, "--encoding", flags.encoding_file, "A JSON file; other flags override it");
}

void AddRangeFlags(CLI::App& command, Encoding& encoding) {
  const auto store = [&encoding](const std::vector<int32_t>& range) {
    if (range.size() != 2) throw CLI::ValidationError("--clamp", "needs two codes, as -100,100");
    encoding.clamp = Clamp{range[0], range[1]};
  };
  command.add_option_function<std::vector<int32_t>>("--clamp", store, "LOW,HIGH: the codes to use")
      ->transform(Decimal())
      ->delimiter(',')
      ->allow_extra_args(false);
  AddSwitch(command, "symmetric", encoding.symmetric,
            "Centre computed scales on zero [unless unsigned]");
}

// Returns --server.
CLI::Option* AddConnectionFlags(CLI::App& command, ServiceFlags& flags, const char* server_help) {
  ClientOptions& client = flags.client;
  command.option_defaults()->group("Service");
  CLI::Option* server = command.add_option("--server", flags.server, server_help);
  server->type_name("ADDRESS");
  command.add_option("--timeout", flags.timeout, "For each call, as 30, 30s or 5m")
      ->type_name("TIME")
      ->check(CLI::PositiveNumber)
      ->transform(TimeInSeconds());
  command.add_flag("--tls", client.tls, "Use TLS, with the system's roots");
  AddFile(command, "--tls-ca", client.tls_ca, "Use TLS, with these roots");
  AddFile(command, "--tls-cert", client.tls_cert, "This client's certificate");
  AddFile(command, "--tls-key", client.tls_key, "Its private key");
  command.add_option("--tls-server-name", client.tls_server_name,
                     "The name in the server's certificate");
  AddFile(command, "--token-file", client.token_file, "A bearer token");
  return server;
}

void AddServiceFlags(CLI::App& command, ServiceFlags& flags) {
  CLI::Option* server =
      AddConnectionFlags(command, flags, "HOST:PORT or unix:PATH, or several [in process]");
  for (const char* name :
       {"--tls", "--tls-ca", "--tls-cert", "--tls-key", "--tls-server-name", "--token-file"}) {
    command.get_option(name)->needs(server);
  }
  command.add_option("--retries", flags.client.retries, "If the server is away or busy [4]")
      ->transform(Decimal());
  const std::map<std::string, Lane> lanes = {
      {"auto", Lane::kAuto}, {"stream", Lane::kStream}, {"shared", Lane::kShared}};
  const auto choose = [&flags, lanes](const std::string& name) {
    flags.client.lane = lanes.at(name);
  };
  command.add_option_function<std::string>("--lane", choose, "How the bytes travel [auto]")
      ->check(CLI::IsMember(lanes));
  command
      .add_option("--threads", flags.embedded.threads,
                  "Without --server [$QUANTWIRE_THREADS, or every CPU]")
      ->transform(Decimal());
  const auto set_isa = [](const std::string& isa) { setenv(kIsaVariable, isa.c_str(), 1); };
  command.add_option_function<std::string>(
      "--isa", set_isa, "Without --server: the instruction set [$QUANTWIRE_ISA, or auto]");
}

void AddGgufFlags(CLI::App& command, Flags& flags) {
  models::GgufOptions& gguf = flags.gguf;
  command.option_defaults()->group(kGgufGroup);
  AddFile(command, "--imatrix", flags.imatrix, "An importance matrix from llama-imatrix")
      ->check(NotEmpty);
  command.add_flag("--pure", gguf.pure, "The scheme's own type for every tensor, with no mix");
  const auto store = [&gguf](const std::vector<std::string>& rules) {
    for (const std::string& rule : rules) {
      const size_t sign = rule.rfind('=');
      if (sign == std::string::npos || sign == 0 || sign + 1 == rule.size()) {
        throw CLI::ValidationError("--tensor-type", "needs PATTERN=TYPE, as attn_v=q8_0");
      }
      gguf.tensor_types.push_back(
          {rule.substr(0, sign), kernels::CanonicalType(rule.substr(sign + 1))});
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--tensor-type", store, "For names with this regular expression in them; may repeat")
      ->type_name("PATTERN=TYPE")
      ->allow_extra_args(false);
  const auto add_type = [&](const char* name, std::string& into, const char* help) {
    command.add_option(name, into, help)->type_name("TYPE")->transform(kernels::CanonicalType);
  };
  add_type("--output-tensor-type", gguf.output_tensor_type, "For the output");
  add_type("--token-embedding-type", gguf.token_embedding_type, "For the token embeddings");
  command.add_flag("--leave-output-tensor", gguf.leave_output_tensor, "Copy output.weight");
  command.add_flag("--allow-requantize", gguf.allow_requantize, "Convert quantized tensors too");
  command.add_flag("--keep-split", gguf.keep_split, "Write a part for each part of the input");
}

}  // namespace

void AddConvertFlags(CLI::App& command, Operation operation, Flags& flags) {
  const bool quantize = operation == Operation::kQuantize;
  const bool dequantize = operation == Operation::kDequantize;
  const bool cast = operation == Operation::kCast;
  std::string input = "A .npy, .safetensors, .gguf or raw file, -";
  if (operation != Operation::kRequantize)
    input += quantize ? ", or with --scheme a model's folder" : ", or a model's folder";
  AddInput(command, flags, input.c_str());
  command.add_option("OUT", flags.output, "Where to write, or -; its ending says the format")
      ->required(operation == Operation::kRequantize)
      ->type_name("")
      ->check(NotUrl);
  AddType(command, flags,
          dequantize ? "The type to write [float32, or a model's own]" : "The type to write")
      ->required(cast);
  if (quantize) {
    command.add_option("--scheme", flags.scheme,
                       "For a folder: " + absl::StrJoin(models::Scheme::Names(), ", ") +
                           ". For GGUF: Q4_K_M and the like");
  }
  if (operation != Operation::kRequantize) {
    const auto store = [&flags] { flags.dry_run = flags.gguf.dry_run = true; };
    command.add_flag_callback("--dry-run", store,
                              "For a model: show each tensor's fate and size; write nothing");
  }
  AddSliceFlags(command, flags);
  command.add_flag("--force", flags.force, "Replace OUT if it exists");
  AddSelectionFlags(command, flags);
  if (!cast) AddGroupFlags(command, flags.encoding);
  if (!cast) AddParameterFlags(command, flags);
  if (!cast && !dequantize) AddRangeFlags(command, flags.encoding);
  if (!dequantize) {
    AddSwitch(command, "saturate", flags.encoding.saturate,
              "Turn overflow of a float8 type into its largest value [on]");
  }
  if (!cast && !dequantize) AddNormalizingFlags(command, flags.normalization);
  if (quantize) AddGgufFlags(command, flags);
  AddServiceFlags(command, flags.service);
}

void AddCalibrateFlags(CLI::App& command, Flags& flags) {
  const auto store = [&flags](const std::vector<std::string>& paths) {
    if (paths.size() < 2) throw CLI::ValidationError("calibrate needs an input, then OUT.json");
    flags.inputs.assign(paths.begin(), paths.end() - 1);
    flags.output = paths.back();
  };
  command
      .add_option_function<std::vector<std::string>>(
          "FILES", store, "Files of samples or .json files of statistics, then the .json to write")
      ->required()
      ->type_name("")
      ->check(NotUrl);
  AddType(command, flags, "The type to find parameters for")->required();
  command.add_option("--method", flags.method, "minmax, percentile or mse [minmax]");
  command.add_option("--percentile", flags.percentile, "The percent of values to keep [99.99]");
  AddFile(command, "--save-statistics", flags.statistics_file, "Write what was seen, too");
  AddSliceFlags(command, flags);
  command.add_flag("--force", flags.force, "Replace the outputs if they exist");
  AddSelectionFlags(command, flags);
  AddGroupFlags(command, flags.encoding);
  AddRangeFlags(command, flags.encoding);
  AddNormalizingFlags(command, flags.normalization);
  AddServiceFlags(command, flags.service);
}

void AddInspectFlags(CLI::App& command, Flags& flags) {
  command.add_option("IN", flags.inputs, kAnyInput)->required()->type_name("")->check(NotUrl);
  AddSelectionFlags(command, flags);
  AddServiceFlags(command, flags.service);
}

void AddCompareFlags(CLI::App& command, Flags& flags) {
  AddInput(command, flags, kAnyInput);
  command
      .add_option("RESULT", flags.result,
                  "One that was made from it, to measure instead; or later statistics")
      ->type_name("")
      ->check(NotUrl);
  command.add_option("--scheme", flags.scheme,
                     "For a model's folder: the schemes to try, as w8a8,w4a16");
  command
      .add_option("--threshold", flags.threshold,
                  "Exit with 5 if statistics lie further apart, from 0 to 1")
      ->type_name("DISTANCE");
  AddList<std::string>(command, "--to", flags.to, "The types to try [a usual set of encodings]")
      ->type_name("TYPE")
      ->transform(kernels::CanonicalType);
  AddSelectionFlags(command, flags);
  AddGroupFlags(command, flags.encoding);
  AddRangeFlags(command, flags.encoding);
  AddServiceFlags(command, flags.service);
}

void AddHealthFlags(CLI::App& command, Flags& flags) {
  AddJsonFlag(command, flags);
  // An image's HEALTHCHECK can be given variables, but not flags.
  AddConnectionFlags(command, flags.service, "HOST:PORT or unix:PATH [127.0.0.1:50051]")
      ->envname("QUANTWIRE_SERVER");
  command.get_option("--tls-ca")->envname("QUANTWIRE_TLS_CA");
  command.get_option("--tls-server-name")->envname("QUANTWIRE_TLS_SERVER_NAME");
}

}  // namespace quantwire::cli
