#include "client/files/column_kinds.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/files/columns.h"
#include "client/files/row_run.h"
#include "common/columns/columns.h"
#include "common/status.h"

namespace cleave {
namespace {

using Kind = v1::Column::Kind;

bool HasOnly(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// As "[0.5, 1]" does. A list that is `bare` needs no brackets.
bool LooksLikeList(std::string_view text, bool bare) {
  // An interval such as "(0, 5]" is a category.
  const auto within = [text](char open, char close) {
    return text.starts_with(open) && text.ends_with(close);
  };
  return (bare || within('[', ']') || within('(', ')') || within('{', '}')) &&
         HasOnly(text, "[](){}0123456789+-.,;eE \t\r\nnaN");
}

// As "31/01/2024" does, which some would write "01/31/2024".
bool LooksLikeLocalDate(std::string_view text) {
  const std::string_view date = text.substr(0, text.find(' '));
  const auto marks = [date](char mark) { return std::ranges::count(date, mark); };
  return date.size() >= 6 && date.size() <= 10 && HasOnly(date, "0123456789/.-") &&
         (marks('/') == 2 || marks('.') == 2 || marks('-') == 2);
}

// What a column's cells look like, over every file of a type.
struct Tally {
  void Count(std::string_view text, bool typed) {
    const bool digit_first = !text.empty() && absl::ascii_isdigit(text[0]);
    if (!digit_first && LooksAbsent(text)) return;
    if (!typed && LooksLikeNumber(text) && (!may_be_bare_list || ParseNumber(text, mark))) {
      ++numbers;
    } else if (IsDate(text)) {
      ++dates;
    } else if (LooksLikeList(text, may_be_bare_list)) {
      ++lists;
    } else {
      if (words++ == 0) first_word = text;
      has_several_words = has_several_words || text != first_word;
      if (split_names + 1 == words) CountSplitName(text);
      local_dates += digit_first && LooksLikeLocalDate(text) ? 1 : 0;
      has_typed_words = has_typed_words || typed;
    }
  }

  void CountSplitName(std::string_view text) {
    const std::optional<int> split = ParseSplit(text);
    split_names += split ? 1 : 0;
    has_train = has_train || split == v1::SPLIT_TRAIN;
  }

  bool HoldsSplits() const { return has_train && split_names == words + numbers + dates + lists; }

  // Whether it is mostly numbers, but with too many different words for those to be slips or one
  // marker of missing values, as a race's places have "R" and "D" among them.
  bool MixesWordsWithNumbers() const {
    constexpr int64_t kLeastWords = 20;
    constexpr int64_t kMostNumbersForEachWord = 9;
    return has_several_words && words >= kLeastWords && numbers >= words &&
           numbers <= words * kMostNumbersForEachWord;
  }

  // Unspecified if it can be no feature.
  Kind Inferred() const {
    if (unreadable) return v1::Column::KIND_UNSPECIFIED;
    if (lists > 0 && (may_be_bare_list ? lists + numbers >= words : numbers + words == 0)) {
      return v1::Column::KIND_VECTOR;
    }
    if (MixesWordsWithNumbers()) return v1::Column::KIND_CATEGORY;
    if (numbers > 0 && numbers >= words + dates + lists) return v1::Column::KIND_NUMBER;
    if (dates > 0 && dates >= words + numbers && !has_typed_words)
      return v1::Column::KIND_TIMESTAMP;
    return v1::Column::KIND_CATEGORY;
  }

  std::string name;
  bool is_open = false;  // Whether a source has it that does not list its features.
  bool may_be_bare_list = false;
  DecimalMark mark = DecimalMark::kPoint;
  int64_t numbers = 0;
  int64_t dates = 0;
  int64_t lists = 0;
  int64_t words = 0;
  int64_t local_dates = 0;  // Among the words.
  int64_t split_names = 0;  // Among the words, up to the first that is none.
  std::string first_word = {};
  bool has_several_words = false;
  bool has_train = false;
  bool has_typed_words = false;
  bool has_typed_lists = false;
  bool unreadable = false;
};

using KindsByName = std::map<std::string, Kind>;  // In lower case.

class FeatureSurvey {
 public:
  explicit FeatureSurvey(const TableSources& sources) : sources_(sources) {}

  absl::Status Add(Table& table, const TableSource& source) {
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> candidates, FeatureCandidates(table, source));
    // A later file may order its columns, and spell them, another way.
    std::map<int, Tally*> tally_of;
    for (Tally& tally : tallies_) {
      CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(tally.name));
      tally_of.emplace(column, &tally);
    }
    std::vector<int> scanned;
    for (const int column : candidates) {
      const std::string& name = table.columns()[column].name;
      const ColumnType type = table.columns()[column].type;
      if (type == ColumnType::kUntyped || type == ColumnType::kText) scanned.push_back(column);
      if (name.empty()) continue;
      if (!tally_of.contains(column)) {
        tally_of[column] = &tallies_.emplace_back(Tally{name});
        by_lower_case_name_.emplace(absl::AsciiStrToLower(name), tally_of[column]);
      }
      Tally& tally = *tally_of[column];
      tally.is_open = tally.is_open || !source.feature_columns;
      tally.may_be_bare_list =
          source.bare_lists || (source.feature_columns && candidates.size() == 1);
      tally.mark = table.decimal_mark();
      tally.numbers +=
          type == ColumnType::kInteger || type == ColumnType::kReal || type == ColumnType::kDigits
              ? 1
              : 0;
      tally.dates += type == ColumnType::kTime ? 1 : 0;
      tally.lists += type == ColumnType::kList ? 1 : 0;
      tally.has_typed_lists = tally.has_typed_lists || type == ColumnType::kList;
      tally.unreadable = tally.unreadable || type == ColumnType::kOther;
    }
    if (scanned.empty()) return absl::OkStatus();
    return table.Scan(scanned, [&](const RowBatch& batch) {
      for (const int column : scanned) {
        const Cells& cells = batch.columns[column];
        const auto tally = tally_of.find(column);
        if (tally != tally_of.end()) {
          const bool typed = table.columns()[column].type == ColumnType::kText;
          for (size_t row = 0; row < cells.ends.size(); ++row)
            tally->second->Count(cells.Text(row), typed);
        } else if (!cells.text.empty()) {
          const size_t row = std::ranges::upper_bound(cells.ends, 0U) - cells.ends.begin();
          return table.BadCell(batch.row_numbers[row], column,
                               "has a value, but the header gives the column no name");
        }
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<v1::Column>> ColumnsOf(const TableSource& source) const {
    std::vector<const Tally*> chosen;
    for (const std::string& name : source.feature_columns.value_or(std::vector<std::string>())) {
      chosen.push_back(&TallyNamed(name));
    }
    for (const Tally& tally : tallies_) {
      if (!source.feature_columns && tally.is_open) chosen.push_back(&tally);
    }
    const ColumnIndex stored(source.stored_columns);
    KindsByName kinds;
    for (const auto& [name, kind] : source.kinds) kinds.emplace(absl::AsciiStrToLower(name), kind);
    std::vector<v1::Column> columns;
    for (const Tally* tally : chosen) {
      CLEAVE_ASSIGN_OR_RETURN(v1::Column column, Describe(*tally, source, kinds, stored));
      if (column.kind() != v1::Column::KIND_UNSPECIFIED) columns.push_back(std::move(column));
    }
    return columns;
  }

  void NoteLocalDates(const Note& note) const {
    for (const Tally& tally : tallies_) {
      if (tally.local_dates * 2 <= tally.words + tally.numbers + tally.dates) continue;
      note(absl::StrCat(
          "column ", Quoted(tally.name),
          " is not read as timestamps, since its dates could have the day or the month "
          "first; write them as in 2024-01-31"));
    }
  }

  void NoteMixedColumns(const Note& note) const {
    for (const Tally& tally : tallies_) {
      const auto settles = [&](const TableSource* source) {
        return source->appends || source->KindOf(tally.name).has_value();
      };
      if (!tally.MixesWordsWithNumbers() || std::ranges::any_of(sources_, settles)) continue;
      note(absl::StrCat("column ", Quoted(tally.name),
                        " has many words among its numbers, such as ", Quoted(tally.first_word),
                        ", so it is not read as numbers"));
    }
  }

 private:
  // A tally of that name must exist, perhaps in another case.
  const Tally& TallyNamed(const std::string& name) const {
    const auto [first, last] = by_lower_case_name_.equal_range(absl::AsciiStrToLower(name));
    const auto exact =
        std::find_if(first, last, [&](const auto& entry) { return entry.second->name == name; });
    return *(exact == last ? first : exact)->second;
  }

  // Its kind is unspecified if it is to be left unused.
  absl::StatusOr<v1::Column> Describe(const Tally& tally, const TableSource& source,
                                      const KindsByName& kinds, const ColumnIndex& stored) const {
    v1::Column column;
    column.set_name(tally.name);
    const bool is_matrix = absl::EqualsIgnoreCase(tally.name, kUnnamedVector);
    const auto named = kinds.find(absl::AsciiStrToLower(tally.name));
    const bool stated = named != kinds.end();
    column.set_kind(is_matrix ? v1::Column::KIND_VECTOR : tally.Inferred());
    if (source.of_edges && tally.HoldsSplits()) column.clear_kind();
    if (stated) column.set_kind(named->second);
    // A column that is only listed is wanted, but may yet prove to be text.
    column.set_stated(stated || (source.feature_columns && IsNumeric(column)));
    if (source.feature_columns && column.kind() == v1::Column::KIND_UNSPECIFIED) {
      column.set_kind(v1::Column::KIND_CATEGORY);  // Reading it says what is wrong with its type.
    }
    if (stated && column.kind() == v1::Column::KIND_TEXT) column.set_text_model(source.text_model);
    const ColumnIndex::Place* place = stored.Find(column.name());
    if (place != nullptr) {
      // The kind of an empty column was a guess. If it was wrong, the store says so.
      const bool guessed = place->column->left_out() == v1::Column::LEFT_OUT_EMPTY &&
                           tally.numbers + tally.dates + tally.lists > 0;
      if (!guessed) column.set_kind(place->column->kind());
      column.set_text_model(place->column->text_model());
    } else if (source.appends && !is_matrix &&
               (column.kind() != v1::Column::KIND_NUMBER ||
                stored.Find(kUnnamedVector) != nullptr) &&
               !source.feature_columns && !StandsForMatrix(column, stored)) {
      // The store refuses a new number, which may be a renamed one. Others are only noted.
      column.clear_kind();
    }
    if (!column.text_model().empty()) {
      column.set_kind(v1::Column::KIND_VECTOR);
    } else if (column.kind() == v1::Column::KIND_NUMBER) {
      column.set_width(1);
    } else if (column.kind() == v1::Column::KIND_VECTOR) {
      const bool wanted = is_matrix || column.stated() || source.appends;
      CLEAVE_RETURN_IF_ERROR(MeasureVector(tally, wanted, column));
      if (column.width() == 0 && place != nullptr) column = *place->column;  // All gaps.
    }
    return column;
  }

  // Whether an append's numeric column may be part of the dataset's one unnamed matrix, which is so
  // if the append has no column called `features`.
  bool StandsForMatrix(const v1::Column& column, const ColumnIndex& stored) const {
    return IsNumeric(column) && stored.places().size() == 1 &&
           stored.Find(kUnnamedVector) != nullptr && !by_lower_case_name_.contains(kUnnamedVector);
  }

  // The first list gives the width. Unless the column is `wanted` as a vector, every list must have
  // it: lists of any length are no vectors, but text.
  absl::Status MeasureVector(const Tally& tally, bool wanted, v1::Column& column) const {
    int64_t width = 0;
    bool ragged = false;
    std::vector<float> unused;
    for (const TableSource* source : sources_) {
      for (const std::filesystem::path& file : source->files) {
        if (source->remove || ragged || (wanted && width > 0)) break;
        CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(file));
        CLEAVE_ASSIGN_OR_RETURN(const int place, table->Find(tally.name));
        if (place == kNoColumn) continue;
        const absl::Status scanned = table->Scan({place}, [&](const RowBatch& batch) {
          const absl::Status read =
              RowRun(*table, batch, 0, batch.row_numbers.size()).Lists(place, width, unused);
          ragged = !read.ok() && !wanted;
          return ragged || (read.ok() && wanted && width > 0) ? absl::CancelledError() : read;
        });
        if (!absl::IsCancelled(scanned)) CLEAVE_RETURN_IF_ERROR(scanned);
      }
    }
    column.set_width(ragged ? 0 : width);
    if (column.width() > 0) return absl::OkStatus();
    column.set_stated(false);
    column.set_kind(tally.has_typed_lists ? v1::Column::KIND_UNSPECIFIED
                                          : v1::Column::KIND_CATEGORY);
    return absl::OkStatus();
  }

  const TableSources& sources_;
  std::deque<Tally> tallies_;
  std::multimap<std::string, const Tally*> by_lower_case_name_;
};

}  // namespace

absl::StatusOr<bool> HasFeatures(const Table& table, const TableSource& source) {
  if (!source.feature_file.empty()) return true;
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> columns, FeatureCandidates(table, source));
  return std::ranges::any_of(columns,
                             [&](int column) { return !table.columns()[column].name.empty(); });
}

absl::StatusOr<std::map<const TableSource*, std::vector<v1::Column>>> FindFeatureColumns(
    const TableSources& sources, const Note& note) {
  const auto has_own = [](const TableSource* source) {
    return !source->remove && source->feature_file.empty();
  };
  FeatureSurvey survey(sources);
  for (const TableSource* source : sources | std::views::filter(has_own)) {
    for (const std::filesystem::path& file : source->files) {
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(file));
      CLEAVE_RETURN_IF_ERROR(survey.Add(*table, *source));
    }
  }
  survey.NoteLocalDates(note);
  survey.NoteMixedColumns(note);
  std::map<const TableSource*, std::vector<v1::Column>> columns;
  for (const TableSource* source : sources | std::views::filter(has_own)) {
    CLEAVE_ASSIGN_OR_RETURN(columns[source], survey.ColumnsOf(*source));
  }
  return columns;
}

void EdgeColumnNames::Add(const std::string& type, const v1::Column& column) {
  const std::string name = absl::AsciiStrToLower(Printable(column.name()));
  const auto& [first_type, first] = first_.try_emplace(name, type, column).first->second;
  if (type != first_type && (column.kind() != first.kind() || column.width() != first.width() ||
                             column.text_model() != first.text_model())) {
    clashing_.insert(name);
  }
}

std::string EdgeColumnNames::Of(const std::string& type, const std::string& name) const {
  return clashing_.contains(absl::AsciiStrToLower(name)) ? Prefix(type) + name : name;
}

}  // namespace cleave
