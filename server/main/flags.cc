#include "server/main/flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/decimal_flag.h"
#include "common/unit_flags.h"

namespace quantwire::server {
namespace {

constexpr char kFooter[] =
    "Every flag can also come from a variable: QUANTWIRE_MAX_STREAMS for --max-streams.\n"
    "A SIZE is in bytes, or has a unit: 64MB, 1.5GiB.\n"
    "A TIME is in seconds, or has a unit: 30s, 500ms, 5m.";

constexpr char kSecurity[] = "Security";

std::string ShowSize(int64_t bytes) {
  return bytes % kGiB == 0 ? absl::StrCat(bytes / kGiB, "GiB") : absl::StrCat(bytes / kMiB, "MiB");
}

// Unlike CLI::Range, it refuses NaN and the empty string.
CLI::Validator Between(int64_t low, int64_t high) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool valid = absl::SimpleAtod(text, &value) && value >= static_cast<double>(low) &&
                       value <= static_cast<double>(high);
    return valid ? "" : absl::StrCat("\"", text, "\" is not a number from ", low, " to ", high);
  };
  return {check, ""};
}

void Define(CLI::App& app, Flags& flags) {
  Config& config = flags.config;
  const auto text = [&](const char* name, std::string& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->capture_default_str();
  };
  const auto number = [&](const char* name, auto& value, int64_t low, int64_t high,
                          const char* help) {
    return app.add_option(name, value, help)
        ->type_name("N")
        ->capture_default_str()
        ->transform(Decimal())
        ->check(Between(low, high));
  };
  const auto size = [&](const char* name, int64_t& value, int64_t low, int64_t high,
                        const char* help) {
    number(name, value, low, high, help)
        ->type_name("SIZE")
        ->default_str(ShowSize(value))
        ->transform(SizeInBytes());  // The last one added runs first.
  };
  const auto seconds = [&](const char* name, double& value, const char* help) {
    number(name, value, 0, 1'000'000, help)->type_name("TIME")->transform(TimeInSeconds());
  };
  constexpr int64_t kMaxSize = int64_t{1} << 46;

  app.add_option("--listen", config.listen,
                 "Where to serve gRPC: HOST:PORT or unix:PATH, with commas between")
      ->type_name("ADDRESS")
      ->delimiter(',')
      ->default_str(config.listen.front());
  text("--http-listen", config.http_listen, "ADDRESS",
       "Where to serve /livez, /readyz and /metrics; empty for nowhere");
  app.add_option_function<std::string>(
         "--socket-mode",
         [&config](const std::string& mode) {
           if (mode.empty() || mode.size() > 4 || mode.find_first_not_of("01234567") != mode.npos) {
             throw CLI::ValidationError("--socket-mode",
                                        mode + " is not an octal mode such as 660");
           }
           config.socket_mode = std::stoi(mode, nullptr, 8);
         },
         "The permissions of Unix sockets")
      ->type_name("OCTAL")
      ->default_str("660");
  number("--threads", config.engine.threads, 0, 1024,
         "Threads for the kernels; 0 for the CPUs that this process may use");
  text("--isa", config.engine.isa, "NAME",
       "The instruction set: auto, scalar, avx2, avx512 or neon");

  app.option_defaults()->group("Limits");
  size("--max-message-size", config.max_message_size, 4 * kKiB, kGiB,
       "The largest request message");
  number("--max-parameters", config.tensor_limits.max_parameters, 1, int64_t{1} << 30,
         "The most groups whose parameters one tensor may hold");
  size("--max-group-span", config.tensor_limits.max_group_span, 1, kMaxSize,
       "The most input held back to compute scales in one pass");
  number("--max-streams", config.max_streams, 1, 1'000'000,
         "The most calls in flight, over all connections");
  size("--max-memory", config.max_memory, kMiB, kMaxSize, "The most memory that they may hold");
  seconds("--idle-timeout", config.idle_timeout,
          "How long a call may wait for its client; 0 for ever");
  size("--max-region-size", config.max_region_size, 0, kMaxSize,
       "The largest region of shared memory; 0 turns shared memory off");
  size("--max-shared-memory", config.max_shared_memory, 1, kMaxSize,
       "The most bytes in all regions");
  number("--max-regions", config.max_regions, 1, 50'000, "The most regions");

  app.option_defaults()->group(kSecurity);
  // An unset shell variable must not turn a protection off.
  const auto file = [&](const char* name, std::string& path, const char* help) {
    text(name, path, "FILE", help)->check([](const std::string& given) {
      return given.empty() ? "is empty; name a file, or leave it out" : "";
    });
  };
  file("--tls-cert", config.tls_cert, "The server's certificate chain, in PEM; turns TLS on");
  file("--tls-key", config.tls_key, "Its private key, in PEM");
  file("--tls-client-ca", config.tls_client_ca,
       "Require client certificates from these authorities");
  file("--token-file", config.token_file, "Require the bearer token in this file");

  app.option_defaults()->group("Running");
  seconds("--shutdown-delay", config.shutdown_delay,
          "After SIGTERM, how long to serve on while not ready");
  seconds("--shutdown-grace", config.shutdown_grace,
          "After that, how long running tensors get to finish");
  seconds("--max-connection-age", config.max_connection_age,
          "When to ask clients to reconnect, so that they find new replicas; 0 for never");
  static const std::map<std::string, Level> kLevels = {{"debug", Level::kDebug},
                                                       {"info", Level::kInfo},
                                                       {"warning", Level::kWarning},
                                                       {"error", Level::kError}};
  app.add_option_function<std::string>(
         "--log-level", [&flags](const std::string& name) { flags.log_level = kLevels.at(name); },
         "The least that is logged")
      ->type_name("LEVEL")
      ->check(CLI::IsMember(kLevels))
      ->default_str("info");
  app.add_flag("--exit-with-stdin", flags.exit_with_stdin,
               "Exit at once when standard input closes");
}

// In the reverse order that CLI11 wants. It takes `--flag=` for a flag whose value is the next
// argument, so the empty value is made an argument.
std::vector<std::string> Arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string argument = argv[i];
    if (absl::StartsWith(argument, "--") && argument.find('=') == argument.size() - 1) {
      argument.pop_back();
      arguments.emplace_back();
    }
    arguments.push_back(argument);
  }
  return arguments;
}

// CLI11's own way with variables passes over one that is empty or fails a check, without a word.
absl::Status ReadVariables(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option->count() > 0 || option == app.get_help_ptr() || option == app.get_version_ptr())
      continue;
    const std::string name = absl::AsciiStrToUpper(
        absl::StrReplaceAll("quantwire-" + option->get_lnames().front(), {{"-", "_"}}));
    const char* value = std::getenv(name.c_str());
    const bool heeds_empty = name == "QUANTWIRE_HTTP_LISTEN" || option->get_group() == kSecurity;
    if (value == nullptr || (*value == '\0' && !heeds_empty)) continue;
    try {
      option->add_result(value)->run_callback();
    } catch (const CLI::Error& error) {
      return absl::InvalidArgumentError(absl::StrCat(name, ": ", error.what()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Quantizes, dequantizes, requantizes and casts tensors over gRPC.",
               "quantwire-server");
  app.set_version_flag("--version", QUANTWIRE_VERSION);
  app.footer(kFooter);
  Define(app, flags);
  try {
    app.parse(Arguments(argc, argv));
  } catch (const CLI::Success& success) {
    app.exit(success);
    return std::nullopt;
  } catch (const CLI::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
  if (absl::Status status = ReadVariables(app); !status.ok()) return status;
  return flags;
}

}  // namespace quantwire::server
