// The loops of one instruction set, as the rest of the library sees them.
//
// This header is also compiled with each instruction set's flags. It must therefore hold only plain
// data: the linker keeps one copy of an inline function, and it might be the AVX-512 one.

#pragma once

#include <cstdint>

namespace quantwire::kernels {

// A run's length is a multiple of the first, so that no loop has a tail, and at most the second, so
// that 32 bits can count it.
inline constexpr int64_t kRunMultiple = 256;
inline constexpr int64_t kMaxRun = int64_t{1} << 15;

// The bytes that loops fetch ahead: enough to hide the memory's latency, and to stay in the cache.
inline constexpr int64_t kPrefetchDistance = 4096;

// How far `Loops::spread` may write past its count, in values.
inline constexpr int64_t kSpreadSlack = 16;

// How a code is held in whole bytes. Narrower codes are unpacked to one a byte for their loop.
enum class Format : uint8_t {
  kFloat64,
  kFloat32,
  kFloat16,
  kBfloat16,
  kInt32,
  kInt16,
  kUint16,
  kInt8,
  kUint8,
  kE4m3fn,
  kE4m3fnuz,
  kE5m2,
  kE5m2fnuz,
  kE2m1,     // ONNX's, which drops the sign of zero
  kE2m1Ocp,  // the OCP's, which keeps it
  kNf4,
  kQ80,
  kQ40,
  kQ41,
  kQ50,
  kQ51,
  kBit,
};

// How a value becomes a code: by a scale s, a multiplier m, or a range of width w = max - min.
enum class Rounding : uint8_t {
  kDivideEven,       // RNE(x / s) + z
  kDivideAway,       // RHA(x / s) + z
  kDivideAddHalf,    // trunc(x / s ± 0.5) + z
  kMultiplyEven,     // RNE(x * m) + z
  kMultiplyAway,     // RHA(x * m) + z
  kMultiplyAddEven,  // RNE(x * m + z)
  kFusedEven,        // RNE(fma(x, m, z))
  kDivideFloat16,    // RNE(float16(x / s)) + z
  kDivideBfloat16,   // RNE(bfloat16(x / s)) + z
  kRangeShare,       // floor((x - min) / w * 255)
  kRangeSteps,       // floor((x - min) / (w / 255))
};

// How an integer code becomes a value.
enum class Decoding : uint8_t {
  kPlain,       // (q - z) * s
  kFused,       // fma(q, s, -z * s)
  kRangeShare,  // min + (q + 0.5) / 255 * w
  kRangeSteps,  // min + (q + 0.5) * (w / 255)
};

// How an integer code becomes another without passing through its value.
enum class Rescaling : uint8_t { kNone, kDoubleRatio, kFixedPoint31, kFixedPoint8 };

// A run's parameters: one of each, or one for every element. A range has its minimum in `offset`
// and its maximum in `scale`.
struct RunParameters {
  const float* scale;
  const int32_t* zero_point;
  const float* offset;  // null if there is none
  bool varying;
  // Clears an element's index where the zero points do not vary: there is one vector of them.
  int64_t zero_point_mask;
};

// What a target does with values that it cannot hold.
struct Bounds {
  int32_t low;
  int32_t high;
  bool nan_to_lowest;  // otherwise to the zero point
  bool saturate;
};

// Memory that a loop fetches while it computes: `step` bytes for every 16 elements.
struct Prefetch {
  const void* next;
  int64_t step;
};

// Consecutive elements on their way between codes and float32. Nothing need be aligned, unless
// `stream` is set: then `out` lies on a cache line, and is written around the cache.
struct Run {
  const void* in;
  void* out;
  int64_t count;
  RunParameters parameters;
  Bounds bounds;
  Prefetch prefetch;
  bool stream;
};

struct Tally {
  int64_t low;
  int64_t high;
  int64_t nan;
};

// How codes narrower than a byte share one.
struct Packing {
  int bits;  // 0 for a type of whole bytes
  bool sign_extend;
  bool high_first;
};

// A conversion between one-byte types, by the input's byte. Since it is monotonic, an input was
// clipped exactly when, read as int8 after an xor with `flip`, it lies outside [first, last].
struct ByteTable {
  uint8_t codes[256];
  uint8_t flip;
  int8_t first;
  int8_t last;
};

using Loop = void (*)(const Run& run, Tally& tally);

struct Loops {
  // Codes to float32.
  Loop (*decoder)(Format format, Decoding decoding);
  // float32 to codes.
  Loop (*encoder)(Format format, Rounding rounding);
  // Adds `sign` times the offset to each float32.
  void (*shift)(const Run& run, float sign);
  // Turns codes with the source's parameters into codes with the run's, clamped, as float32. The
  // count may be any.
  void (*rescale)(Rescaling rule, Format format, const RunParameters& source, const Run& run,
                  Tally& tally);
  // Tallies inputs before the table's `first` as low, and after its `last` as high.
  void (*look_up)(const Run& run, const ByteTable& table, Tally& tally);
  void (*pack)(const Run& run, Packing packing);
  void (*unpack)(const Run& run, Packing packing);

  // Writes `count` 32-bit values: the first of `values` `block - phase` times, and each next one
  // `block` times.
  void (*spread)(const void* values, int64_t block, int64_t phase, int64_t count, void* out);
  // Widens min[i] and max[i] to the finite float32 values of row i, or of column i, of a matrix.
  void (*range_of_rows)(const void* in, int64_t rows, int64_t columns, float* min, float* max);
  void (*range_of_columns)(const void* in, int64_t rows, int64_t columns, float* min, float* max);
  // Tallies NaN, and infinities as low and high.
  Loop count_non_finite;

  // Orders streamed writes before any later ones.
  void (*fence)();
};

extern const Loops kScalarLoops;
extern const Loops kAvx2Loops;
extern const Loops kAvx512Loops;
extern const Loops kNeonLoops;

}  // namespace quantwire::kernels
