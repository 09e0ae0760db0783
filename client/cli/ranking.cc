#include "client/cli/ranking.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/terminal.h"
#include "client/cli/warnings.h"
#include "client/files/json.h"
#include "common/status_macros.h"

namespace quantwire::cli {
namespace {

constexpr size_t kWorstShown = 3;

// By SQNR, lowest first.
std::vector<std::pair<double, std::string>> WorstOf(const Trial& trial) {
  std::vector<std::pair<double, std::string>> worst;
  for (const auto& [name, dtype, loss] : trial.tensors) {
    if (loss.noise != 0) worst.emplace_back(loss.Sqnr(), name);
  }
  std::ranges::sort(worst);
  worst.resize(std::min(worst.size(), kWorstShown));
  return worst;
}

// Whether no other is as small and more exact.
bool IsBest(const Trial& trial, const std::vector<Trial>& ranked) {
  return std::all_of(ranked.data(), &trial,
                     [&](const Trial& other) { return other.total.Sqnr() < trial.total.Sqnr(); });
}

void PrintTrials(const std::vector<Trial>& trials) {
  Table ranking = {{"", "encoding", "size", "bits", "SQNR", "clipped"}};
  Table worst;
  const size_t tensors = trials[0].tensors.size();
  for (const Trial& trial : trials) {
    const auto share = [&](int64_t part) {
      return static_cast<double>(part) / static_cast<double>(trial.total.count);
    };
    ranking.push_back(
        {IsBest(trial, trials) ? "*" : "", trial.label, ShowBytes(trial.total.bytes),
         absl::StrFormat("%.2f", 8 * share(trial.total.bytes)),
         absl::StrFormat("%.1f dB", trial.total.Sqnr()),
         trial.total.clipped ? absl::StrFormat("%.3g%%", 100 * share(*trial.total.clipped)) : "-",
         trial.unfit == 0 ? "" : absl::StrCat(trial.unfit, " of ", tensors, " do not fit it")});
    std::string label = trial.label;
    for (const auto& [sqnr, name] : WorstOf(trial)) {
      worst.push_back({" ", std::exchange(label, ""), absl::StrFormat("%.1f dB", sqnr), name});
    }
  }
  PrintTable(ranking);
  PrintLine(stdout, "* No other is as small and more exact.");
  if (tensors == 1 || worst.empty()) return;
  PrintLine(stdout, "");
  PrintLine(stdout, "The worst tensors:");
  PrintTable(worst);
}

files::Json AsJson(const Loss& loss) {
  return {{"bytes", loss.bytes},
          {"count", loss.count},
          {"sqnr", loss.Sqnr()},
          {"clipped", loss.clipped ? files::Json(*loss.clipped) : files::Json()}};
}

void PrintTrialsAsJson(const std::vector<Trial>& trials, const std::vector<std::string>& warnings) {
  files::Json encodings = files::Json::array();
  for (const Trial& trial : trials) {
    files::Json& entry = encodings.emplace_back(AsJson(trial.total));
    entry.update({{"flags", trial.label}, {"best", IsBest(trial, trials)}, {"unfit", trial.unfit}});
    files::Json& worst = entry["worst"] = files::Json::array();
    for (const auto& [sqnr, name] : WorstOf(trial))
      worst.push_back({{"name", name}, {"sqnr", sqnr}});
    for (const auto& [name, dtype, loss] : trial.tensors) {
      entry["tensors"].emplace_back(AsJson(loss)).update({{"name", name}, {"dtype", dtype}});
    }
  }
  PrintLine(stdout, files::Dump({{"encodings", encodings}, {"warnings", warnings}}));
}

}  // namespace

void Trial::Add(Outcome outcome) {
  const Loss& loss = outcome.loss;
  total.count += loss.count;
  total.bytes += loss.bytes;
  total.clipped =
      total.clipped && loss.clipped ? std::optional(*total.clipped + *loss.clipped) : std::nullopt;
  total.signal += loss.signal;
  total.noise += loss.noise;
  tensors.push_back(std::move(outcome));
}

void PrintRanking(const Flags& flags, std::vector<Trial> trials,
                  const std::vector<std::string>& warnings) {
  std::ranges::sort(trials, {}, [](const Trial& trial) {
    return std::tuple(trial.total.bytes, -trial.total.Sqnr(), trial.total.clipped, trial.label);
  });
  flags.json ? PrintTrialsAsJson(trials, warnings) : PrintTrials(trials);
  PrintWarnings(warnings);
}

absl::StatusOr<double> SignalOf(const Service& service, const TensorSource& source) {
  // Clamping every code to 0 loses the whole signal, and so measures it.
  const Target lost{.encoding = {.dtype = "int8", .scale = {1}, .clamp = Clamp{0, 0}}};
  ASSIGN_OR_RETURN(
      const Tensor result,
      service.client.Convert(source, lost, {.data = [](Bytes) { return absl::OkStatus(); }},
                             service.Bounded(ConvertOptions{.measure_error = true})));
  return NoiseOf(result.report);
}

double NoiseOf(const Report& report) {
  return report.error->mse * static_cast<double>(report.count - report.nan_count);
}

}  // namespace quantwire::cli
