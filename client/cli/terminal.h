#pragma once

// Text for a terminal. Names come from users' files and from servers, so text is made printable:
// its control characters are escaped.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace cleave {

// The width that results and progress are made to fit.
inline constexpr int kLineColumns = 80;

// Escapes the Unicode controls that reorder a line, with which one id could pass for another.
// Unlike other controls, names may have them.
std::string WithoutReordering(std::string_view text);

// "1,234,567".
std::string Grouped(int64_t count);

// Lines of aligned columns, every cell made printable.
std::string Aligned(std::vector<std::vector<std::string>> rows);

// `text`, made printable, in lines of at most kLineColumns. All but the first are indented. It is
// broken at spaces, and within a word only if that is longer than a line.
std::vector<std::string> Wrapped(std::string_view text);

// Marks an error whose newlines are meant, as a traceback's are. Any other's are escaped.
absl::Status WithLines(absl::Status error);

// An error that may be a traceback, in one line: its first and its last.
std::string OneLine(std::string_view error);

// The rest write to standard error, from any thread, and make their text printable.

// Writes one line, in place of any live line.
void Say(std::string_view message);

// Says "cleave: " and the error. Further lines are indented, so that none passes for Cleave's own.
void SayError(const absl::Status& error);

// How many columns a live line may have; 0 where standard error is not a terminal.
int LiveLineWidth();

// Replaces the live line, which stays only until the next is shown or something is said.
// Does nothing where standard error is not a terminal.
void ShowLiveLine(std::string_view text);

}  // namespace cleave
