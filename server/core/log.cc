#include "server/core/log.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace quantwire::server {
namespace {

constexpr const char* kLevelNames[] = {"debug", "info", "warning", "error"};
constexpr int kMaxLinesPerSecond = 50;

std::atomic<Level> lowest_level = Level::kOff;

struct {
  std::mutex mutex;
  int64_t second = 0;
  int lines = 0;
  int64_t dropped = 0;
} rate;

}  // namespace

void StartLogging(Level lowest) { lowest_level = lowest; }

bool Logs(Level level) { return level >= lowest_level.load(std::memory_order_relaxed); }

void Log(Level level, const char* event,
         std::initializer_list<std::pair<const char*, LogValue>> fields) {
  if (!Logs(level)) return;
  const absl::Time now = absl::Now();
  const std::lock_guard lock(rate.mutex);
  if (std::exchange(rate.second, absl::ToUnixSeconds(now)) != absl::ToUnixSeconds(now)) {
    rate.lines = 0;
  }
  if ((level == Level::kDebug || level == Level::kWarning) && ++rate.lines > kMaxLinesPerSecond) {
    ++rate.dropped;
    return;
  }

  nlohmann::ordered_json line = {
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone())},
      {"level", kLevelNames[static_cast<int>(level)]},
      {"event", event}};
  for (const auto& field : fields) {
    std::visit([&](const auto& value) { line[field.first] = value; }, field.second);
  }
  if (rate.dropped > 0) line["dropped_lines"] = std::exchange(rate.dropped, 0);
  const std::string text =
      line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + '\n';
  std::fputs(text.c_str(), stderr);
}

}  // namespace quantwire::server
