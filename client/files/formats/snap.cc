// SNAP's edge lists: comments that describe the graph, and then two ids a line.

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/files/formats/readers.h"
#include "client/files/line_reader.h"

namespace cleave {
namespace {

using Fields = std::vector<std::string>;

struct Preamble {
  int64_t lines = 0;
  bool undirected = false;
  bool bipartite = false;
  std::optional<int64_t> edges;
  Fields columns = {"src", "dst"};
};

Fields FieldsOf(std::string_view line) {
  const size_t mark = line.find_first_of("\t,;");
  return absl::StrSplit(line, mark == std::string_view::npos ? ' ' : line[mark],
                        absl::SkipWhitespace());
}

bool AreNumbers(const Fields& fields) {
  return fields.size() >= 2 && ParseNumber(fields[0]) && ParseNumber(fields[1]);
}

bool IsHeader(const Fields& fields, const Fields& next) {
  if (fields.size() != 2) return false;
  static constexpr std::array kUsual = {"source target", "from to", "src dst", "node1 node2"};
  return (!ParseNumber(fields[0]) && !ParseNumber(fields[1]) && AreNumbers(next)) ||
         std::ranges::any_of(kUsual, [&](const char* names) {
           return absl::EqualsIgnoreCase(fields[0] + " " + fields[1], names);
         });
}

void ReadComment(std::string_view line, Preamble& preamble) {
  const Fields words = absl::StrSplit(line, absl::ByAnyChar("#% \t"), absl::SkipEmpty());
  if (words.size() < 2) return;
  // KONECT's files say so in their first word.
  const std::string kind = preamble.lines == 0 && line.starts_with('%') ? words[0] : "";
  preamble.bipartite |= kind == "bip";
  preamble.undirected |=
      kind == "sym" || absl::StartsWithIgnoreCase(words[0] + " " + words[1], "undirected graph");
  const auto label = std::ranges::find(words, "Edges:");
  if (words.end() - label > 1) preamble.edges = ParseWholeNumber(label[1]);
}

absl::StatusOr<Preamble> ReadPreamble(const std::filesystem::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(Input(path)));
  Preamble preamble;
  std::optional<int64_t> first_tag;  // A line such as "#ml #ai".
  for (;; ++preamble.lines) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) return BadInput(lines.name(), ": has no edges");
    const std::string_view line = absl::StripAsciiWhitespace(lines.line());
    if (!line.empty() && line[0] != '#' && line[0] != '%') break;
    if (!first_tag && line.size() > 1 && absl::ascii_isalnum(line[1])) first_tag = preamble.lines;
    ReadComment(line, preamble);
  }
  const Fields fields = FieldsOf(lines.line());
  // As NetworkX writes an edge without attributes.
  if (fields.size() == 3 && fields[2] == "{}") preamble.columns.emplace_back("attributes");
  if (fields.size() > preamble.columns.size()) {
    return lines.BadLine("has ", fields.size(),
                         " fields, and a third could be a weight, a time or a type; name them in a "
                         "dataset.yaml, as in 'edges: [{file: NAME, columns: [src, dst, time]}]'");
  }
  CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
  if (IsHeader(fields, more ? FieldsOf(lines.line()) : Fields())) {
    ++preamble.lines;
  } else if (first_tag && !AreNumbers(fields)) {
    // Among text ids it could be an edge, which the table's reader refuses to guess.
    preamble.lines = *first_tag;
  }
  return preamble;
}

absl::Status SendEdgeList(const std::filesystem::path& path, const Sending& sending) {
  CLEAVE_ASSIGN_OR_RETURN(const Preamble preamble, ReadPreamble(path));
  Manifest manifest;
  EdgeSource& edges = manifest.edges.emplace_back();
  edges.files = {path};
  edges.text = {.columns = preamble.columns, .skip = preamble.lines};
  edges.undirected = sending.undirected || preamble.undirected;
  if (preamble.bipartite) {
    edges.type = "edge";
    edges.from = "left";
    edges.to = "right";
  }
  int64_t rows = 0;
  const auto count = [&](const v1::ImportDatasetRequest& request) {
    rows += request.edges().rows();
    return sending.sink(request);
  };
  CLEAVE_RETURN_IF_ERROR(SendEdgeTables(manifest, count, sending.note));
  // Not an error: people filter such files and leave the comments.
  if (rows != preamble.edges.value_or(rows)) {
    sending.note(absl::StrCat(Printable(path.string()), ": has ", rows,
                              " edges, but its comments say ", preamble.edges.value_or(0),
                              "; it may be cut short"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ForeignGraph> OpenSnap(const GraphSource& source, Manifest& /*manifest*/) {
  return ForeignGraph{{source.path}, std::bind_front(SendEdgeList, source.path)};
}

}  // namespace cleave
