#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/files/text.h"

namespace cleave {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";
constexpr char kHasLinesPayload[] = "cleave/has-lines";

std::string Shown(std::string_view text) { return WithoutReordering(Printable(text)); }

size_t Characters(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

// How many bytes the first `count` characters have.
size_t BytesOf(std::string_view text, size_t count) {
  size_t bytes = 0;
  for (size_t seen = 0; bytes < text.size() && (seen += StartsCharacter(text[bytes])) <= count;)
    ++bytes;
  return bytes;
}

}  // namespace

std::string WithoutReordering(std::string_view text) {
  return absl::StrReplaceAll(text, {{"\xd8\x9c", "\\u061c"},
                                    {"\xe2\x80\x8e", "\\u200e"},
                                    {"\xe2\x80\x8f", "\\u200f"},
                                    {"\xe2\x80\xaa", "\\u202a"},
                                    {"\xe2\x80\xab", "\\u202b"},
                                    {"\xe2\x80\xac", "\\u202c"},
                                    {"\xe2\x80\xad", "\\u202d"},
                                    {"\xe2\x80\xae", "\\u202e"},
                                    {"\xe2\x81\xa6", "\\u2066"},
                                    {"\xe2\x81\xa7", "\\u2067"},
                                    {"\xe2\x81\xa8", "\\u2068"},
                                    {"\xe2\x81\xa9", "\\u2069"}});
}

std::string Grouped(int64_t count) {
  std::string digits = absl::StrCat(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Aligned(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = Shown(row[column]);
      widths[column] = std::max(widths[column], Characters(row[column]));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      table.append(row[column]).append(widths[column] - Characters(row[column]) + 2, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&table);
    table += '\n';
  }
  return table;
}

std::vector<std::string> Wrapped(std::string_view text) {
  const std::string printable = Shown(text);
  std::vector<std::string> lines;
  for (std::string_view rest = printable; !rest.empty();) {
    const std::string_view indent = lines.empty() ? "" : "  ";
    size_t end = BytesOf(rest, kLineColumns - indent.size());
    const size_t space = rest.rfind(' ', end);
    if (end < rest.size() && space != std::string_view::npos) end = space;
    lines.push_back(absl::StrCat(indent, rest.substr(0, end)));
    rest = absl::StripLeadingAsciiWhitespace(rest.substr(end));
  }
  return lines;
}

absl::Status WithLines(absl::Status error) {
  error.SetPayload(kHasLinesPayload, absl::Cord());
  return error;
}

std::string OneLine(std::string_view error) {
  const size_t end = error.find('\n');
  if (end == std::string_view::npos) return std::string(error);
  return absl::StrCat(error.substr(0, end), " ... ", error.substr(error.rfind('\n') + 1));
}

void SayError(const absl::Status& error) {
  std::vector<std::string_view> lines = {error.message()};
  if (error.GetPayload(kHasLinesPayload)) lines = absl::StrSplit(error.message(), '\n');
  for (size_t i = 0; i < lines.size(); ++i) Say(absl::StrCat(i == 0 ? "cleave: " : "  ", lines[i]));
}

void Say(std::string_view message) {
  std::fprintf(stderr, "%s%s\n", LiveLineWidth() > 0 ? kEraseLine : "", Shown(message).c_str());
}

int LiveLineWidth() {
  const char* kind = std::getenv("TERM");
  winsize size = {};
  if ((kind != nullptr && std::string_view(kind) == "dumb") ||
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) {
    return 0;
  }
  // Writing in the last column wraps the line on some terminals.
  return (size.ws_col > 0 ? size.ws_col : 80) - 1;
}

void ShowLiveLine(std::string_view text) {
  const size_t width = LiveLineWidth();
  if (width == 0) return;
  std::string line = Shown(text);
  while (Characters(line) > width) line.pop_back();
  std::fprintf(stderr, "%s%s", kEraseLine, line.c_str());
}

}  // namespace cleave
