#include "client/python/engine/jobs.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "client/python/engine/values.h"
#include "kernels/convert/internals.h"
#include "quantwire/kernels/observer.h"

namespace quantwire::python {
namespace {

// The cheapest work on this many bytes is over sooner than a thread can be woken.
constexpr int64_t kTinyBytes = 128 << 10;

// Beyond this, planning again costs nothing that shows, and a converter may hold much memory.
constexpr size_t kMaxRestartedBytes = 4 << 20;

// How many groups or bins to take from the kernels at once.
constexpr int64_t kTakenAtOnce = 1 << 20;

// Adds the parameters that are waiting to `computed`. Returns whether there were any.
bool TakeParameters(kernels::Converter& converter, kernels::Parameters& computed) {
  for (bool any = false;; any = true) {
    kernels::Parameters more = converter.TakeParameters(kTakenAtOnce);
    if (more == kernels::Parameters{}) return any;
    ForEachParameter(
        [&](const char* /*name*/, auto member) { Append(more.*member, computed.*member); });
  }
}

}  // namespace

Plan::Plan(const Engine& engine, nb::handle source, const nb::dict& target, bool unscaled,
           bool measure_error, nb::handle importance, bool in_pieces)
    : engine_(&engine),
      conversion_{
          .input = ReadInput(source),
          .target = ReadEncoding(target),
          .cast = unscaled,
          .measure_error = measure_error,
          .importance = importance.is_none() ? std::vector<float>() : ReadArray<float>(importance)},
      limits_(in_pieces ? kPieceLimits : kWholeLimits),
      idle_(Create()),
      result_(idle_->result()),
      tiny_(std::max(idle_->input_left(), result_.byte_count) <=
            kTinyBytes / kernels::ConverterInternals::Cost(*idle_)) {}

kernels::Converter Plan::Create() const {
  return ValueOf(kernels::Converter::Create(engine_->get(), conversion_, limits_));
}

nb::tuple Plan::Describe() const {
  return nb::make_tuple(result_.shape, WriteFields(result_.encoding), result_.parameter_shape,
                        result_.byte_count);
}

void Plan::SetForm(nb::handle form, nb::handle allocate) {
  form_ = nb::borrow(form);
  allocate_ = nb::borrow(allocate);
  tensor_class_ = nb::module_::import_("quantwire._tensor").attr("QuantizedTensor");
  shape_ = form.attr("shape");
  encoding_ = form.attr("encoding");
}

template <class Feed>
nb::object Plan::Convert(const Feed& feed, nb::handle out, nb::handle deadline) {
  static const nb::handle array = PyUnicode_InternFromString("array");
  const nb::object codes = out.is_none() ? allocate_() : form_.attr(array)(out);
  const Buffer output(codes, PyBUF_WRITABLE);
  kernels::Converter converter = idle_ ? *std::exchange(idle_, std::nullopt) : Create();
  const size_t input_size = converter.input_left();
  kernels::MutableBytes room = output.bytes();
  kernels::Parameters computed;
  bool has_computed = false;
  feed([&](kernels::Bytes piece) {
    engine_->Run(deadline, tiny_, [&] {
      const kernels::Progress step = ValueOf(converter.Step(piece, room));
      piece = piece.subspan(step.consumed);
      room = room.subspan(step.produced);
      has_computed |= TakeParameters(converter, computed);
      return (step.consumed != 0 || step.produced != 0) && !(piece.empty() && room.empty());
    });
  });
  const kernels::Report report = ValueOf(converter.Finish());
  if (input_size <= kMaxRestartedBytes) {
    kernels::ConverterInternals::Restart(converter);
    idle_ = std::move(converter);
  }
  const nb::object encoding =
      has_computed ? form_.attr("encoding_with")(WriteParameters(computed)) : encoding_;
  return WriteTensor(tensor_class_, codes, shape_, encoding, report);
}

nb::object Plan::Run(nb::handle input, nb::handle out, nb::handle deadline) {
  return Convert([&](const auto& use) { ForEachPiece(input, use); }, out, deadline);
}

nb::object Plan::RunAtOnce(nb::handle x, nb::handle out) {
  if (engine_->is_closed()) return nb::none();
  const nb::object array =
      PyObject_CheckBuffer(x.ptr()) != 0 ? nb::borrow(x) : nb::getattr(x, "data");
  const Buffer input(array, PyBUF_STRIDES);
  if (!input.is_contiguous()) return nb::none();
  return Convert([&](const auto& use) { use(input.bytes()); }, out, nb::none());
}

nb::tuple Observe(const Engine& engine, nb::handle source, const nb::dict& groups, bool range_only,
                  nb::handle input, nb::handle add, nb::handle deadline) {
  kernels::Observer observer = ValueOf(kernels::Observer::Create(
      engine.get(), {ReadInput(source), ReadEncoding(groups).granularity, range_only},
      kWholeLimits));
  const bool tiny = observer.input_left() <= kTinyBytes;
  ForEachPiece(input, [&](kernels::Bytes piece) {
    for (bool more = true; more;) {
      kernels::Statistics found;
      // Bins may come again and again, so they are handed over before they pile up.
      engine.Run(deadline, tiny, [&] {
        kernels::Statistics part = observer.TakeStatistics(kTakenAtOnce);
        more = !part.empty() || !piece.empty();
        if (part.empty() && more) piece = piece.subspan(ValueOf(observer.Step(piece)));
        Append(part.min, found.min);
        Append(part.max, found.max);
        Append(part.bins, found.bins);
        Append(part.bin_counts, found.bin_counts);
        return more && std::ssize(found.bins) < kTakenAtOnce;
      });
      add(WriteArray(found.min), WriteArray(found.max), WriteArray(found.bins),
          WriteArray(found.bin_counts));
    }
  });
  const kernels::ObserveReport report = ValueOf(observer.Finish());
  return nb::make_tuple(report.parameter_shape, report.count, report.nan_count,
                        report.infinite_count);
}

nb::tuple Calibrate(const Engine& engine, const nb::tuple& statistics, const nb::dict& target,
                    const std::string& method, std::optional<double> percentile, bool allow_empty,
                    const nb::dict& source, nb::handle deadline) {
  const kernels::Calibration calibration{
      .statistics = {ReadArray<float>(statistics[0]), ReadArray<float>(statistics[1]),
                     ReadArray<int64_t>(statistics[2]), ReadArray<int64_t>(statistics[3])},
      .target = ReadEncoding(target),
      .method = method,
      .allow_empty = allow_empty,
      .percentile = percentile,
      .source = ReadEncoding(source)};
  kernels::Encoding encoding;
  engine.Run(deadline, /*tiny=*/false, [&] {
    encoding = ValueOf(kernels::Calibrate(calibration));
    return false;
  });
  return nb::make_tuple(WriteFields(encoding), WriteParameters(encoding.parameters));
}

}  // namespace quantwire::python
