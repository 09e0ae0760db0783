// Text for the terminal, which may quote file names, file contents and a server's words.

#pragma once

#include <cstdio>
#include <string>

namespace quantwire::cli {

// Writes `text` and a newline, with control characters as \xNN so that they stay text.
void PrintLine(std::FILE* stream, const std::string& text);

}  // namespace quantwire::cli
