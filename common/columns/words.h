#pragma once

// What encoders make of a cell's text. Saved models depend on these rules, so they never change.

#include <cstdint>
#include <string_view>
#include <vector>

namespace cleave {

// Replaces `words` with the hash of each word, in order. A word is a run of letters and digits,
// with Latin, Greek and Cyrillic capitals made small. In scripts without spaces, such as Chinese,
// each character is one, as is each emoji. Text without any has one empty word.
void HashWords(std::string_view text, std::vector<uint64_t>& words);

// Whether people would read it as several words or tags, unlike an address or a UUID.
bool HasSeveralWords(std::string_view text);

// Whether it is empty, or what R, pandas, a spreadsheet or a database writes for no value.
bool IsGap(std::string_view text);

// "7", "007" and "7.0" are one category, since a column's format varies with the program that
// wrote it, and with whether it has gaps.
uint64_t HashCategory(std::string_view text);

}  // namespace cleave
