// Converting, observing and calibrating on the caller's own buffers. _engine.pyi has the types that
// Python sees.

#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>

#include "client/python/engine/guest.h"
#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/limits.h"

namespace quantwire::python {

// Groups that span more take two passes. A tensor that comes in pieces is held back for so long.
// One that lies whole in memory is not, but a single step reads all of a group.
inline constexpr kernels::Limits kPieceLimits{.max_parameters = int64_t{1} << 48};
inline constexpr kernels::Limits kWholeLimits{.max_parameters = kPieceLimits.max_parameters,
                                              .max_group_span = int64_t{256} << 20};

// A validated conversion, for any number of tensors and threads. `engine` must outlive it.
class Plan {
 public:
  Plan(const Engine& engine, nb::handle source, const nb::dict& target, bool unscaled,
       bool measure_error, nb::handle importance, bool in_pieces);

  // The result's shape, its encoding, the shape of its groups, and its length in bytes.
  nb::tuple Describe() const;

  // Whether a run is over within microseconds, and so keeps the GIL.
  bool is_tiny() const { return tiny_; }

  // Says how results are made, before any run: `form` is their ResultForm, and `allocate()` gives a
  // new array for their codes.
  void SetForm(nb::handle form, nb::handle allocate);

  // Converts a tensor into `out` or, if that is None, a new array. Returns the QuantizedTensor.
  nb::object Run(nb::handle input, nb::handle out, nb::handle deadline);

  // The same for an array or a QuantizedTensor, with no deadline. Returns None instead unless that
  // is contiguous and the engine open. For a small tensor, any more Python would show.
  nb::object RunAtOnce(nb::handle x, nb::handle out);

 private:
  kernels::Converter Create() const;
  // `feed` calls its argument with each piece of the input.
  template <class Feed>
  nb::object Convert(const Feed& feed, nb::handle out, nb::handle deadline);

  const Engine* engine_;
  kernels::Conversion conversion_;
  kernels::Limits limits_;
  // Ready for a tensor. The GIL guards it, and a run takes it away.
  std::optional<kernels::Converter> idle_;
  kernels::Result result_;
  bool tiny_;
  nb::object form_, allocate_, tensor_class_;
  // The form's, which are read once.
  nb::object shape_, encoding_;
};

// Calls add(min, max, bins, bin_counts) with the statistics, in parts. Returns the shape of the
// groups, and the counts of all elements, of NaN and of infinities.
nb::tuple Observe(const Engine& engine, nb::handle source, const nb::dict& groups, bool range_only,
                  nb::handle input, nb::handle add, nb::handle deadline);

// Returns the encoding's fields, and its parameters. `statistics` is as Observe gives them.
nb::tuple Calibrate(const Engine& engine, const nb::tuple& statistics, const nb::dict& target,
                    const std::string& method, std::optional<double> percentile, bool allow_empty,
                    const nb::dict& source, nb::handle deadline);

}  // namespace quantwire::python
