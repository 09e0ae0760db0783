// The `quantwire` command: its flags and its exit codes.

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>
#include <map>

#include "client/cli/convert.h"
#include "client/cli/interrupt.h"
#include "client/cli/service.h"
#include "client/cli/terminal.h"
#include "client/status_macros.h"

namespace quantwire::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kBadInput = 2, kOutputExists = 3, kNoService = 4 };

ExitCode ExitCodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kSuccess;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return kBadInput;
    case absl::StatusCode::kAlreadyExists:
      return kOutputExists;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return kNoService;
    default:
      return kFailure;
  }
}

constexpr char kExamples[] = R"(Examples:
  quantwire quantize x.npy q.npy --to int8 --axis 0
  quantwire quantize x.npy u.npy --to uint8 --scale 0.1 --zero-point 128 --profile odp
  quantwire quantize x.npy w.npy --to int4 --axis -1 --block-size 32
  quantwire dequantize q.npy y.npy
  quantwire health --server 127.0.0.1:50051)";

// A flag with one argument, of values with commas between.
template <class Parsed, class T>
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<T>& into, const char* help) {
  const auto store = [&into](const std::vector<Parsed>& values) {
    into.assign(values.begin(), values.end());
  };
  return command.add_option_function<std::vector<Parsed>>(name, store, help)
      ->delimiter(',')
      ->allow_extra_args(false);
}

// Those that reading codes needs.
void AddParameterFlags(CLI::App& command, ConvertFlags& flags) {
  Encoding& e = flags.encoding;
  command.option_defaults()->group("Encoding of the codes");
  command.add_option("--encoding", flags.encoding_file, "A JSON file; other flags override it")
      ->type_name("FILE");
  command.add_option("--profile", e.profile, "The runtime whose arithmetic to follow [onnx]");
  // Through double, so that a number means the same here as in Python or in the JSON file.
  AddList<double>(command, "--scale", e.scale, "One for each group; computed if left out");
  AddList<double>(command, "--multiplier", e.multiplier, "In place of --scale, for ncnn");
  AddList<int32_t>(command, "--zero-point", e.zero_point, "One for each group, or one for all [0]");
  AddList<double>(command, "--offset", e.offset, "Added to the values that the codes stand for");
  command.add_option("--axis", e.axis, "One group for each index of this axis");
  command.add_option("--block-size", e.block_size, "One group for each such run along --axis");
  AddList<int64_t>(command, "--block-shape", e.block_shape, "One group for each tile, as 128,128");
  command.add_option("--scale-dtype", e.scale_dtype, "float32, float16 or bfloat16 [float32]");
}

void AddSwitch(CLI::App& command, const std::string& name, std::optional<bool>& into,
               const char* help) {
  command.add_flag_callback("--" + name, [&into] { into = true; }, help);
  command.add_flag_callback("--no-" + name, [&into] { into = false; }, "The opposite");
}

void AddRangeFlags(CLI::App& command, Encoding& encoding) {
  const auto store = [&encoding](const std::vector<int32_t>& range) {
    if (range.size() != 2) throw CLI::ValidationError("--clamp", "needs two codes, as -100,100");
    encoding.clamp = Clamp{range[0], range[1]};
  };
  command.add_option_function<std::vector<int32_t>>("--clamp", store, "LOW,HIGH: the codes to use")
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
  command.add_option("--timeout", flags.timeout, "Give up after this long")
      ->type_name("SECONDS")
      ->check(CLI::PositiveNumber);
  command.add_flag("--tls", client.tls, "Use TLS, with the system's roots");
  command.add_option("--tls-ca", client.tls_ca, "Use TLS, with these roots")->type_name("FILE");
  command.add_option("--tls-cert", client.tls_cert, "This client's certificate")->type_name("FILE");
  command.add_option("--tls-key", client.tls_key, "Its private key")->type_name("FILE");
  command.add_option("--tls-server-name", client.tls_server_name, "The name in the server's");
  command.add_option("--token-file", client.token_file, "A bearer token")->type_name("FILE");
  return server;
}

void AddServiceFlags(CLI::App& command, ServiceFlags& flags) {
  CLI::Option* server =
      AddConnectionFlags(command, flags, "HOST:PORT or unix:PATH [one inside this process]");
  for (const char* name :
       {"--tls", "--tls-ca", "--tls-cert", "--tls-key", "--tls-server-name", "--token-file"}) {
    command.get_option(name)->needs(server);
  }
  command.add_option("--retries", flags.client.retries, "If the server is away or busy [4]");
  const std::map<std::string, Lane> lanes = {
      {"auto", Lane::kAuto}, {"stream", Lane::kStream}, {"shared", Lane::kShared}};
  const auto choose = [&flags, lanes](const std::string& name) {
    flags.client.lane = lanes.at(name);
  };
  command.add_option_function<std::string>("--lane", choose, "How the bytes travel [auto]")
      ->check(CLI::IsMember(lanes));
  command.add_option("--threads", flags.local.threads, "Without --server [every CPU]")
      ->envname("QUANTWIRE_THREADS");
  command.add_option("--isa", flags.local.isa, "Without --server: the instruction set [auto]")
      ->envname("QUANTWIRE_ISA");
}

void AddConvertFlags(CLI::App& command, Operation operation, ConvertFlags& flags) {
  command.add_option("IN", flags.input, "A .npy file")->required()->type_name("");
  command.add_option("OUT", flags.output, "The .npy file to write")->required()->type_name("");
  const bool dequantize = operation == Operation::kDequantize;
  command
      .add_option("--to", flags.to,
                  dequantize ? "The type to write [float32]" : "The type to write")
      ->type_name("TYPE")
      ->required(operation == Operation::kCast);
  command.add_option("--from", flags.from, "The input's type, where numpy has no name for it")
      ->type_name("TYPE");
  AddList<int64_t>(command, "--begin", flags.begin, "Where a slice starts on each axis");
  AddList<int64_t>(command, "--size", flags.size, "The slice's length on each axis");
  command.add_flag("--force", flags.force, "Replace OUT if it exists");
  if (operation != Operation::kCast) AddParameterFlags(command, flags);
  if (dequantize) return;
  if (operation != Operation::kCast) AddRangeFlags(command, flags.encoding);
  AddSwitch(command, "saturate", flags.encoding.saturate,
            "Turn overflow of a float8 type into its largest value [on]");
}

absl::Status RunHealth(ServiceFlags flags, const std::stop_token& stop) {
  if (flags.server.empty()) flags.server = "127.0.0.1:50051";
  flags.timeout = flags.timeout.value_or(2);
  // Whoever probes has retries of their own.
  flags.client.retries = 0;
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags));
  RETURN_IF_ERROR(service.client.Health({.timeout = service.timeout, .stop = stop}));
  PrintLine(stdout, flags.server + ": serving");
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  const std::stop_token stop = CatchInterrupts();
  // gRPC would log what our own message says.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);

  CLI::App app("Quantizes, dequantizes, requantizes and casts tensors in files.", "quantwire");
  app.set_version_flag("--version", QUANTWIRE_VERSION);
  app.footer(kExamples);
  app.require_subcommand(0, 1);
  ConvertFlags convert;
  ServiceFlags service;
  std::function<absl::Status()> run;

  const auto add = [&](const char* name, Operation operation, const char* help) {
    CLI::App& command = *app.add_subcommand(name, help);
    AddConvertFlags(command, operation, convert);
    AddServiceFlags(command, service);
    command.callback([&, operation] {
      run = [&, operation] { return RunConvert(operation, convert, service, stop); };
    });
  };
  add("quantize", Operation::kQuantize, "Floats to codes, with their encoding in OUT.json");
  add("dequantize", Operation::kDequantize, "Codes to floats, by the encoding in IN.json");
  add("requantize", Operation::kRequantize, "Codes to other codes");
  add("cast", Operation::kCast, "Floats to another float type");

  CLI::App& health = *app.add_subcommand("health", "Exit with 0 if a server is serving, else 1");
  // An image's HEALTHCHECK can be given variables, but not flags.
  AddConnectionFlags(health, service, "HOST:PORT or unix:PATH [127.0.0.1:50051]")
      ->envname("QUANTWIRE_SERVER");
  health.get_option("--tls-ca")->envname("QUANTWIRE_TLS_CA");
  health.get_option("--tls-server-name")->envname("QUANTWIRE_TLS_SERVER_NAME");
  health.callback([&] { run = [&] { return RunHealth(service, stop); }; });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    PrintLine(stderr, std::string("quantwire: ") + error.what() + "; see --help");
    return kBadInput;
  }
  if (!run) {
    std::fputs(app.help().c_str(), stderr);
    return kBadInput;
  }
  const absl::Status status = run();
  if (status.ok()) return kSuccess;
  if (stop.stop_requested()) {
    PrintLine(stderr, "quantwire: interrupted; nothing was written");
    ExitIfInterrupted();
  }
  PrintLine(stderr, "quantwire: " + std::string(status.message()));
  // Docker reserves the other codes of a health check.
  return health.parsed() ? kFailure : ExitCodeOf(status);
}

}  // namespace
}  // namespace quantwire::cli

int main(int argc, char** argv) { return quantwire::cli::Main(argc, argv); }
