#include "client/files/formats/networkx.h"

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/files/line_reader.h"

namespace cleave {
namespace {

using Pieces = std::vector<std::string_view>;

struct EdgeLine {
  Pieces ends;
  std::map<std::string_view, std::string_view> attributes;
};

// Cuts at each `mark` that is not within quotes or brackets.
Pieces CutOutside(std::string_view text, char mark) {
  Pieces pieces;
  size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == '\\') ++i;
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == mark && depth == 0) {
      pieces.push_back(text.substr(start, i - start));
      start = i + 1;
    } else {
      depth += (absl::StrContains("([{", c) ? 1 : 0) - (absl::StrContains(")]}", c) ? 1 : 0);
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

// Without quotes, or the "np.float64(...)" that NumPy 2 prints.
std::string_view Bare(std::string_view value) {
  value = absl::StripAsciiWhitespace(value);
  if (value.starts_with("np.") && value.ends_with(')')) {
    value.remove_suffix(1);
    value.remove_prefix(value.find('(') + 1);
  }
  const bool quoted = value.size() >= 2 && (value[0] == '\'' || value[0] == '"');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

absl::StatusOr<EdgeLine> ParseEdge(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  const size_t brace = HasAttributes(line) ? line.find('{') : line.size();
  // Whatever stands before the dictionary is the file's delimiter.
  const bool delimited = brace > 0 && absl::StrContains("\t,;|", line[brace - 1]);
  EdgeLine edge;
  edge.ends = absl::StrSplit(line.substr(0, brace), delimited ? line[brace - 1] : ' ',
                             absl::SkipWhitespace());
  if (edge.ends.size() != 2) {
    return BadInput(Quoted(line),
                    " is not two ids and a dictionary. If ids have blanks, write the "
                    "file with delimiter='\\t'");
  }
  if (line.size() - brace <= 2) return edge;
  for (const std::string_view entry :
       CutOutside(line.substr(brace + 1, line.size() - brace - 2), ',')) {
    const Pieces sides = CutOutside(entry, ':');
    if (sides.size() < 2)
      return BadInput(Quoted(entry), " is not an attribute such as 'weight': 1");
    edge.attributes[Bare(sides[0])] = Bare(entry.substr(sides[0].size() + 1));
  }
  return edge;
}

// `columns` are "src", "dst" and then attributes.
absl::StatusOr<std::string> AsRow(const std::vector<std::string>& columns, std::string_view line) {
  CLEAVE_ASSIGN_OR_RETURN(EdgeLine edge, ParseEdge(line));
  edge.attributes.emplace("weight", "1");  // As NetworkX takes it.
  Pieces fields = edge.ends;
  for (size_t i = fields.size(); i < columns.size(); ++i)
    fields.push_back(edge.attributes[columns[i]]);
  return absl::StrJoin(fields, ",", [](std::string* row, std::string_view field) {
    absl::StrAppend(row, "\"",
                    absl::StrReplaceAll(absl::StripAsciiWhitespace(field), {{"\"", "\"\""}}), "\"");
  });
}

}  // namespace

bool HasAttributes(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  // An id may be in braces too, as a GUID is.
  return line.ends_with("{}") ||
         (line.ends_with('}') && (absl::StrContains(line, "{'") || absl::StrContains(line, "{\"")));
}

absl::StatusOr<TextOptions> AttributesAsColumns(const Input& input, const Note& note) {
  constexpr size_t kMostNoted = 12;
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(input));
  std::set<std::string> used;
  std::set<std::string> unused;
  while (true) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    // Reading the table reports a bad line.
    const absl::StatusOr<EdgeLine> edge = ParseEdge(lines.line());
    if (!edge.ok() || lines.line().starts_with('#')) continue;
    for (const auto& [name, value] : edge->attributes) {
      if (name == "weight" || name == "time" || name == "type") {
        used.emplace(name);
      } else if (unused.size() < kMostNoted) {
        unused.insert(Quoted(name));
      }
    }
  }
  if (!unused.empty()) note(input.name() + ": not used: the edges' " + absl::StrJoin(unused, ", "));
  TextOptions options = {.columns = {"src", "dst"}, .delimiter = ','};
  options.columns.insert(options.columns.end(), used.begin(), used.end());
  options.rewrite = std::bind_front(AsRow, options.columns);
  return options;
}

}  // namespace cleave
