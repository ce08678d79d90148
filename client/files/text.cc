#include "client/files/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "arrow/util/utf8.h"

namespace cleave {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(to[i]);
      const size_t cost = std::min({costs[i] + 1, costs[i + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(costs[i + 1], cost);
    }
  }
  return costs.back();
}

}  // namespace

bool MightGroupThousands(std::string_view text, char mark) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const size_t place = text.find(mark);
  return place >= 1 && place <= 3 && text.size() == place + 4 && text[0] != '0';
}

bool IsText(std::string_view text) {
  static std::once_flag tables;
  std::call_once(tables, arrow::util::InitializeUTF8);
  return text.find('\0') == std::string_view::npos && arrow::util::ValidateUTF8(text);
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto end = std::find_if(text.begin() + 1, text.end(), StartsCharacter);
    const std::string_view character(text.begin(), end);
    const bool control =
        absl::ascii_iscntrl(character[0]) || (character >= "\u0080" && character <= "\u009f");
    printable +=
        IsText(character) && !control ? std::string(character) : absl::CHexEscape(character);
    text.remove_prefix(character.size());
  }
  return printable;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMostBytesShown = 60;
  size_t shown = kMostBytesShown;
  if (text.size() <= shown) return absl::StrCat("'", Printable(text), "'");
  // Cuts between characters.
  while (shown > 0 && !StartsCharacter(text[shown])) --shown;
  return absl::StrCat("'", Printable(text.substr(0, shown)), "...'");
}

const std::string& Nearest(std::string_view word, std::span<const std::string> names) {
  return *std::ranges::min_element(
      names, {}, [word](const std::string& name) { return EditDistance(word, name); });
}

std::optional<double> ParseNumber(std::string_view text, DecimalMark mark) {
  if (mark == DecimalMark::kComma && absl::StrContains(text, '.')) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end()) return value;
  // Slower, but takes a plus sign, blanks and magnitudes beyond a double's. Also hexadecimal, which
  // in a table is a hash or an address.
  if (text.find_first_of("xX") == std::string_view::npos && absl::SimpleAtod(text, &value)) {
    return value;
  }
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  const bool comma = mark == DecimalMark::kComma ||
                     (mark == DecimalMark::kEither && !MightGroupThousands(text, ','));
  if (comma && absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &value) &&
      text.find(',') != std::string_view::npos) {
    return value;
  }
  return std::nullopt;
}

bool LooksLikeNumber(std::string_view text) {
  if (ParseNumber(text)) return true;
  std::vector<std::pair<std::string_view, std::string_view>> plain = {{"\u2212", "-"}};
  for (const char* mark :
       {",", " ", "'", "%", "$", "(", ")", "\u20ac", "\u00a3", "\u00a0", "\u202f", "\u2019"}) {
    plain.emplace_back(mark, "");
  }
  if (absl::StrContains(text, ',')) plain.emplace_back(".", "");
  return ParseNumber(absl::StrReplaceAll(text, plain)).has_value();
}

bool LooksAbsent(std::string_view text) {
  static constexpr std::array kWords = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"};
  return text == kDumpedNull || std::ranges::any_of(kWords, [text](std::string_view word) {
           return absl::EqualsIgnoreCase(text, word);
         });
}

bool IsPlainInteger(std::string_view text) {
  if (text == "0") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && text[0] != '0' && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::optional<int64_t> ParseWholeNumber(std::string_view text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  double value = 0;
  return absl::SimpleAtod(text, &value) ? ExactInteger(value) : std::nullopt;
}

std::optional<int64_t> ExactInteger(double value) {
  if (std::abs(value) < 0x1p53 && value == std::trunc(value)) return static_cast<int64_t>(value);
  return std::nullopt;
}

std::optional<int64_t> TimeOf(double number) {
  constexpr double kLeastEpochSeconds = 1e8;  // In 1973.
  return ExactInteger(number >= kLeastEpochSeconds ? std::floor(number) : number);
}

std::optional<int64_t> ParseTime(std::string_view text, DecimalMark mark) {
  if (const std::optional<int64_t> number = ParseWholeNumber(text)) return number;
  // A four-digit year tells these from day-first and month-first dates.
  if (text.size() < 10 || (text[4] != '-' && text[4] != '/')) {
    const bool digits = !text.empty() && absl::ascii_isdigit(text[0]);
    return digits ? TimeOf(ParseNumber(text, mark).value_or(NAN)) : std::nullopt;
  }
  // BigQuery writes "12:00:00 UTC", and Go "12:00:00 +0000 UTC".
  if (!absl::ConsumeSuffix(&text, "UTC")) absl::ConsumeSuffix(&text, "GMT");
  const std::string iso =
      absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(text),
                          {{" +", "+"}, {" -", "-"}, {" Z", "Z"}, {" ", "T"}, {"/", "-"}});
  // "2024-01-31-05" is more likely a code than a date with an offset.
  const bool is_code = text.size() > 10 && text[10] == '-' && !absl::StrContains(text, ':');
  if (is_code) return std::nullopt;
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%d%ET%H:%M", "%Y-%m-%d%ET%H:%M:%E*S",
                             "%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d%ET%H:%M%Ez", "%Y-%m-%d%Ez"}) {
    if (absl::Time time; absl::ParseTime(format, iso, &time, nullptr)) {
      return absl::ToUnixSeconds(time);
    }
  }
  return std::nullopt;
}

bool IsDate(std::string_view text) {
  return !text.empty() && absl::ascii_isdigit(text[0]) && !ParseNumber(text) && ParseTime(text);
}

std::string WhyNoTime(std::string_view text) {
  const double number = ParseNumber(text, DecimalMark::kEither).value_or(NAN);
  return absl::StrCat(
      Quoted(text), " is not an integer or a time such as 2024-01-31T12:00:00",
      std::abs(std::fmod(number, 1.0)) > 0
          ? ". Only seconds since 1970 may have a fraction; multiply the column until it is whole"
          : "");
}

std::optional<int> ParseSplit(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, int>, 9> kNames = {{{"", 0},
                                                                              {"train", 1},
                                                                              {"training", 1},
                                                                              {"val", 2},
                                                                              {"valid", 2},
                                                                              {"validation", 2},
                                                                              {"dev", 2},
                                                                              {"test", 3},
                                                                              {"testing", 3}}};
  text = absl::StripAsciiWhitespace(text);
  for (const auto& [name, split] : kNames) {
    if (absl::EqualsIgnoreCase(text, name)) return split;
  }
  return std::nullopt;
}

}  // namespace cleave
