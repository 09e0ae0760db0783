#include "client/cli/terminal.h"

#include "absl/strings/str_cat.h"

namespace quantwire::cli {

void PrintLine(std::FILE* stream, const std::string& text) {
  const auto at = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  std::string line;
  // The bytes of the present UTF-8 character that are still to come.
  int following = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const unsigned char byte = at(i);
    const bool continues = byte >= 0x80 && byte < 0xc0;
    // U+0080 to U+009F are controls too, in UTF-8 or as lone bytes.
    const bool starts_control = byte == 0xc2 && at(i + 1) < 0xa0;
    if (byte < 0x20 || byte == 0x7f || starts_control || (continues && following == 0)) {
      absl::StrAppend(&line, "\\x", absl::Hex(byte, absl::kZeroPad2));
      following = 0;
    } else {
      line += text[i];
      following = continues ? following - 1 : (byte >= 0xc2) + (byte >= 0xe0) + (byte >= 0xf0);
    }
  }
  line += '\n';
  std::fputs(line.c_str(), stream);
  std::fflush(stream);
}

}  // namespace quantwire::cli
