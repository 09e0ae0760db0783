// `quantwire quantize`, `dequantize`, `requantize` and `cast`.

#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "client/cli/service.h"
#include "quantwire/encoding.h"

namespace quantwire::cli {

enum class Operation { kQuantize, kDequantize, kRequantize, kCast };

struct ConvertFlags {
  std::string input;
  std::string output;
  std::string from;
  std::string to;
  // These two describe the codes, which are the input for dequantize and the output otherwise. The
  // fields that are set replace those of the file.
  std::string encoding_file;
  Encoding encoding;
  Shape begin;
  Shape size;
  bool force = false;
};

absl::Status RunConvert(Operation operation, const ConvertFlags& flags, const ServiceFlags& service,
                        const std::stop_token& stop);

}  // namespace quantwire::cli
