#include "common/columns/words.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/graph/text_hash.h"

namespace cleave {
namespace {

// Removes the first character of UTF-8 text, and returns it.
char32_t TakeCharacter(std::string_view& text) {
  const auto first = static_cast<uint8_t>(text.front());
  const int leading_ones = std::countl_one(first);
  const size_t size = std::clamp<size_t>(leading_ones, 1, text.size());
  char32_t code = first & (0x7f >> leading_ones);
  for (const char byte : text.substr(1, size - 1)) code = code << 6 | (byte & 0x3f);
  text.remove_prefix(size);
  return code;
}

bool Within(char32_t code, char32_t first, char32_t last) { return code >= first && code <= last; }

// ASCII's signs, and the punctuation of Latin-1, of typesetting and of Chinese and Japanese.
bool Separates(char32_t code) {
  if (code < 0x80) return !absl::ascii_isalnum(static_cast<unsigned char>(code));
  return code < 0xc0 || Within(code, 0x2000, 0x206f) || Within(code, 0x3000, 0x303f) ||
         Within(code, 0xff00, 0xff0f);
}

// Thai and Lao, symbols, Chinese and Japanese, and emoji.
bool StandsAlone(char32_t code) {
  return Within(code, 0xe00, 0xeff) || Within(code, 0x2600, 0x27bf) ||
         Within(code, 0x3040, 0x9fff) || code >= 0x1f000;
}

// In these ranges a small letter lies as far behind its capital as in ASCII.
char32_t LowerCase(char32_t code) {
  const bool capital = Within(code, U'A', U'Z') || Within(code, U'À', U'Þ') ||
                       Within(code, U'Α', U'Ω') || Within(code, U'А', U'Я');
  return capital ? code + (U'a' - U'A') : code;
}

}  // namespace

void HashWords(std::string_view text, std::vector<uint64_t>& words) {
  words.clear();
  if (IsGap(text)) text = "";
  std::u32string word;
  const auto end_word = [&] {
    if (word.empty()) return;
    words.push_back(
        HashText({reinterpret_cast<const char*>(word.data()), word.size() * sizeof(char32_t)}));
    word.clear();
  };
  while (!text.empty()) {
    const char32_t code = TakeCharacter(text);
    if (Separates(code) || StandsAlone(code)) end_word();
    if (!Separates(code)) word += LowerCase(code);
    if (StandsAlone(code)) end_word();
  }
  end_word();
  if (words.empty()) words.push_back(HashText(""));
}

bool HasSeveralWords(std::string_view text) {
  if (text.find_first_of(" \t\n|,;") != std::string_view::npos) return true;
  while (!text.empty()) {
    if (StandsAlone(TakeCharacter(text))) return true;
  }
  return false;
}

bool IsGap(std::string_view text) {
  static constexpr std::array kWords = {"", "na", "n/a", "#n/a", "nan", "null"};
  return std::ranges::any_of(
      kWords, [text](const char* word) { return absl::EqualsIgnoreCase(text, word); });
}

uint64_t HashCategory(std::string_view text) {
  int64_t integer = 0;
  if (absl::SimpleAtoi(absl::StripSuffix(text, ".0"), &integer)) return HashId(integer);
  if (IsGap(text)) return HashText("");
  // Booleans are 0 and 1 in Parquet.
  if (absl::EqualsIgnoreCase(text, "true")) return HashId(1);
  return absl::EqualsIgnoreCase(text, "false") ? HashId(0) : HashText(text);
}

}  // namespace cleave
