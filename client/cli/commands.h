// What the command line says, and the commands that act on it.

#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/service.h"
#include "client/models/gguf_options.h"
#include "quantwire/encoding.h"

namespace quantwire::cli {

// Each command has flags for only some of these.
struct Flags {
  std::vector<std::string> inputs;
  std::string output;
  // For compare: what was made from the input.
  std::string result;
  std::string from;
  // Of a raw input.
  std::optional<Shape> shape;
  std::vector<std::string> include;
  std::vector<std::string> skip;

  // Only compare takes several.
  std::vector<std::string> to;
  // These two describe the codes, which are the input for dequantize and the output otherwise. The
  // fields that are set replace those of the file.
  std::string encoding_file;
  Encoding encoding;
  Shape begin;
  Shape size;
  Normalization normalization;
  std::string scheme;
  std::string imatrix;
  models::GgufOptions gguf;

  std::string method = "minmax";
  std::optional<double> percentile;
  std::string statistics_file;
  std::optional<double> threshold;

  bool force = false;
  bool dry_run = false;
  bool json = false;
  ServiceFlags service;
  std::stop_token stop;
};

enum class Operation { kQuantize, kDequantize, kRequantize, kCast };

absl::Status RunConvert(Operation operation, const Flags& flags);
absl::Status RunCheckpoint(const Flags& flags);
// Dequantizes or casts a model's folder.
absl::Status RunConvertModel(Operation operation, const Flags& flags);
// Whether --scheme is meant for a GGUF file, and so for RunGguf.
bool AsksForGguf(const Flags& flags);
absl::Status RunGguf(const Flags& flags);
absl::Status RunCalibrate(const Flags& flags);
absl::Status RunInspect(const Flags& flags);
absl::Status RunCompare(const Flags& flags);
absl::Status RunCompareSchemes(const Flags& flags);
absl::Status RunCompareResult(const Flags& flags);
// OUT_OF_RANGE, after printing its result, if the distance is past the threshold.
absl::Status RunDrift(const Flags& flags);
absl::Status RunHealth(const Flags& flags);

}  // namespace quantwire::cli
