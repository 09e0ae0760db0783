// Writes events to standard error, one JSON object a line. Silent until StartLogging is called.
//
//   Log(Level::kInfo, "listening", {{"addresses", addresses}});

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace quantwire::server {

enum class Level { kDebug, kInfo, kWarning, kError, kOff };

using LogValue = std::variant<std::string, int64_t, std::vector<std::string>>;

void StartLogging(Level lowest);

bool Logs(Level level);

// Never waits for standard error: a thread of its own writes, and the oldest lines are dropped when
// too many wait. Clients can cause debug and warning events, so at most 50 of those are kept a
// second. The next line that is written says how many were dropped.
void Log(Level level, const char* event,
         std::initializer_list<std::pair<const char*, LogValue>> fields = {});

int64_t DroppedLogLines();

// Gives the lines that wait half a second to be written. A signal handler may call it.
void FlushLog();

}  // namespace quantwire::server
