#pragma once

// Parses the lines of blank-separated numbers that METIS and Matrix Market files consist of. The
// words are views into the LineReader's current line, and errors name that line.

#include <cmath>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/files/line_reader.h"

namespace cleave {

// The current line, cut at runs of blanks.
inline void SplitWords(const LineReader& lines, std::vector<std::string_view>& words) {
  words.clear();
  for (const auto word : absl::StrSplit(lines.line(), absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    words.push_back(word);
  }
}

// Moves to the next line that is not a '%' comment, nor empty if `skips_empty`, and splits it into
// `words`. False at the end of the file.
inline absl::StatusOr<bool> NextWords(LineReader& lines, bool skips_empty,
                                      std::vector<std::string_view>& words) {
  while (true) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) return false;
    SplitWords(lines, words);
    if (words.empty() ? !skips_empty : !words[0].starts_with('%')) return true;
  }
}

// Parses a whole number from `least` to `most`. `what` names it in the error.
inline absl::StatusOr<int64_t> IntegerIn(const LineReader& lines, std::string_view word,
                                         std::string_view what, int64_t least, int64_t most) {
  const std::optional<int64_t> number = ParseWholeNumber(word);
  if (number && *number >= least && *number <= most) return *number;
  return lines.BadLine(what, " is ", Quoted(word), "; it must be a whole number from ", least,
                       " to ", most);
}

inline absl::StatusOr<float> WeightIn(const LineReader& lines, std::string_view word) {
  const auto weight = static_cast<float>(ParseNumber(word).value_or(NAN));
  if (std::isfinite(weight)) return weight;
  return lines.BadLine(Quoted(word), " is not a finite float32");
}

}  // namespace cleave
