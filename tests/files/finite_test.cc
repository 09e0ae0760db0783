#include "client/files/finite.h"

#include <gtest/gtest.h>

#include <vector>

#include "client/files/sources.h"

namespace quantwire::files {
namespace {

// Whether reading `words` in two parts, cut at that byte, finds a number that is not finite.
bool Finds(const GgmlType& type, const std::vector<uint16_t>& words, size_t cut) {
  const Source source = RefusingNonFinite(type, ConstantSource(std::as_bytes(std::span(words))),
                                          absl::InvalidArgumentError("found"));
  std::vector<std::byte> bytes(source.size);
  return !source.read(0, std::span(bytes).first(cut)).ok() ||
         !source.read(cut, std::span(bytes).subspan(cut)).ok();
}

TEST(Finite, OnlyAnExponentOfAllOnesIsFoundWhereverTheBytesAreCut) {
  struct Case {
    const char* type;
    uint16_t largest;
    // The words of a block that hold exponents.
    std::vector<size_t> exponents;
  };
  for (const auto& [name, largest, exponents] : {Case{"f16", 0xFBFF, {0}},
                                                 {"bf16", 0xFF7F, {0}},
                                                 {"f32", 0xFF7F, {1}},
                                                 {"f64", 0xFFEF, {3}},
                                                 {"q4_1", 0xFBFF, {0, 1}},
                                                 {"q2_k", 0xFBFF, {40, 41}}}) {
    const GgmlType& type = *GgmlTypeNamed(name);
    const size_t block = type.block_bytes / 2;
    const std::vector<uint16_t> finite(block * (type.quantized() ? 2 : 11), largest);
    for (size_t word = 0; word < finite.size(); ++word) {
      std::vector<uint16_t> words = finite;
      ++words[word];
      const bool infinite = std::ranges::count(exponents, word % block) != 0;
      for (size_t cut = 0; cut <= 2 * words.size(); ++cut) {
        ASSERT_EQ(Finds(type, words, cut), infinite)
            << name << ", word " << word << ", cut " << cut;
      }
    }
  }
}

}  // namespace
}  // namespace quantwire::files
