#include "client/files/json.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/files/file.h"
#include "client/files/mistaken.h"
#include "common/status_macros.h"

namespace quantwire::files {
namespace {

constexpr int kMaxDepth = 64;
// A tensor takes about ten.
constexpr int64_t kMaxValues = 5'000'000;

// Reads a text without keeping it, so that one past a limit costs no memory. The parser's callback
// could do the same, but takes quadratic time in an object's members.
class LimitChecker final : public Json::json_sax_t {
 public:
  const std::string& fault() const { return fault_; }

  bool null() override { return Count(); }
  bool boolean(bool) override { return Count(); }
  bool number_integer(number_integer_t) override { return Count(); }
  bool number_unsigned(number_unsigned_t) override { return Count(); }
  bool number_float(number_float_t, const string_t&) override { return Count(); }
  bool string(string_t&) override { return Count(); }
  bool binary(binary_t&) override { return Count(); }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return Nest(1) && Count(); }
  bool start_array(size_t) override { return Nest(1) && Count(); }
  bool end_object() override { return Nest(-1); }
  bool end_array() override { return Nest(-1); }
  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string what = error.what();
    fault_ = "is not JSON in UTF-8: " + what.substr(what.find(' ') + 1, 200);
    return false;
  }

 private:
  bool Count() {
    if (++values_ > kMaxValues)
      fault_ = absl::StrCat("passes the limit of ", kMaxValues, " values");
    return fault_.empty();
  }

  bool Nest(int levels) {
    depth_ += levels;
    if (depth_ > kMaxDepth) fault_ = absl::StrCat("nests past the limit of ", kMaxDepth, " levels");
    return fault_.empty();
  }

  int depth_ = 0;
  int64_t values_ = 0;
  std::string fault_;
};

absl::StatusOr<Json> Parse(const std::string& text) {
  LimitChecker checker;
  if (!Json::sax_parse(text, &checker)) return absl::InvalidArgumentError(checker.fault());
  return Json::parse(text);
}

// Starts the string that stands for a number, as it is spelled in a text.
constexpr std::string_view kQuotedNumber = R"("\u0000number:)";
// An integer of fewer digits fits in 64 bits.
constexpr size_t kLongInteger = 19;

bool NeedsQuotes(std::string_view word) {
  if (word == "NaN") return true;
  if (word.starts_with('-')) word.remove_prefix(1);
  return word == "Infinity" || (word.size() >= kLongInteger && word[0] != '0' &&
                                std::ranges::all_of(word, absl::ascii_isdigit));
}

// The length of the string, number or other word that starts `text`; 1 for anything else.
size_t TokenLength(std::string_view text) {
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  const auto in_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '+' || c == '.';
  };
  while (in_word(text[0]) && end < text.size() && in_word(text[end])) ++end;
  return end;
}

template <class Rewrite>
std::string RewriteTokens(std::string_view text, const Rewrite& rewrite) {
  std::string rewritten;
  while (!text.empty()) {
    const std::string_view token = text.substr(0, TokenLength(text));
    rewrite(token, rewritten);
    text.remove_prefix(token.size());
  }
  return rewritten;
}

void QuoteNumber(std::string_view token, std::string& text) {
  if (NeedsQuotes(token)) {
    text.append(kQuotedNumber).append(token).append("\"");
  } else {
    text.append(token);
  }
}

void UnquoteNumber(std::string_view token, std::string& text) {
  if (token.starts_with(kQuotedNumber)) {
    const auto word = token.substr(kQuotedNumber.size(), token.size() - kQuotedNumber.size() - 1);
    if (NeedsQuotes(word)) token = word;
  }
  text.append(token);
}

}  // namespace

absl::StatusOr<Json> ParseObject(const std::string& text) {
  ASSIGN_OR_RETURN(Json json, Parse(text));
  if (!json.is_object()) return absl::InvalidArgumentError("is not a JSON object");
  return json;
}

absl::StatusOr<Json> LoadSettings(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, LoadText(path, kMaxJsonSize));
  absl::StatusOr<Json> json = Parse(RewriteTokens(text, QuoteNumber));
  if (json.ok()) return json;
  const std::string cause = Mistaken(text).value_or(std::string(json.status().message()));
  return absl::InvalidArgumentError(absl::StrCat(path.string(), " ", cause));
}

absl::StatusOr<Json> LoadObject(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Json json, LoadSettings(path));
  if (!json.is_object()) return absl::InvalidArgumentError(path.string() + " is not a JSON object");
  return json;
}

std::string DumpSettings(const Json& json) { return RewriteTokens(Dump(json, 2), UnquoteNumber); }

const Json& Member(const Json& json, const std::string& key) {
  static const Json kNull;
  const auto found = json.find(key);
  return found == json.end() ? kNull : *found;
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace quantwire::files
