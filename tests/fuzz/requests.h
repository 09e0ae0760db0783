// Makes up the requests of one call. Most are close to valid, since bytes at random seldom get past
// a header.

#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "quantwire/kernels/catalog.h"
#include "quantwire/v1/quantizer.pb.h"
#include "tests/fuzz/dice.h"

namespace quantwire::fuzz {

class Requests {
 public:
  // `token` names a region of twice kMaxBytes.
  static constexpr int kMaxBytes = 1 << 14;
  Requests(Dice& dice, const std::string& token) : dice_(dice), token_(token) {}

  std::string ToConvert() {
    v1::ConvertRequest request;
    if (StartsTensor()) {
      v1::ConvertHeader& header = *request.mutable_header();
      Describe(header);
      Describe(*header.mutable_target(), dice_.OneIn(2));
      header.set_cast(dice_.OneIn(4));
      header.set_measure_error(dice_.OneIn(4));
    }
    if (dice_.OneIn(8)) AddArrays(*request.mutable_target_parameters(), dice_.Below(9));
    if (dice_.OneIn(4)) {
      Name(*request.mutable_shared_output(), kMaxBytes + dice_.Below(64),
           dice_.Below(kMaxBytes - 64));
    }
    return WithData(request);
  }

  std::string ToObserve() {
    v1::ObserveRequest request;
    if (StartsTensor()) {
      Describe(*request.mutable_header());
      ChooseGroups(*request.mutable_header());
      request.mutable_header()->set_range_only(dice_.OneIn(2));
    }
    return WithData(request);
  }

  std::string ToCalibrate() {
    constexpr const char* kMethods[] = {"", "minmax", "percentile", "mse"};
    v1::CalibrateRequest request;
    v1::Statistics& statistics = *request.mutable_statistics();
    for (int64_t group = 0, groups = dice_.Below(4); group < groups; ++group) {
      statistics.add_min(-dice_.Float());
      statistics.add_max(dice_.Float());
      for (int64_t bin = dice_.Below(1 << 16); bin < 1 << 16 && !dice_.OneIn(4);
           bin += 1 + dice_.Below(1 << 16)) {
        statistics.add_bins(dice_.OneIn(32) ? dice_.Integer(9) : (group << 16) + bin);
        statistics.add_bin_counts(dice_.Integer(256));
        if (dice_.spent()) break;
      }
    }
    Describe(*request.mutable_target(), dice_.OneIn(16));
    request.set_method(dice_.Pick(kMethods));
    request.set_allow_empty(dice_.OneIn(2));
    if (dice_.OneIn(4)) request.set_percentile(6.25 * dice_.Float());
    return request.SerializeAsString();
  }

 private:
  static const std::vector<kernels::TypeInfo>& Types() {
    static const auto types = kernels::ListTypes();
    return types;
  }

  bool StartsTensor() { return (bytes_left_ <= 0) != dice_.OneIn(32); }

  // Returns about how many groups that makes.
  template <class Message>
  double ChooseGroups(Message& message) {
    const int kind = dice_.Below(4);
    const int rank = static_cast<int>(shape_.size());
    if (kind == 0 || rank == 0) return 1;
    std::vector<double> block(rank, kind == 2 ? 1 : 0);
    if (kind == 3) {
      for (double& length : block) {
        message.add_block_shape(dice_.Integer(5));
        length = static_cast<double>(*message.block_shape().rbegin());
      }
    } else {
      message.set_axis(dice_.Integer(rank));
      if (kind == 2) message.set_block_size(dice_.Integer(40));
      block[static_cast<uint64_t>(message.axis()) % rank] =
          kind == 2 ? static_cast<double>(message.block_size()) : 1;
    }
    double groups = 1;
    for (int axis = 0; axis < rank; ++axis) {
      if (block[axis] > 0) groups *= std::ceil(shape_[axis] / block[axis]);
    }
    return groups;
  }

  template <class Message>
  void AddArrays(Message& message, int count) {
    const int kind = dice_.Below(8);
    const float value = dice_.Float();
    for (int i = 0; i < count; ++i) {
      if (kind < 6) message.add_scale(i == 1 ? dice_.Float() : value);
      if (kind == 6) message.add_multiplier(value);
      if (kind == 7) message.add_min(-value), message.add_max(i == 1 ? dice_.Float() : value);
      if (kind == 3 || kind == 4) message.add_zero_point(i % 2);
      if (kind == 4 || kind == 5) message.add_offset(value);
    }
    if (kind == 1 && dice_.OneIn(2)) message.add_tensor_scale(dice_.Float());
    if (kind == 2) message.add_zero_point(static_cast<int32_t>(dice_.Integer(256)));
  }

  const kernels::TypeInfo& Describe(v1::Encoding& encoding, bool with_parameters) {
    static const auto profiles = kernels::ListProfiles();
    constexpr const char* kScaleTypes[] = {"float16", "bfloat16", "float32", "float8_e8m0fnu"};
    const kernels::TypeInfo& type = dice_.Pick(Types());
    encoding.set_dtype(type.name);
    if (dice_.OneIn(3)) encoding.set_profile(dice_.Pick(profiles).name);
    const double groups = ChooseGroups(encoding);
    if (with_parameters) AddArrays(encoding, static_cast<int>(std::clamp(groups, 0.0, 300.0)));
    if (dice_.OneIn(8)) {
      encoding.mutable_clamp()->set_low(-dice_.Below(130));
      encoding.mutable_clamp()->set_high(static_cast<int32_t>(dice_.Integer(256)));
    }
    if (dice_.OneIn(8)) encoding.set_symmetric(dice_.OneIn(2));
    if (dice_.OneIn(8)) encoding.set_saturate(dice_.OneIn(2));
    if (dice_.OneIn(8)) encoding.set_scale_dtype(dice_.Pick(kScaleTypes));
    return type;
  }

  template <class Header>
  void Describe(Header& header) {
    constexpr const char* kArrays[] = {"source.scale",      "source.zero_point", "source.offset",
                                       "source.min",        "source.max",        "target.scale",
                                       "target.multiplier", "target.zero_point", "target.offset",
                                       "target.min",        "target.max"};
    const int rank = dice_.Below(dice_.OneIn(16) ? 10 : 4);
    for (int axis = 0; axis < rank; ++axis)
      header.add_shape(dice_.Integer(axis + 1 < rank ? 6 : 70));
    shape_.assign(header.shape().begin(), header.shape().end());
    const kernels::TypeInfo& type = Describe(*header.mutable_source(), dice_.OneIn(2));
    double bytes = type.unit_bytes;
    for (int axis = 0; axis < rank; ++axis) {
      const bool padded = type.padded_rows && axis + 1 == rank;
      bytes *=
          padded ? std::ceil(shape_[axis] / type.unit_elements) * type.unit_elements : shape_[axis];
    }
    bytes_left_ =
        static_cast<int>(std::clamp<double>(std::ceil(bytes / type.unit_elements), 0, kMaxBytes));

    if (dice_.OneIn(4)) {
      for (double& length : shape_) {
        header.add_begin(dice_.Integer(2));
        header.add_size(dice_.Integer(static_cast<int>(std::clamp(length, 1.0, 70.0))));
        length = static_cast<double>(*header.size().rbegin());
      }
    }
    while (dice_.OneIn(8)) header.add_streamed(dice_.Pick(kArrays));
    if (dice_.OneIn(4)) {
      Describe(*header.mutable_normalization());
      header.add_streamed("normalization");
    }
  }

  void Describe(v1::Normalization& normalization) {
    const int rank = static_cast<int>(shape_.size());
    if (dice_.OneIn(4)) normalization.set_channel_axis(dice_.Integer(rank + 1));
    const double channels = rank == 0 || dice_.OneIn(2) ? 1 : shape_[dice_.Below(rank)];
    for (auto* values : {normalization.mutable_mean(), normalization.mutable_std()}) {
      if (dice_.OneIn(2)) continue;
      values->Resize(static_cast<int>(std::clamp(channels, 0.0, 70.0)), dice_.Float());
    }
    normalization.set_unit_length(dice_.OneIn(2));
  }

  void Name(v1::SharedSpan& span, int offset, int size) {
    span.set_token(dice_.OneIn(64) ? "" : token_);
    span.set_offset(dice_.OneIn(32) ? dice_.Integer(2 * kMaxBytes) : offset);
    span.set_size(dice_.OneIn(32) ? dice_.Integer(2 * kMaxBytes) : size);
  }

  template <class Request>
  std::string WithData(Request& request) {
    if (dice_.OneIn(8)) AddArrays(*request.mutable_source_parameters(), dice_.Below(9));
    const int size =
        dice_.OneIn(2) ? dice_.Below(std::max(bytes_left_, 0) + 2) : std::max(bytes_left_, 0);
    bytes_left_ -= size;
    if (dice_.OneIn(4)) {
      Name(*request.mutable_shared_data(), std::max(kMaxBytes - size, 0), size);
    } else {
      request.set_data(dice_.Fill(size));
    }
    return request.SerializeAsString();
  }

  Dice& dice_;
  const std::string& token_;
  // Of the tensor in progress.
  std::vector<double> shape_;
  int bytes_left_ = 0;
};

}  // namespace quantwire::fuzz
