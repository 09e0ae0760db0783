// The service's operations, each with its retries.

#pragma once

#include "client/cpp/src/connection.h"
#include "client/cpp/src/job.h"

namespace quantwire::internal {

// Refers to its arguments.
struct Conversion {
  const Input& input;
  const Encoding& target;
  const ParameterStreams<Source>* target_streams;
  bool cast;
  const TensorSink& sink;
  const ConvertOptions& options;
};

absl::StatusOr<Tensor> Convert(Connection& connection, const Conversion& conversion);

// Fills in `statistics`, whose groups say what to observe.
absl::StatusOr<Statistics> Observe(Connection& connection, const Input& input,
                                   Statistics statistics, Call& call);

// With a `source`, it gives what a conversion from that would compute, also of no finite value.
absl::StatusOr<Encoding> Calibrate(Connection& connection, const Statistics& statistics,
                                   const Encoding& target, const CalibrateOptions& options,
                                   const v1::Encoding* source, Call& call);

}  // namespace quantwire::internal
