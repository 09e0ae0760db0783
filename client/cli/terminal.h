// Text for the terminal, which may quote file names, file contents and a server's words.

#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace quantwire::cli {

// Writes `text` and a newline, with control characters as \xNN so that they stay text.
void PrintLine(std::FILE* stream, const std::string& text);

// Likewise for rows of cells, in columns, to standard output.
using Table = std::vector<std::vector<std::string>>;
void PrintTable(const Table& rows);

// "1.25 GB".
std::string ShowBytes(double bytes);

}  // namespace quantwire::cli
