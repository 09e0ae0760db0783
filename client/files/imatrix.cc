#include "client/files/imatrix.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/files/gguf.h"
#include "client/files/mistaken.h"
#include "client/files/sources.h"

namespace quantwire::files {
namespace {

constexpr char kSumsEnding[] = ".in_sum2";
constexpr char kCountsEnding[] = ".counts";
constexpr int32_t kMaxImatrixEntries = 100'000;
constexpr int32_t kMaxImatrixName = 256;
constexpr int64_t kMaxImatrixExperts = 65'536;

absl::StatusOr<std::vector<float>> ReadFloats(const Source& source, int64_t first, int64_t count) {
  std::vector<float> values(count);
  RETURN_IF_ERROR(
      source.read(first * int64_t{sizeof(float)}, std::as_writable_bytes(std::span(values))));
  return values;
}

absl::StatusOr<ImatrixEntry> PairUp(const GgufTensor& sums, const GgufTensor* counts) {
  const auto invalid = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat(sums.label, " ", cause...));
  };
  if (counts == nullptr) return invalid("has no ", kCountsEnding, " beside it");
  if (sums.type->name != "f32" || counts->type->name != "f32" || sums.data.size == 0) {
    return invalid("and its counts must hold float32 values");
  }
  ImatrixEntry entry{.sums = sums.data, .run_length = sums.row_length()};
  const int64_t runs = entry.size() / entry.run_length;
  if (runs > kMaxImatrixExperts) {
    return invalid("is for ", runs, " experts, past the limit of ", kMaxImatrixExperts);
  }
  if (counts->data.size != runs * int64_t{sizeof(float)}) {
    return invalid("needs a count for each of its ", runs, " rows");
  }
  ASSIGN_OR_RETURN(entry.counts, ReadFloats(counts->data, 0, runs));
  return entry;
}

absl::StatusOr<Imatrix> ReadGgufImatrix(const std::shared_ptr<File>& file) {
  ASSIGN_OR_RETURN(const Gguf gguf, ReadGguf(file));
  const std::optional<int64_t> chunks = gguf.metadata.Integer("imatrix.chunk_count");
  if (!chunks) {
    return file->Invalid("is a GGUF file but no importance matrix: it has no imatrix.chunk_count");
  }
  Imatrix imatrix{.dataset = gguf.metadata.Text("imatrix.datasets"), .chunks = *chunks};
  std::map<std::string, const GgufTensor*> tensors;
  for (const GgufTensor& tensor : gguf.tensors) tensors[tensor.name] = &tensor;
  for (const GgufTensor& tensor : gguf.tensors) {
    absl::string_view name = tensor.name;
    if (absl::ConsumeSuffix(&name, kSumsEnding)) {
      ASSIGN_OR_RETURN(imatrix.entries[std::string(name)],
                       PairUp(tensor, tensors[absl::StrCat(name, kCountsEnding)]));
    } else if (absl::ConsumeSuffix(&name, kCountsEnding) &&
               tensors[absl::StrCat(name, kSumsEnding)] == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat(tensor.label, " has no ", kSumsEnding, " beside it"));
    }
  }
  return imatrix;
}

// The form has no signature: a count, and for each entry its name, its calls and its sums, with
// the chunks and the dataset after them in later files. Each count and length is an int32.
absl::StatusOr<Imatrix> ReadDatImatrix(const std::shared_ptr<File>& file,
                                       const std::string& start) {
  const absl::Status not_one = file->Invalid(
      Mistaken(start).value_or("is not an importance matrix, in GGUF or as llama-imatrix's .dat"));
  Cursor cursor(FileSource(file, 0, file->size()),
                start.empty() ? not_one : file->Invalid("is truncated, or no importance matrix"));
  const auto read_count = [&](int32_t least, int32_t most) -> absl::StatusOr<int32_t> {
    ASSIGN_OR_RETURN(const int32_t count, cursor.Number<int32_t>());
    if (count < least || count > most) return not_one;
    return count;
  };
  Imatrix imatrix;
  ASSIGN_OR_RETURN(const int32_t entries, read_count(1, kMaxImatrixEntries));
  for (int32_t i = 0; i < entries; ++i) {
    ASSIGN_OR_RETURN(const int32_t length, read_count(1, kMaxImatrixName));
    ASSIGN_OR_RETURN(const std::string name, cursor.Text(length));
    ASSIGN_OR_RETURN(const int32_t calls, cursor.Number<int32_t>());
    ASSIGN_OR_RETURN(const int32_t values, read_count(1, INT32_MAX));
    const int64_t size = values * int64_t{sizeof(float)};
    imatrix.entries[name] = {.sums = FileSource(file, cursor.position(), size),
                             .run_length = values,
                             .counts = {static_cast<float>(std::max(calls, 1))}};
    RETURN_IF_ERROR(cursor.Skip(size));
  }
  if (cursor.left() == 0) return imatrix;
  ASSIGN_OR_RETURN(imatrix.chunks, cursor.Number<int32_t>());
  ASSIGN_OR_RETURN(const int32_t length, read_count(0, INT32_MAX));
  RETURN_IF_ERROR(cursor.Expect(length));
  ASSIGN_OR_RETURN(imatrix.dataset,
                   cursor.Text(std::min<uint64_t>(length, GgufMetadata::kMaxKeptText)));
  return imatrix;
}

absl::Status CheckWeights(const Imatrix& imatrix, const std::stop_token& stop) {
  constexpr int64_t kBatch = 1 << 16;
  for (const auto& [name, entry] : imatrix.entries) {
    for (int64_t first = 0; first < entry.size(); first += kBatch) {
      RETURN_IF_ERROR(CheckRunning(stop));
      ASSIGN_OR_RETURN(const std::vector<float> weights,
                       entry.Read(first, std::min(kBatch, entry.size() - first)));
      const auto bad =
          std::ranges::find_if(weights, [](float w) { return !std::isfinite(w) || w < 0; });
      if (bad == weights.end()) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(imatrix.path, " has the weight ", *bad, " for \"", name,
                       "\", but weights must be finite and not negative"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<float>> ImatrixEntry::Read(int64_t first, int64_t count) const {
  ASSIGN_OR_RETURN(std::vector<float> weights, ReadFloats(sums, first, count));
  for (int64_t i = 0; i < count;) {
    const int64_t run = (first + i) / run_length;
    const float seen = counts[run];
    for (const int64_t end = std::min(count, (run + 1) * run_length - first); i < end; ++i) {
      weights[i] = seen > 0 ? weights[i] / seen : 1;
    }
  }
  return weights;
}

absl::StatusOr<Imatrix> OpenImatrix(const std::filesystem::path& path,
                                    const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const auto file, File::Open(path));
  ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  ASSIGN_OR_RETURN(Imatrix imatrix,
                   StartsLikeGguf(start) ? ReadGgufImatrix(file) : ReadDatImatrix(file, start));
  if (imatrix.entries.empty()) return file->Invalid("is an importance matrix with no entries");
  imatrix.path = path;
  RETURN_IF_ERROR(CheckWeights(imatrix, stop));
  return imatrix;
}

}  // namespace quantwire::files
