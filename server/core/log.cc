#include "server/core/log.h"

#include <poll.h>
#include <spdlog/async_logger.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "server/core/out_of_memory.h"

namespace quantwire::server {
namespace {

constexpr const char* kLevelNames[] = {"debug", "info", "warning", "error"};
constexpr int kMaxLinesPerSecond = 50;
constexpr size_t kMaxWaitingLines = 256;
constexpr int kFlushMilliseconds = 500;

bool WriteToStderr(std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t count = write(STDERR_FILENO, text.data(), text.size()); count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{STDERR_FILENO, POLLOUT, 0};
      poll(&room, 1, /*timeout=*/-1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// The lines that wait, and the thread that writes them. It is never destroyed, since that thread
// may be stuck for good.
class Writer : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  // `line` is a JSON object without its closing brace.
  void Enqueue(const std::string& line) {
    logger_->log(spdlog::level::info, spdlog::string_view_t(line));
    ++enqueued_;
  }

  bool WithinRate(absl::Time now) {
    const std::lock_guard lock(rate_mutex_);
    if (std::exchange(second_, absl::ToUnixSeconds(now)) != absl::ToUnixSeconds(now)) lines_ = 0;
    return ++lines_ <= kMaxLinesPerSecond;
  }

  void Drop() { ++dropped_; }
  int64_t dropped() const { return dropped_ + overrun(); }
  bool idle() const { return dequeued_ >= enqueued_; }

 private:
  int64_t overrun() const { return static_cast<int64_t>(queue_->overrun_counter()); }

  void sink_it_(const spdlog::details::log_msg& message) override {
    bool written = false;
    const int64_t unreported = dropped() - reported_;
    IfMemoryAllows([&] {
      std::string line(message.payload.begin(), message.payload.end());
      if (unreported > 0) absl::StrAppend(&line, ",\"dropped_lines\":", unreported);
      written = WriteToStderr(line + "}\n");
    });
    if (written) {
      reported_ += unreported;
    } else {
      Drop();
    }
    dequeued_ = ++taken_ + overrun();
  }

  void flush_() override {}

  std::mutex rate_mutex_;
  int64_t second_ = 0;
  int lines_ = 0;

  std::atomic<int64_t> enqueued_ = 0;
  std::atomic<int64_t> dequeued_ = 0;
  std::atomic<int64_t> dropped_ = 0;
  // The writing thread's own.
  int64_t taken_ = 0;
  int64_t reported_ = 0;

  const std::shared_ptr<spdlog::details::thread_pool> queue_ =
      std::make_shared<spdlog::details::thread_pool>(kMaxWaitingLines, /*threads=*/1);
  const std::shared_ptr<spdlog::async_logger> logger_ =
      std::make_shared<spdlog::async_logger>("", spdlog::sink_ptr(this, [](Writer*) {}), queue_,
                                             spdlog::async_overflow_policy::overrun_oldest);
};

std::atomic<Level> lowest_level = Level::kOff;
std::atomic<Writer*> writer = nullptr;

// nlohmann's objects and arrays allocate as they are destroyed, which ends the process if it fails.
// So it is given only strings.
std::string ToJson(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string ToJson(int64_t number) { return absl::StrCat(number); }

std::string ToJson(const std::vector<std::string>& texts) {
  const auto append = [](std::string* to, const std::string& text) { *to += ToJson(text); };
  return "[" + absl::StrJoin(texts, ",", append) + "]";
}

std::string Format(absl::Time now, Level level, const char* event,
                   std::initializer_list<std::pair<const char*, LogValue>> fields) {
  std::string line = absl::StrCat(
      R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone()),
      R"(","level":")", kLevelNames[static_cast<int>(level)], R"(","event":")", event, "\"");
  for (const auto& [name, value] : fields) {
    absl::StrAppend(&line, ",\"", name,
                    "\":", std::visit([](const auto& held) { return ToJson(held); }, value));
  }
  return line;
}

}  // namespace

void StartLogging(Level lowest) {
  if (writer == nullptr) writer = new Writer;
  lowest_level = lowest;
}

bool Logs(Level level) { return level >= lowest_level; }

void Log(Level level, const char* event,
         std::initializer_list<std::pair<const char*, LogValue>> fields) {
  if (!Logs(level)) return;
  Writer& to = *writer;
  const absl::Time now = absl::Now();
  const bool limited = level == Level::kDebug || level == Level::kWarning;
  if ((limited && !to.WithinRate(now)) ||
      !IfMemoryAllows([&] { to.Enqueue(Format(now, level, event, fields)); })) {
    to.Drop();
  }
}

int64_t DroppedLogLines() { return writer == nullptr ? 0 : writer.load()->dropped(); }

void FlushLog() {
  for (int i = 0; i < kFlushMilliseconds && writer != nullptr && !writer.load()->idle(); ++i) {
    poll(nullptr, 0, /*timeout=*/1);
  }
}

}  // namespace quantwire::server
