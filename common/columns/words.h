#pragma once

// How encoders tokenise and hash text and categories. A saved model's vocabulary consists of these
// hashes, so the rules must never change.

#include <cstdint>
#include <string_view>
#include <vector>

namespace cleave {

// Replaces `words` with the hash of each word, in order. A word is a run of letters and digits,
// with Latin, Greek and Cyrillic letters in lower case. In scripts without spaces, such as Chinese,
// each character is a word, as is each emoji. Text without words counts as one empty word.
void HashWords(std::string_view text, std::vector<uint64_t>& words);

// Whether people would read it as several words or tags, unlike an address or a UUID.
bool HasSeveralWords(std::string_view text);

// Whether the text stands for a missing value: it is empty, or a marker such as R, pandas,
// spreadsheets and databases write.
bool IsGap(std::string_view text);

// "7", "007" and "7.0" are one category, since a column's format varies with the program that
// wrote it, and with whether it has gaps.
uint64_t HashCategory(std::string_view text);

}  // namespace cleave
