// Measures how far a result lies from its input, by decoding both.

#pragma once

#include <cstdint>

#include "kernels/convert/transcoder.h"
#include "quantwire/kernels/converter.h"

namespace quantwire::kernels {

class ErrorMeter {
 public:
  // Adds the elements [first, end), which the job has converted.
  void Add(const Job& job, int64_t first, int64_t end);
  void Merge(const ErrorMeter& other);

  ErrorReport report() const;

 private:
  int64_t count_ = 0;
  double largest_ = 0;
  double signal_ = 0;
  double noise_ = 0;
};

}  // namespace quantwire::kernels
