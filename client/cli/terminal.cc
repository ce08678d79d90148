#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8_validity.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace cleave {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

size_t Characters(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

bool IsControl(std::string_view character) {
  return absl::ascii_iscntrl(character[0]) || (character >= "\u0080" && character <= "\u009f");
}

}  // namespace

std::string ForTerminal(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto end = std::find_if(text.begin() + 1, text.end(), StartsCharacter);
    const std::string_view character(text.begin(), end);
    const bool plain = utf8_range::IsStructurallyValid(character) && !IsControl(character);
    printable += plain ? std::string(character) : absl::CHexEscape(character);
    text.remove_prefix(character.size());
  }
  return printable;
}

std::string Grouped(int64_t count) {
  std::string digits = absl::StrCat(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Table(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = ForTerminal(row[column]);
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

void Say(std::string_view message) {
  std::fprintf(stderr, "%s%s\n", LiveLineWidth() > 0 ? kEraseLine : "",
               ForTerminal(message).c_str());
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
  std::string line = ForTerminal(text);
  while (Characters(line) > width) line.pop_back();
  std::fprintf(stderr, "%s%s", kEraseLine, line.c_str());
}

}  // namespace cleave
