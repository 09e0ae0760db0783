#include "tests/kernels/cases.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>

#include "kernels/engine/engine_impl.h"
#include "kernels/formats/format.h"
#include "kernels/plan/normalization.h"
#include "kernels/reference/embeddings.h"
#include "kernels/reference/formats.h"
#include "kernels/reference/groups.h"
#include "kernels/reference/rounding.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire::kernels {
namespace {

using reference::Family;
using reference::FindFormat;
using reference::Shape;

Family FamilyOf(const std::string& dtype) { return FindFormat(dtype).family; }

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// What docs/arithmetic.md says that each profile covers.
bool Covers(const std::string& profile, const std::string& source, const std::string& target) {
  const bool from_float = FamilyOf(source) == Family::kFloat;
  const bool to_float = FamilyOf(target) == Family::kFloat;
  const auto among = [&](std::initializer_list<std::string_view> types) {
    return (from_float || IsOneOf(source, types)) && (to_float || IsOneOf(target, types));
  };
  if (profile == "onnx") return true;
  if (target == "int32" && profile != "pytorch") return false;
  if (from_float && to_float) return false;
  if (profile == "one" || profile == "one-neon") {
    return to_float && among({"int8", "uint8", "int16"});
  }
  if (profile == "mindspore") return source == "int8" && target == "int8";
  if (profile == "ncnn") return among({"int8", "int32"});
  if (profile == "litert") return among({"int8", "uint8", "int16", "int32"});
  if (profile == "xnnpack") return among({"int8"}) || among({"uint8"});
  if (IsOneOf(profile, {"odp", "ra8", "pytorch-eager"})) return among({"int8", "uint8"});
  if (profile == "pytorch") {
    return among({"int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16", "int32"});
  }
  if (profile == "faiss") return among({"uint8", "bit"});
  if (profile == "sentence-transformers") return among({"int8", "uint8", "bit"});
  if (profile == "compressed-tensors") {
    return among({"int8", "int4", "uint4", "float8_e4m3fn", "mxfp4", "mxfp8_e4m3", "nvfp4"});
  }
  throw std::invalid_argument("the tests do not know what this profile covers: " + profile);
}

// A wish with every name filled in. Its `profile` is the target's.
struct Names : Wish {
  std::string source_profile{};
  // Whether the codes go from integer to integer by the profile's own rule.
  bool direct = false;
  // Whether the source has an offset to keep them from that.
  bool shifted = false;
};

void ChooseRoute(Names& names, Random& random) {
  static const std::vector<ProfileInfo> profiles = ListProfiles();
  names.source_profile = names.profile;
  if (FamilyOf(names.source) == Family::kFloat || FamilyOf(names.target) == Family::kFloat ||
      names.profile == "mindspore") {
    names.direct = names.profile == "mindspore";
    return;
  }
  const std::string& other = random.Pick(profiles).name;
  if (random.OneIn(2) && Covers(other, names.source, "float32")) names.source_profile = other;
  if (!reference::RequantizesDirectly(names.profile) ||
      reference::HasFloatRange(names.source_profile)) {
    return;
  }
  names.shifted = random.OneIn(4);
  names.direct = !names.shifted;
}

Names ChooseNames(const Wish& wish, Random& random) {
  static const std::vector<TypeInfo> types = ListTypes();
  static const std::vector<ProfileInfo> profiles = ListProfiles();
  const auto any_type = [&]() -> std::string {
    if (random.OneIn(2)) return random.Pick(types).name;
    return random.Pick({"float32", "float32", "float32", "int8"});
  };
  for (;;) {
    Names chosen{wish};
    if (chosen.source.empty()) chosen.source = any_type();
    if (chosen.target.empty()) chosen.target = any_type();
    if (chosen.profile.empty()) chosen.profile = random.Pick(profiles).name;
    if (CanBeTarget(chosen.target) && Covers(chosen.profile, chosen.source, chosen.target)) {
      ChooseRoute(chosen, random);
      return chosen;
    }
  }
}

Shape RandomShape(int64_t elements, Random& random) {
  const bool small = elements < 10'000;
  const int64_t rank = small && random.OneIn(4) ? random.Between(0, 8) : random.Between(1, 3);
  Shape shape(rank);
  int64_t left = small ? random.Between(1, 2 * elements) : elements;
  for (int64_t i = 1; i < rank; ++i) {
    const int64_t usual = random.Pick({1, 2, 3, 8, 15, 16, 17, 32, 33, 48, 64, 100, 128, 384});
    shape[i] = rank <= 3 && usual <= left && random.OneIn(2) ? usual : random.Size(left);
    if (rank > 3) shape[i] = std::min<int64_t>(left, random.Between(1, 4));
    left /= shape[i];
  }
  if (rank == 0) return shape;
  shape[0] = left;
  if (random.OneIn(3)) std::swap(shape[0], shape[random.Between(0, rank - 1)]);
  if (small && random.OneIn(40)) shape[random.Between(0, rank - 1)] = 0;
  return shape;
}

// What must divide the last axis.
int64_t BlockOf(const std::string& dtype) {
  if (FamilyOf(dtype) == Family::kNvfp4) return 16;
  return FamilyOf(dtype) == Family::kMx ? 32 : std::max(FindFormat(dtype).block, 1);
}

void ChooseShapeAndSlice(const Wish& names, Input& input, Random& random) {
  Shape size = names.row == 0 ? RandomShape(names.elements, random)
                              : Shape{names.elements / names.row + 1, names.row};
  const int64_t block = std::max(BlockOf(names.source), BlockOf(names.target));
  const bool whole_blocks = block > 1;
  if (whole_blocks) {
    if (size.empty()) size = {1};
    while (size.back() < block && size.size() > 1) {
      size[size.size() - 2] *= size.back();
      size.pop_back();
    }
    size.back() = (size.back() + block - 1) / block * block;
  }
  input.shape = size;
  if (size.empty() || !random.OneIn(names.profile == "mindspore" ? 2 : 4)) return;

  input.begin.assign(size.size(), 0);
  for (int cuts = 0; cuts < 3; ++cuts) {
    const int64_t axis = random.Between(0, std::ssize(size) - 1);
    const int64_t unit = axis + 1 == std::ssize(size) ? block : 1;
    const int64_t extra = unit * random.Size(size[axis] / unit / 2 + 1);
    input.begin[axis] += random.Between(0, extra);
    input.shape[axis] += extra;
  }
  if (BlockOf(names.target) == 1 && whole_blocks) {
    size.back() = random.Between(0, size.back());
  }
  if (whole_blocks || !random.OneIn(4)) input.size = size;
  if (names.source == "nf4") {
    // It is sliced only where its rows are whole blocks.
    input.size = size;
    input.shape.back() = (input.shape.back() + 63) / 64 * 64;
  }
  if (!input.size.empty() && random.OneIn(8)) input.begin.clear();
}

template <class Make>
auto PerGroup(int64_t groups, Make make) {
  std::vector<decltype(make())> values(groups);
  std::ranges::generate(values, make);
  return values;
}

void GiveScales(Encoding& encoding, int64_t groups, const Names& names, const std::string& profile,
                Random& random) {
  const Family family = FamilyOf(encoding.dtype);
  const bool wild = random.OneIn(4);
  const bool signs = profile != "ra8" && family != Family::kNf4 && random.OneIn(6);
  const float usual = RandomScale(random);
  std::vector<float> scales = PerGroup(groups, [&] {
    if (family == Family::kMx) return std::ldexp(1.0f, static_cast<int>(random.Between(-127, 127)));
    if (family == Family::kNvfp4) {
      return reference::kE4m3.Decode(static_cast<uint32_t>(random.Between(1, 0x7e)));
    }
    const float scale = wild ? RandomScale(random) : usual * static_cast<float>(random.Real(.5, 1));
    return signs && random.OneIn(2) ? -scale : scale;
  });
  const bool as_multiplier = profile == "ncnn" && !names.direct && !random.OneIn(3);
  (as_multiplier ? encoding.parameters.multiplier : encoding.parameters.scale) = std::move(scales);
}

void GiveZeroPoints(Encoding& encoding, int64_t groups, const std::string& profile,
                    Random& random) {
  if (profile == "ncnn" || random.OneIn(4)) return;
  const reference::Range range = reference::CodeRange(FindFormat(encoding.dtype), profile);
  encoding.parameters.zero_point = PerGroup(random.OneIn(4) ? 1 : groups, [&] {
    const int64_t any = random.Between(range.low, range.high);
    return static_cast<int32_t>(random.Pick({any, any, any, any, range.low, range.high}));
  });
}

void GiveRanges(Encoding& encoding, int64_t groups, Random& random) {
  const bool wild = random.OneIn(4);
  for (int64_t i = 0; i < groups; ++i) {
    const double size = wild ? std::min(RandomScale(random), 1e37f) : random.Real(0.1, 1);
    const auto min = static_cast<float>(size * random.Real(-1, 0.5));
    const auto max = static_cast<float>(min + size * random.Real(0, 2));
    encoding.parameters.min.push_back(min);
    encoding.parameters.max.push_back(
        wild ? random.Pick({max, max, min, std::nextafter(min, INFINITY)}) : max);
  }
}

// Groups and parameters for either side. A target may be left to have its parameters computed.
void Complete(Encoding& encoding, const Shape& shape, const Names& names, bool is_target,
              Random& random) {
  const Family family = FamilyOf(encoding.dtype);
  if (family == Family::kFloat || family == Family::kGgml || family == Family::kBit) return;
  const std::string& profile = is_target ? names.profile : names.source_profile;
  const bool fixed_blocks =
      family == Family::kMx || family == Family::kNf4 || family == Family::kNvfp4;
  const bool one_group = (names.direct && names.profile != "mindspore") || profile == "one-neon";
  if (!fixed_blocks && !one_group) encoding.granularity = RandomGranularity(shape, random);
  const int64_t groups = reference::FindGroups(shape, encoding).count;
  const bool computed = is_target && encoding.dtype != "int32" &&
                        (groups == 0 || (!names.direct && (fixed_blocks || random.OneIn(3))));
  if (reference::HasFloatRange(profile)) {
    if (!computed) GiveRanges(encoding, groups, random);
    if (computed && random.OneIn(3)) encoding.symmetric = random.OneIn(2);
    return;
  }
  if (!fixed_blocks && !names.direct && profile != "ncnn" && random.OneIn(computed ? 4 : 8)) {
    encoding.scale_dtype = random.Pick({"float32", "float16", "bfloat16"});
  }
  if (family == Family::kNvfp4 && (!computed || random.OneIn(2))) {
    const double exponent = random.OneIn(4) ? random.Real(-119, 127) : random.Real(0, 16);
    encoding.parameters.tensor_scale = {static_cast<float>(std::exp2(exponent))};
  }
  const bool reads_symmetric = computed || (is_target && profile == "compressed-tensors");
  if (family == Family::kInteger && profile != "ncnn" && reads_symmetric && random.OneIn(2)) {
    encoding.symmetric = random.OneIn(2);
  }
  if (computed) return;
  GiveScales(encoding, groups, names, profile, random);
  if (family == Family::kInteger) GiveZeroPoints(encoding, groups, profile, random);
  if (!fixed_blocks && !names.direct && (names.shifted || random.OneIn(6))) {
    encoding.parameters.offset = PerGroup(random.OneIn(3) ? 1 : groups,
                                          [&] { return static_cast<float>(random.Real(-3, 3)); });
  }
}

// Unrelated scales would clip everything, or round it all to the zero point.
void RelateScales(Conversion& conversion, const std::string& profile, Random& random) {
  const Parameters& from = conversion.input.source.parameters;
  Parameters& to = conversion.target.parameters;
  if (from.scale.empty() || to.scale.empty()) return;
  if (profile != "xnnpack" && random.OneIn(8)) return;
  for (float& scale : to.scale) {
    const double ratio = random.Pick({1.0, 2.0, 0.5, 4.0, std::exp2(random.Real(-6.9, 7.9))});
    scale = static_cast<float>(from.scale[0] * ratio);
    if (!std::isnormal(scale) || !std::isnormal(1 / scale)) scale = from.scale[0];
    if (profile == "ra8") scale = std::abs(scale);
  }
  if (profile == "mindspore" && !from.zero_point.empty() && random.OneIn(3)) {
    to.zero_point = {from.zero_point[0]};
  }
}

void ChooseTargetOptions(Conversion& conversion, const std::string& profile, Random& random) {
  Encoding& target = conversion.target;
  const reference::Format& format = FindFormat(target.dtype);
  if (format.family == Family::kInteger && !reference::HasFloatRange(profile) && random.OneIn(5)) {
    const reference::Range range = reference::CodeRange(format, profile);
    const int64_t low = random.Between(range.low, range.high);
    target.clamp =
        Clamp{static_cast<int32_t>(low), static_cast<int32_t>(random.Between(low, range.high))};
  }
  if (format.family == Family::kScaledFloat) {
    conversion.cast = profile == "onnx" &&
                      FamilyOf(conversion.input.source.dtype) == Family::kFloat && random.OneIn(4);
    if (conversion.cast) target = {.dtype = target.dtype};
    if (format.bits == 8 && random.OneIn(2)) target.saturate = random.OneIn(3);
  }
  if (format.family == Family::kGgml && format.bits < 8 && random.OneIn(2)) {
    conversion.importance = RandomImportance(reference::SliceShape(conversion.input), random);
  }
  conversion.measure_error = random.OneIn(8);
}

void ChooseNormalization(Input& input, const Names& names, Random& random) {
  const Shape shape = reference::SliceShape(input);
  const int64_t rank = std::ssize(shape);
  Normalization& chosen = input.normalization;
  chosen.unit_length = rank > 0 && shape.back() <= kMaxVectorLength && random.OneIn(2);
  if (!chosen.unit_length || random.OneIn(4)) {
    if (rank > 0 && random.OneIn(2)) chosen.channel_axis = random.Between(-rank, rank - 1);
    const int64_t channels =
        rank == 0 ? 1 : shape[(chosen.channel_axis.value_or(-1) + rank) % rank];
    const auto count = [&] { return channels == 0 || random.OneIn(4) ? 1 : channels; };
    const bool wild = random.OneIn(4);
    const auto value = [&] {
      const float size = wild ? RandomScale(random) : static_cast<float>(random.Real(0.25, 4));
      return random.OneIn(4) ? -size : size;
    };
    if (!random.OneIn(4)) chosen.mean = PerGroup(count(), value);
    if (chosen.mean.empty() || !random.OneIn(4)) chosen.std = PerGroup(count(), value);
  }
  if (FamilyOf(names.source) == Family::kInteger && random.OneIn(2) &&
      !reference::HasFloatRange(names.source_profile)) {
    input.source = {.dtype = names.source, .profile = names.source_profile};
  }
}

}  // namespace

bool CanBeTarget(const std::string& dtype) {
  return std::ranges::find(FormatsOf(kScalarLoops), dtype, &Format::name)->encoder != nullptr;
}

Granularity RandomGranularity(const Shape& shape, Random& random) {
  Granularity granularity;
  const int64_t rank = std::ssize(shape);
  const int64_t form = rank == 0 ? 0 : random.Between(0, 6);
  const auto block = [&](int64_t length) {
    return random.OneIn(2) ? random.Pick({2, 8, 16, 32, 32, 64, 128}) : random.Size(length + 2);
  };
  if (form >= 2 && form <= 5) granularity.axis = random.Between(-rank, rank - 1);
  if (form == 4) granularity.axis = -1;
  if (form >= 4 && form <= 5) {
    granularity.block_size = block(shape[(*granularity.axis + rank) % rank]);
  }
  if (form == 6) {
    for (const int64_t length : shape) {
      granularity.block_shape.push_back(random.Pick<int64_t>({0, 1, block(length)}));
    }
  }
  return granularity;
}

Case RandomCase(const Wish& wish, Random& random) {
  const Names names = ChooseNames(wish, random);
  Conversion conversion{.input = {.source = {.dtype = names.source}},
                        .target = {.dtype = names.target}};
  Input& input = conversion.input;
  ChooseShapeAndSlice(names, input, random);
  Complete(input.source, input.shape, names, /*is_target=*/false, random);
  Complete(conversion.target, reference::SliceShape(input), names, /*is_target=*/true, random);
  // An empty array of scales cannot be told from none, so such a source is not a valid one.
  if (FamilyOf(names.source) != Family::kFloat &&
      reference::FindGroups(input.shape, input.source).count == 0) {
    return RandomCase(wish, random);
  }
  if (names.target == "int32" && conversion.target.parameters.scale.empty()) {
    return RandomCase(wish, random);
  }
  RelateScales(conversion, names.profile, random);

  const bool from_float = FamilyOf(names.source) == Family::kFloat;
  if (!from_float) input.source.profile = names.source_profile;
  const bool inherits =
      input.source.profile == names.profile &&
      (FamilyOf(names.target) == Family::kInteger || FamilyOf(names.target) == Family::kFloat);
  if (!inherits || random.OneIn(2)) conversion.target.profile = names.profile;
  ChooseTargetOptions(conversion, names.profile, random);
  if (FamilyOf(names.source) == Family::kScaledFloat && names.profile == "onnx" &&
      FamilyOf(names.target) == Family::kFloat && random.OneIn(2)) {
    input.source = {.dtype = names.source};
  }
  if (wish.normalized && conversion.cast) return RandomCase(wish, random);
  // MindSpore's rule is from codes to codes alone.
  if (names.profile != "mindspore" && !conversion.cast && (wish.normalized || random.OneIn(8))) {
    ChooseNormalization(input, names, random);
  }
  std::vector<std::byte> bytes = RandomInput(conversion, random);
  return {std::move(conversion), std::move(bytes)};
}

Case RandomSharedCase(Wish wish, Random& random) {
  wish.elements = 600'000;
  for (;;) {
    Case which = RandomCase(wish, random);
    const int64_t elements = reference::ElementCount(reference::SliceShape(which.conversion.input));
    if (Engines(2).back().impl().PiecesFor(elements) > 1) return which;
  }
}

Feeding RandomFeeding(const Case& which, Random& random) {
  const int64_t size = std::ssize(which.input) + 1;
  // At most some hundreds of steps, and usually a few.
  const auto limit = [&] { return random.OneIn(3) ? Feeding::kWhole : 1 + size / random.Size(64); };
  Feeding feeding{.seed = random.Bits(), .max_piece = limit(), .max_room = limit()};
  if (size < 1000 && random.OneIn(10)) feeding.max_piece = 3;
  // XNNPACK's requantization is checked against both scales before any data.
  const auto& [source, target] = std::tie(which.conversion.input.source, which.conversion.target);
  const bool xnnpack = source.profile == "xnnpack" || target.profile == "xnnpack";
  // A byte or block that spans a slice's gap holds back the source's parameters of the whole gap,
  // which may be more than the low limit that they are streamed under.
  const Input& tensor = which.conversion.input;
  const bool spans_gaps = reference::SliceShape(tensor) != tensor.shape &&
                          source.parameters != Parameters() &&
                          (FindFormat(target.dtype).bits < 8 || target.dtype == "q8_0");
  // So does a tensor that waits for its tensor scale.
  const bool held = target.dtype == "nvfp4" && target.parameters.tensor_scale.empty();
  feeding.stream_parameters = !xnnpack && !spans_gaps && !held && random.OneIn(3);
  feeding.restarts = random.OneIn(4);
  return feeding;
}

}  // namespace quantwire::kernels
