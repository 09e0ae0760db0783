#include "kernels/reference/self_check.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/reference/reference.h"
#include "quantwire/kernels/converter.h"

namespace quantwire::reference {
namespace {

// Rows of whole vectors and a tail, on every instruction set.
constexpr int64_t kRows = 3;
constexpr int64_t kColumns = 167;

// Ties of a scale of 0.1 to beyond both ends of int8, and the values that need care.
std::vector<float> Sample() {
  std::vector<float> values = {NAN, INFINITY, -INFINITY, 1e30f, -0.0f, 1e-40f, 0.49999997f};
  for (int i = -260; std::ssize(values) < kRows * kColumns; ++i) {
    values.push_back(0.1f * (static_cast<float>(i) + 0.5f));
  }
  return values;
}

absl::StatusOr<bool> Agrees(const kernels::Engine& engine, const kernels::Conversion& conversion,
                            kernels::Bytes input, const Outcome& expected) {
  absl::StatusOr<kernels::Converter> converter = kernels::Converter::Create(engine, conversion);
  if (!converter.ok()) return converter.status();
  std::vector<std::byte> bytes(expected.bytes.size());
  for (kernels::MutableBytes room = bytes;;) {
    const absl::StatusOr<kernels::Progress> step = converter->Step(input, room);
    if (!step.ok()) return step.status();
    if (step->consumed == 0 && step->produced == 0) break;
    input = input.subspan(step->consumed);
    room = room.subspan(step->produced);
  }
  const kernels::Parameters computed = converter->TakeParameters(kRows * kColumns);
  const absl::StatusOr<kernels::Report> report = converter->Finish();
  if (!report.ok()) return report.status();
  return bytes == expected.bytes && computed.scale == expected.computed.scale &&
         report->clipped_low == expected.report.clipped_low &&
         report->clipped_high == expected.report.clipped_high &&
         report->nan_count == expected.report.nan_count;
}

absl::Status Check(const kernels::Engine& engine, const kernels::Encoding& source,
                   const kernels::Encoding& target, kernels::Bytes input, Outcome& expected) {
  const kernels::Conversion conversion{.input = {.shape = {kRows, kColumns}, .source = source},
                                       .target = target};
  expected = Convert(conversion, input);
  const absl::StatusOr<bool> agrees = Agrees(engine, conversion, input, expected);
  if (agrees.ok() && *agrees) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      "the ", std::string(engine.isa()), " kernels fail their check from ", source.dtype, " to ",
      target.dtype, ": ",
      agrees.ok() ? "the result differs from the reference" : agrees.status().message()));
}

}  // namespace

absl::Status SelfCheck(const kernels::Engine& engine) {
  const kernels::Encoding floats{.dtype = "float32"};
  const kernels::Encoding targets[] = {
      {.dtype = "int8", .parameters = {.scale = {0.1f}, .zero_point = {3}}},
      {.dtype = "int8", .profile = "ncnn", .parameters = {.multiplier = {10}}},
      {.dtype = "uint8", .profile = "ra8", .parameters = {.scale = {1}, .zero_point = {7}}},
      {.dtype = "uint8", .granularity = {.axis = 0}},
      {.dtype = "int16", .granularity = {.axis = 1}},
      {.dtype = "int4", .granularity = {.axis = 1, .block_size = 32}},
      {.dtype = "float8_e4m3fn", .parameters = {.scale = {0.1f}}},
      {.dtype = "uint8", .profile = "faiss", .parameters = {.min = {-20}, .max = {20}}},
      {.dtype = "bit"},
      {.dtype = "float16"},
      {.dtype = "bfloat16"},
  };
  const std::vector<float> sample = Sample();
  for (kernels::Encoding target : targets) {
    Outcome there;
    Outcome back;
    absl::Status status = Check(engine, floats, target, std::as_bytes(std::span(sample)), there);
    if (!there.computed.scale.empty()) target.parameters = there.computed;
    status.Update(Check(engine, target, floats, there.bytes, back));
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace quantwire::reference
