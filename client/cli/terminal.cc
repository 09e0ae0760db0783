#include "client/cli/terminal.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace quantwire::cli {
namespace {

bool Continues(char byte) { return (byte & 0xc0) == 0x80; }

// The length of the character at `at`, or 0 if that is a control or not UTF-8.
size_t PrintableLength(const std::string& text, size_t at) {
  const auto first = static_cast<unsigned char>(text[at]);
  if (first < 0x80) return first >= 0x20 && first != 0x7f ? 1 : 0;
  if (first < 0xc2 || first > 0xf4) return 0;
  const size_t length = 2 + (first >= 0xe0) + (first >= 0xf0);
  uint32_t code = first & 0x7f >> length;
  for (size_t i = 1; i < length; ++i) {
    if (!Continues(text[at + i])) return 0;
    code = code << 6 | (text[at + i] & 0x3f);
  }
  // The second range breaks lines, and with the third it reverses the text that follows.
  const bool control =
      code < 0xa0 || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return control ? 0 : length;
}

std::string Printable(const std::string& text) {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = PrintableLength(text, at)) {
      shown.append(text, at, length);
      at += length;
    } else {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<unsigned char>(text[at++]));
    }
  }
  return shown;
}

size_t Characters(const std::string& text) {
  const std::string shown = Printable(text);
  return shown.size() - std::ranges::count_if(shown, Continues);
}

}  // namespace

void PrintLine(std::FILE* stream, const std::string& text) {
  std::fputs((Printable(text) + '\n').c_str(), stream);
  std::fflush(stream);
}

void PrintTable(const Table& rows) {
  // One long name must not push every other row off the screen.
  constexpr size_t kMaxWidth = 80;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::clamp(Characters(row[i]), widths[i], kMaxWidth);
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i];
      line.append(2 + widths[i] - std::min(widths[i], Characters(row[i])), ' ');
    }
    PrintLine(stdout, line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string ShowBytes(double bytes) {
  const char* unit = "B";
  for (const char* larger : {"kB", "MB", "GB", "TB"}) {
    if (bytes < 999.5) break;
    bytes /= 1000;
    unit = larger;
  }
  return absl::StrFormat("%.3g %s", bytes, unit);
}

}  // namespace quantwire::cli
