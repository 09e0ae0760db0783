#include "client/cpp/src/kernel_types.h"

#include "client/cpp/src/encodings.h"

namespace quantwire::internal {

kernels::Encoding ToKernels(Encoding from) {
  kernels::Encoding to{.dtype = std::move(from.dtype),
                       .profile = std::move(from.profile),
                       .granularity = {from.axis, from.block_size, std::move(from.block_shape)},
                       .symmetric = from.symmetric,
                       .saturate = from.saturate,
                       .scale_dtype = std::move(from.scale_dtype)};
  if (from.clamp) to.clamp = kernels::Clamp{from.clamp->low, from.clamp->high};
  ForEachArray(kMoveArray, to.parameters, from);
  return to;
}

Encoding FromKernels(kernels::Encoding from) {
  Encoding to{.dtype = std::move(from.dtype),
              .profile = std::move(from.profile),
              .axis = from.granularity.axis,
              .block_size = from.granularity.block_size,
              .block_shape = std::move(from.granularity.block_shape),
              .symmetric = from.symmetric,
              .saturate = from.saturate,
              .scale_dtype = std::move(from.scale_dtype)};
  if (from.clamp) to.clamp = Clamp{from.clamp->low, from.clamp->high};
  ForEachArray(kMoveArray, to, from.parameters);
  return to;
}

ResultHeader FromKernels(const kernels::Result& from) {
  return {from.shape, FromKernels(from.encoding), from.parameter_shape, from.byte_count};
}

Report FromKernels(kernels::Report from) {
  Report to{.count = from.count,
            .clipped_low = from.clipped_low,
            .clipped_high = from.clipped_high,
            .nan_count = from.nan_count,
            .lane = Lane::kEmbedded,
            .overflow_count = from.overflow_count,
            .warnings = std::move(from.warnings)};
  if (from.error) to.error = ErrorReport{from.error->max_error, from.error->mse, from.error->sqnr};
  return to;
}

}  // namespace quantwire::internal
