// Sends all 2^32 floats through each rounding rule and cast, on every instruction set, and the
// hardest quotients of every scale through division.
//
//   kernel_exhaustive [WORD...]    runs the checks whose names hold one of the words

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/describe.h"
#include "tests/kernels/feed.h"

namespace quantwire::kernels {
namespace {

// Consecutive bit patterns, of one sign and exponent, few enough to stay in the cache.
constexpr uint32_t kChunk = 1 << 16;

// What the reference makes of one float.
struct Verdict {
  uint64_t code;
  int64_t clipped_low;
  int64_t clipped_high;
  int64_t nan_count;

  bool operator==(const Verdict&) const = default;
};

// The reference's result for a chunk, from a few of its floats. Each rule is a chain of monotonic
// operations, so where two floats of one sign have the same code and counts, all between them do.
class Expectation {
 public:
  explicit Expectation(const Conversion& conversion)
      : single_(conversion), format_(reference::FindFormat(conversion.target.dtype)) {
    single_.input.shape = {1, 1};
    std::vector<float>& scale = single_.target.parameters.scale;
    scale.resize(std::min<size_t>(scale.size(), 1));
    outcome_.shape = {kChunk};
    outcome_.bytes.resize(ByteCount(format_, kChunk));
  }

  const reference::Outcome& Of(uint32_t first) {
    outcome_.report = {.count = kChunk};
    const uint32_t last = first + kChunk - 1;
    const Verdict of_last = Judge(last);
    Bisect(first, Judge(first), last, of_last);
    Fill(last, 1, of_last);
    return outcome_;
  }

 private:
  Verdict Judge(uint32_t bits) const {
    const reference::Outcome one = reference::Convert(single_, std::as_bytes(std::span(&bits, 1)));
    return {ReadCode(format_, one.bytes, 0), one.report.clipped_low, one.report.clipped_high,
            one.report.nan_count};
  }

  // Fills from `low` up to, but not including, `high`.
  void Bisect(uint32_t low, const Verdict& of_low, uint32_t high, const Verdict& of_high) {
    if (of_low == of_high || high - low == 1) return Fill(low, high - low, of_low);
    const uint32_t middle = std::midpoint(low, high);
    const Verdict of_middle = Judge(middle);
    Bisect(low, of_low, middle, of_middle);
    Bisect(middle, of_middle, high, of_high);
  }

  // Runs are filled in order, so each may spill over the start of the next.
  void Fill(uint32_t from, int64_t count, const Verdict& verdict) {
    outcome_.report.clipped_low += count * verdict.clipped_low;
    outcome_.report.clipped_high += count * verdict.clipped_high;
    outcome_.report.nan_count += count * verdict.nan_count;
    const int64_t index = from % kChunk;
    std::byte* at = outcome_.bytes.data() + index * format_.bits / 8;
    const auto code = static_cast<int>(verdict.code);
    if (format_.bits == 16) {
      std::fill_n(reinterpret_cast<uint16_t*>(at), count, code);
      return;
    }
    const int64_t earlier_bits = index * format_.bits % 8;
    auto earlier = static_cast<std::byte>((1 << earlier_bits) - 1);
    if (format_.family == reference::Family::kNf4) earlier <<= 4;
    const std::byte kept = *at & earlier;
    const int repeated = code * (0xFF / ((1 << format_.bits) - 1));
    std::memset(at, repeated, (earlier_bits + count * format_.bits + 7) / 8);
    *at = kept | (*at & ~earlier);
  }

  Conversion single_;
  const reference::Format& format_;
  reference::Outcome outcome_;
};

// One step over the whole input. `outcome.bytes` already has the result's length.
absl::Status Run(const Engine& engine, const Conversion& conversion, Bytes input,
                 reference::Outcome& outcome) {
  absl::StatusOr<Converter> converter = Converter::Create(engine, conversion);
  if (!converter.ok()) return converter.status();
  if (absl::Status status = converter->Step(input, outcome.bytes).status(); !status.ok()) {
    return status;
  }
  const absl::StatusOr<Report> report = converter->Finish();
  if (report.ok()) outcome.report = *report;
  return report.status();
}

// The loops treat the odd and even vectors of a batch differently, so floats go through once more,
// rotated by a vector.
std::vector<int64_t> Rotations(const Engine& engine, int bits) {
  if (engine.isa() == "scalar") return {0};
  const int64_t lanes = engine.isa() == "avx512" ? 16 : (engine.isa() == "avx2" ? 8 : 4);
  if (lanes * bits % 8 != 0) return {0};
  return {0, lanes};
}

bool Same(const reference::Outcome& a, const reference::Outcome& b) {
  return std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0 &&
         a.report.clipped_low == b.report.clipped_low &&
         a.report.clipped_high == b.report.clipped_high && a.report.nan_count == b.report.nan_count;
}

// How the result for a chunk differs from the expected one, or "". `floats` holds the chunk and
// then its start again.
std::string CheckChunk(const Engine& engine, const Conversion& conversion,
                       std::span<const uint32_t> floats, const reference::Outcome& expected,
                       reference::Outcome& outcome) {
  const int bits = reference::FindFormat(conversion.target.dtype).bits;
  std::vector<std::byte>& bytes = outcome.bytes;
  for (const int64_t rotation : Rotations(engine, bits)) {
    // Otherwise the last result, mostly the same, would stand in for bytes left unwritten.
    std::ranges::fill(bytes, ~expected.bytes[0]);
    const Bytes input = std::as_bytes(floats.subspan(rotation, kChunk));
    const absl::Status status = Run(engine, conversion, input, outcome);
    if (!status.ok()) return status.ToString();
    const std::vector wrapped(bytes.end() - rotation * bits / 8, bytes.end());
    std::shift_right(bytes.begin(), bytes.end(), std::ssize(wrapped));
    std::ranges::copy(wrapped, bytes.begin());
    if (!Same(expected, outcome)) {
      return Difference(conversion, std::as_bytes(floats), expected, outcome);
    }
  }
  return "";
}

bool CheckAllFloats(const Conversion& conversion) {
  const std::vector<Engine>& engines = Engines();
  std::atomic<bool> passed = true;
  tbb::parallel_for(0U, 1U << 8, [&](uint32_t top) {
    Expectation expectation(conversion);
    std::vector<uint32_t> floats(kChunk + 16);
    reference::Outcome outcome = expectation.Of(0);
    for (uint32_t chunk = 0; chunk < (1U << 24) / kChunk && passed; ++chunk) {
      const uint32_t first = (top << 24) + chunk * kChunk;
      std::iota(floats.begin(), floats.begin() + kChunk, first);
      std::iota(floats.begin() + kChunk, floats.end(), first);
      const reference::Outcome& expected = expectation.Of(first);
      for (const Engine& engine : engines) {
        const std::string difference = CheckChunk(engine, conversion, floats, expected, outcome);
        if (difference.empty() || !passed.exchange(false)) continue;
        std::cout << engine.isa() << absl::StrFormat(", from %#x: ", first) << difference << "\n";
      }
    }
  });
  return passed;
}

// How the kernels divide by a scale that many elements share.
float Quotient(float x, float s) {
  const float r = 1 / s;
  const float q = x * r;
  return std::fma(std::fma(-q, s, x), r, q);
}

// With significands X and S, the quotient is near the rounding boundary M / 2^k, for an odd M, when
// X * 2^k - M * S is a small number D. Here k is 24 where X >= S, and 25 otherwise. For S = T * 2^j
// with T odd, that needs D = E * 2^j and M = -E / T modulo 2^(k - j).
//
// Before its last rounding, Quotient is within 6 * 2^-48 of x / s, relatively. A boundary lies at
// |D| / (M * S) > |D| * 2^-49, so only |D| < 12 can round the wrong way.
int64_t CheckHardQuotients(uint64_t s, std::atomic<bool>& passed) {
  constexpr int64_t kFurthest = 32;
  const int j = std::countr_zero(s);
  const uint64_t t = s >> j;
  uint64_t inverse = t;
  for (int i = 0; i < 4; ++i) inverse *= 2 - t * inverse;

  int64_t checked = 0;
  for (const int k : {24, 25}) {
    const uint64_t modulus = uint64_t{1} << (k - j);
    for (int64_t e = -(kFurthest >> j); e <= kFurthest >> j; ++e) {
      if (e % 2 == 0) continue;
      for (uint64_t m = -e * inverse % modulus; m < 1U << 25; m += modulus) {
        const uint64_t x = (m * s + (e << j)) >> k;
        if (m < 1U << 24 || x < 1U << 23 || x >= 1U << 24) continue;
        const auto dividend = static_cast<float>(x);
        const auto divisor = static_cast<float>(s);
        ++checked;
        if (Quotient(dividend, divisor) != dividend / divisor) {
          passed = false;
          std::cout << absl::StrFormat("%d / %d is wrong\n", x, s);
        }
      }
    }
  }
  return checked;
}

bool CheckDivision() {
  std::atomic<bool> passed = true;
  std::atomic<int64_t> checked = 0;
  tbb::parallel_for(1U << 23, 1U << 24, 1U << 12, [&](uint32_t first) {
    int64_t here = 0;
    for (uint32_t s = first; s < first + (1U << 12); ++s) here += CheckHardQuotients(s, passed);
    checked += here;
  });
  std::cout << checked << " hard quotients\n";
  return passed && checked > 0;
}

std::vector<Conversion> Rules() {
  std::vector<Conversion> rules;
  const auto add = [&](Encoding target, bool cast = false) {
    rules.push_back({{{1, kChunk}, {.dtype = "float32"}}, std::move(target), cast});
  };
  const Parameters shifted{.scale = {0.1f}, .zero_point = {3}};
  for (const char* profile : {"onnx", "odp", "ra8", "pytorch", "pytorch-eager", "litert"}) {
    add({.dtype = "int8", .profile = profile, .parameters = shifted});
  }
  add({.dtype = "uint8", .profile = "xnnpack", .parameters = shifted});
  add({.dtype = "int8", .profile = "ncnn", .parameters = {.multiplier = {18.3f}}});
  add({.dtype = "int8", .profile = "pytorch-eager", .parameters = shifted});
  rules.back().target.granularity.axis = 0;
  add({.dtype = "uint16", .parameters = {.scale = {-0x1.FFFFFEp-3f}, .zero_point = {40000}}});
  for (const char* dtype : {"float16", "bfloat16", "float4_e2m1fn"}) add({.dtype = dtype}, true);
  for (const char* dtype : {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"}) {
    for (const bool saturate : {true, false}) add({.dtype = dtype, .saturate = saturate}, true);
  }
  add({.dtype = "float8_e4m3fn", .parameters = {.scale = {0.1f}}});
  add({.dtype = "float4_e2m1fn", .parameters = {.scale = {1.99f}}});
  const Parameters range{.min = {-0.3f}, .max = {0.7f}};
  add({.dtype = "uint8", .profile = "faiss", .parameters = range});
  add({.dtype = "int8", .profile = "sentence-transformers", .parameters = range});
  add({.dtype = "bit", .profile = "faiss"});
  add({.dtype = "nf4", .parameters = {.scale = std::vector(kChunk / 64, 1.0f)}});
  add({.dtype = "mxfp4", .parameters = {.scale = std::vector(kChunk / 32, 0.25f)}});
  for (const char* dtype : {"int8", "float8_e4m3fn"}) {
    for (const char* narrow : {"float16", "bfloat16"}) {
      add({.dtype = dtype,
           .profile = "compressed-tensors",
           .parameters = {.scale = {0.1f}},
           .scale_dtype = narrow});
    }
  }
  return rules;
}

}  // namespace
}  // namespace quantwire::kernels

int main(int argc, char** argv) {
  namespace kernels = quantwire::kernels;
  const std::vector<std::string> words(argv + 1, argv + argc);
  int ran = 0;
  int failed = 0;
  const auto check = [&](const std::string& name, const auto& run) {
    const auto in_name = [&](const std::string& word) { return name.find(word) != name.npos; };
    if (!words.empty() && std::ranges::none_of(words, in_name)) return;
    const bool passed = run();
    std::cout << (passed ? "ok      " : "FAILED  ") << name << "\n" << std::flush;
    ++ran;
    failed += !passed;
  };
  check("division", kernels::CheckDivision);
  for (const kernels::Conversion& rule : kernels::Rules()) {
    check(kernels::Describe(rule), [&] { return kernels::CheckAllFloats(rule); });
  }
  std::cout << ran - failed << " of " << ran << " checks passed\n";
  return ran > 0 && failed == 0 ? 0 : 1;
}
