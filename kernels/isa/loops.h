// The loops of one instruction set, as the rest of the library sees them.
//
// This header is also compiled with each instruction set's flags. That code may call no inline
// function from outside its own namespace: the linker keeps one copy, and it might be AVX-512's.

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

// The values that a search takes at once: a block of 256 for each lane of the widest vector.
inline constexpr int64_t kSearchRun = 4096;

// The fewest elements, other than one, that a run's varying parameters may each stand for.
inline constexpr int64_t kMinGranule = 16;

// A run's parameters: one of each, or varying. Those that it lacks are null.
struct RunParameters {
  // What the rule divides or multiplies by: the scale, or the multiplier.
  const float* factor;
  const int32_t* zero_point;
  const float* offset;
  const float* min;
  const float* max;
  bool varying;
  // Element i has those at i >> shift. Only a factor and a zero point come with a shift above 0.
  int shift;
  // Clears an element's index where the zero points do not vary: there is one vector of them.
  int64_t zero_point_mask;
};

// What a search weighs its errors by.
struct Importance {
  const float* weights;   // one for each element of the run
  const float* row_sums;  // one for each block, of its row; for a format that asks for them
  int64_t row_length;
};

// What a target does with values that it cannot hold.
struct Bounds {
  int32_t low;
  int32_t high;
  bool nan_to_lowest;  // otherwise to the zero point
  bool saturate;
  int32_t middle;  // the code that the signed type of the same width calls 0
};

// Memory that a loop fetches while it computes: `step` bytes for every 16 elements.
struct Prefetch {
  const void* next;
  int64_t step;
};

// Consecutive elements on their way between codes and float32. Nothing need be aligned, unless
// `stream` is set: then `out` lies on a cache line, and is written around the cache.
//
// Fill one in place and pass it by reference. A copy reads the fresh fields in wider pieces than
// they were written, and so waits for every earlier write, the streamed ones too.
struct Run {
  const void* in;
  void* out;
  int64_t count;
  RunParameters parameters;
  Bounds bounds;
  Prefetch prefetch;
  bool stream;
  const Importance* importance;  // for a weighted encoder
};

struct Tally {
  int64_t low;
  int64_t high;
  int64_t nan;
  // Finite values that a block's header cannot hold. A castable format's encoder counts every
  // infinity that it writes, and its caller takes off those that were there before.
  int64_t overflow;
};

// How codes narrower than a byte share one.
struct Packing {
  int bits;  // 0 for a type of whole bytes
  bool sign_extend;
  bool high_first;
};

// Sixteen values, and the same again as the first byte of each, the second, and so on.
struct Table16 {
  float values[16];
  uint8_t bytes[4][16];
};

// A conversion between one-byte types, in tables that one shuffle can read.
//
// It is monotonic, so an input was clipped exactly when, read as int8 after an xor with `flip`, it
// lies outside [first, last]. It is a rounded line, so any other input, with the nibbles h and l,
// gives by_high[h] + by_low[l], plus bit h % 8 of carries[h / 8][l].
struct ByteTable {
  uint8_t by_high[16];
  uint8_t by_low[16];
  uint8_t carries[2][16];
  uint8_t flip;
  int8_t first;
  int8_t last;
  uint8_t before_first;
  uint8_t after_last;
};

// Rows of floats that lie one after another.
struct Matrix {
  const void* in;
  int64_t rows;
  int64_t columns;
  Prefetch prefetch;
};

// The sum of a vector's squares, in the order that every instruction set keeps: value i is added to
// partial sum i % 16, and then the upper half of those to the lower, until one is left.
struct SquareSums {
  static constexpr int64_t kCount = 16;
  double partial[kCount];
};

using Loop = void (*)(const Run& run, Tally& tally);

// The loops that measure one type of float.
struct RangeLoops {
  // Widen min[i] and max[i] to the finite values of row i, or of column i. They return true only if
  // all values were finite.
  bool (*of_rows)(const Matrix& matrix, float* min, float* max);
  bool (*of_columns)(const Matrix& matrix, float* min, float* max);
  // As `of_rows`, where only the larger of -min[i] and max[i] will matter.
  bool (*magnitudes_of_rows)(const Matrix& matrix, float* min, float* max);
  // Tallies NaN, and infinities as low and high.
  Loop count_non_finite;
};

struct Format;

struct Loops {
  const Format* formats;
  int64_t format_count;

  // Adds `sign` times the offset to each float32.
  void (*shift)(const Run& run, float sign);
  // Tallies inputs before the table's `first` as low, and after its `last` as high.
  void (*look_up)(const Run& run, const ByteTable& table, Tally& tally);
  void (*pack)(const Run& run, Packing packing);
  void (*unpack)(const Run& run, Packing packing);

  // Writes `count` 32-bit values: the first of `values` `block - phase` times, and each next one
  // `block` times.
  void (*spread)(const void* values, int64_t block, int64_t phase, int64_t count, void* out);
  const RangeLoops* ranges;  // of float32

  // (x - mean) / std of float32 values, with one mean and std or, if `varying`, one for each.
  void (*standardize)(const void* in, int64_t count, const float* mean, const float* std,
                      bool varying, float* out);
  void (*add_squares)(const void* in, int64_t count, SquareSums& sums);
  // Brings values of the vector that has these sums to unit length.
  void (*divide_by_length)(const void* in, int64_t count, const SquareSums& sums, float* out);

  // Orders streamed writes before any later ones.
  void (*fence)();
};

extern const Loops kScalarLoops;
extern const Loops kAvx2Loops;
extern const Loops kAvx512Loops;
extern const Loops kNeonLoops;

}  // namespace quantwire::kernels
