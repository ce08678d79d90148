#pragma once

// Checks and parses the text in users' files, and makes it safe to show in messages. A parser
// returns nothing if the text is not of its kind.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cleave {

inline constexpr std::string_view kNotUtf8 = "is not UTF-8 text; save the file as UTF-8";

// How MySQL, PostgreSQL and Hive write a null. Tables read such a cell as an empty one.
inline constexpr std::string_view kDumpedNull = "\\N";

// Whether `text` is UTF-8 without a NUL.
bool IsText(std::string_view text);

// Whether a byte of UTF-8 is the first of its character.
inline bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// Escapes control characters and bytes that are not UTF-8, so that text cannot drive a terminal.
std::string Printable(std::string_view text);

// Printable, cut short if it is long, and in single quotes.
std::string Quoted(std::string_view text);

// For "did you mean": the name with the least edit distance from `word`, ignoring case. `names`
// must not be empty.
const std::string& Nearest(std::string_view word, std::span<const std::string> names);

// Which character may be the decimal point. With kEither, as in the files of spreadsheets that
// separate by semicolons, "0,5" and "0.5" are numbers, but "1,234" is not, since its comma might
// separate thousands.
enum class DecimalMark { kPoint, kComma, kEither };

// A decimal number, "nan", "inf", "true" or "false".
std::optional<double> ParseNumber(std::string_view text, DecimalMark mark = DecimalMark::kPoint);

// Whether the `mark` in `text` could separate thousands, as in "12,500".
bool MightGroupThousands(std::string_view text, char mark);

// Whether a person would call `text` a number, as they would "$1,200" and "5%".
bool LooksLikeNumber(std::string_view text);

// Whether `text` is empty or a usual stand-in for no value, such as "NA".
bool LooksAbsent(std::string_view text);

// Whether `text` is an integer as the store tells ids: "7" is, and "007" and "7.0" are not. The
// store also minds the range of an int64.
bool IsPlainInteger(std::string_view text);

// An integer, also if written as "2.0" or "1e3".
std::optional<int64_t> ParseWholeNumber(std::string_view text);

// `value`, if it is whole and too small to have been rounded.
std::optional<int64_t> ExactInteger(double value);

// A number as an edge's time, which is an integer. A fraction is rounded down if the number is
// large enough to be seconds since 1970. Otherwise it is refused: its unit is unknown, so rounding
// could lose the order of edges.
std::optional<int64_t> TimeOf(double number);

// A number, as TimeOf takes it, or an ISO 8601 date or time as seconds since 1970.
std::optional<int64_t> ParseTime(std::string_view text, DecimalMark mark = DecimalMark::kPoint);

// Whether ParseTime reads `text` as a date, and not as a number.
bool IsDate(std::string_view text);

// The error message for a cell that ParseTime refuses.
std::string WhyNoTime(std::string_view text);

// The number of a v1::Split, in any case and under its usual names. Empty text is no split.
std::optional<int> ParseSplit(std::string_view text);

}  // namespace cleave
