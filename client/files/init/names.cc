#include "client/files/init/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace cleave {

NameWords::NameWords(std::string_view name) {
  bool starts_word = true;
  for (char before = ' '; const char letter : name) {
    if (absl::ascii_islower(before) && absl::ascii_isupper(letter)) starts_word = true;
    before = letter;
    if (absl::ascii_isascii(letter) && !absl::ascii_isalnum(letter)) {
      starts_word = true;
      continue;
    }
    if (starts_word) words_.emplace_back();
    starts_word = false;
    words_.back() += absl::ascii_tolower(letter);
  }
  joined_ = absl::StrJoin(words_, "");
}

bool NameWords::Is(Choices names) const { return std::ranges::count(names, joined_) > 0; }

bool NameWords::Has(Choices words) const {
  return std::ranges::find_first_of(words_, words) != words_.end();
}

bool NameWords::EndsIn(Choices words) const {
  return !words_.empty() && std::ranges::count(words, words_.back()) > 0;
}

std::string NameWords::WithoutLast() const {
  return words_.empty() ? "" : absl::StrJoin(words_.begin(), words_.end() - 1, "_");
}

bool NameWords::SuggestsId(bool loosely) const {
  return EndsIn({"id", "key", "uuid", "guid", "pk", "fk"}) ||
         (loosely && EndsIn({"code", "sku", "ref", "no", "nr", "by"}));
}

bool NameWords::SuggestsEnd() const { return Is({"src", "dst", "source", "target", "from", "to"}); }

bool NameWords::SuggestsTime() const {
  return Has({"time", "timestamp", "date", "datetime", "ts", "created"}) || EndsIn({"at"});
}

std::vector<std::string> Singulars(const std::string& name) {
  const auto ends_in = [&](NameWords::Choices endings) {
    return std::ranges::any_of(
        endings, [&](std::string_view end) { return absl::EndsWithIgnoreCase(name, end); });
  };
  const auto without = [&](size_t letters) { return name.substr(0, name.size() - letters); };
  if (name.size() <= 3 || !ends_in({"s"}) || ends_in({"ss", "us", "is"})) return {name};
  if (ends_in({"ies"})) return {without(3) + "y", without(1), name};
  if (ends_in({"sses", "xes", "ches", "shes", "tuses"})) return {without(2), without(1), name};
  return {without(1), name};
}

}  // namespace cleave
