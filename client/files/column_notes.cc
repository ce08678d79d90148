#include "client/files/column_notes.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/columns.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

bool NamesSum(std::string_view id) {
  static constexpr std::array kWords = {"total", "totals", "total:", "grand total", "sum"};
  return std::ranges::any_of(kWords,
                             [id](const char* word) { return absl::EqualsIgnoreCase(id, word); });
}

// Returns whether it found one.
bool NoteSeparateAccent(const v1::RowOrigin& origin, const v1::ValueColumn& values,
                        const Note& note) {
  // The first byte of U+0300 to U+033F, which are the usual accents.
  const size_t place = values.ends().empty() ? std::string::npos : values.data().find('\xcc');
  if (place == std::string::npos) return false;
  const std::span ends = ValuesIn<uint32_t>(values.ends());
  const size_t row = std::ranges::upper_bound(ends, place) - ends.begin();
  const size_t start = row == 0 ? 0 : ends[row - 1];
  note(absl::StrCat(
      origin.file(), ", row ", origin.first_row() + row, ": ",
      Quoted(values.data().substr(start, ends[row] - start)),
      " has an accent as a character of its own (NFD). Text is compared byte for byte, "
      "so every file must spell it that way"));
  return true;
}

}  // namespace

ChunkSink NotingSeparateAccents(const ChunkSink& sink, const Note& note) {
  return [&sink, &note, noted = false](const v1::ImportDatasetRequest& request) mutable {
    const v1::VertexChunk& vertices = request.vertices();
    const v1::EdgeChunk& edges = request.edges();
    noted = noted || NoteSeparateAccent(vertices.origin(), vertices.ids(), note) ||
            NoteSeparateAccent(vertices.origin(), vertices.labels(), note) ||
            NoteSeparateAccent(edges.origin(), edges.attributes().labels(), note) ||
            NoteSeparateAccent(edges.origin(), edges.sources(), note) ||
            NoteSeparateAccent(edges.origin(), edges.destinations(), note);
    return sink(request);
  };
}

void NoteUnused(const Table& table, const std::vector<int>& used, std::string_view advice,
                const Note& note) {
  constexpr size_t kMostShown = 12;
  std::vector<bool> is_used(table.columns().size());
  for (const int column : used) {
    if (column != kNoColumn) is_used[column] = true;
  }
  std::vector<std::string> names;
  for (int column = 0; column < std::ssize(is_used); ++column) {
    const std::string& name = table.columns()[column].name;
    if (is_used[column] || name.empty() || IsRowIndex(name, column)) continue;
    if (names.size() <= kMostShown)
      names.push_back(names.size() < kMostShown ? Quoted(name) : "...");
  }
  if (names.empty()) return;
  note(absl::StrCat(table.name(), ": not used: ", absl::StrJoin(names, ", "), ". ", advice));
}

std::string IntegerWatch::Cell::Where() const { return absl::StrCat(file, ", row ", row, ": "); }

void IntegerWatch::Add(const v1::ValueColumn& values, const std::string& file, int64_t first_row) {
  last_ = {};
  if (values.kind() != v1::ValueColumn::KIND_UNTYPED) return;
  const std::span ends = ValuesIn<uint32_t>(values.ends());
  for (size_t row = 0, start = 0; row < ends.size(); start = ends[row++]) {
    if (!values.missing().empty() && values.missing()[row] != 0) continue;
    const std::string_view text = std::string_view(values.data()).substr(start, ends[row] - start);
    const auto cell = [&] {
      return Cell{file, first_row + std::ssize(ends.first(row)), std::string(text)};
    };
    if (row + 1 == ends.size()) last_ = cell();
    if (IsPlainInteger(text)) {
      ++integers_;
    } else if (words_++ == 0) {
      first_word_ = cell();
    }
  }
}

absl::Status IntegerWatch::CheckLastRow(const Note& note) const {
  if (!NamesSum(last_.text)) return absl::OkStatus();
  const std::string problem = absl::StrCat(last_.Where(), Quoted(last_.text),
                                           " looks like a row of sums; delete it, or if ",
                                           "it is a vertex, say 'text: [id]' in dataset.yaml");
  if (words_ == 1 && integers_ > 1) return BadInput(problem);
  note(problem);
  return absl::OkStatus();
}

void IntegerWatch::Report(const Note& note) const {
  if (words_ == 0 || (words_ > integers_ && !LooksLikeNumber(first_word_.text))) return;
  std::string advice = absl::StrCat("'text: [", role_, "]' in dataset.yaml says that it is meant");
  if (role_ == "label") {
    advice += LooksAbsent(first_word_.text)
                  ? absl::StrCat(", and 'missing: [", Printable(first_word_.text),
                                 "]' that it is no label")
                  : ", and 'values: [label]' that labels are quantities";
  }
  note(absl::StrCat(first_word_.Where(), Quoted(first_word_.text),
                    " is not a plain integer, so every ", role_, " is text. ", advice));
}

}  // namespace cleave
