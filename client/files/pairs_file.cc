#include "client/files/pairs_file.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "arrow/array/builder_primitive.h"
#include "client/files/columns.h"
#include "client/files/row_run.h"
#include "client/files/table_file.h"

namespace cleave {
namespace {

absl::StatusOr<std::vector<std::string>> ReadTextColumn(const RowRun& run, int column) {
  v1::ValueColumn values;
  CLEAVE_RETURN_IF_ERROR(run.Values(column, /*optional=*/false, values));
  std::vector<std::string> texts;
  if (values.kind() == v1::ValueColumn::KIND_INTEGER) {
    for (const int64_t value : ValuesIn<int64_t>(values.data()))
      texts.push_back(absl::StrCat(value));
    return texts;
  }
  for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(values.ends())) {
    texts.push_back(values.data().substr(start, end - start));
    start = end;
  }
  return texts;
}

arrow::Result<NamedArrays> PairColumns(std::span<const ScoredPair> pairs, bool integer_ids,
                                       bool with_types) {
  NamedArrays columns;
  for (const auto& [name, end] :
       {std::pair("src", &ScoredPair::source), {"dst", &ScoredPair::destination}}) {
    arrow::StringBuilder text;
    arrow::Int64Builder integers;
    for (const ScoredPair& pair : pairs) {
      ARROW_RETURN_NOT_OK(integer_ids ? integers.Append(std::stoll(pair.*end))
                                      : text.Append(pair.*end));
    }
    ARROW_ASSIGN_OR_RAISE(const auto ids, integer_ids ? integers.Finish() : text.Finish());
    columns.emplace_back(name, ids);
  }
  arrow::StringBuilder types;
  arrow::FloatBuilder scores;
  for (const ScoredPair& pair : pairs) {
    ARROW_RETURN_NOT_OK(types.Append(pair.type));
    ARROW_RETURN_NOT_OK(scores.Append(pair.score));
  }
  if (with_types) columns.emplace_back("type", types.Finish().ValueOrDie());
  columns.emplace_back("score", scores.Finish().ValueOrDie());
  return columns;
}

}  // namespace

absl::StatusOr<PairsFile> PairsFile::Read(const std::filesystem::path& path,
                                          const std::string& type) {
  EdgeSource source;
  source.type = type;
  CLEAVE_ASSIGN_OR_RETURN(const std::shared_ptr<Table> table, source.Open(path));
  // Here, since no dataset.yaml can rename them.
  for (const char* end : {"src", "dst"}) CLEAVE_RETURN_IF_ERROR(table->Require(end).status());
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
  PairsFile file;
  std::vector<int64_t> row_numbers;
  const auto add = [&](const RowRun& run) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const auto sources, ReadTextColumn(run, roles.at("src")));
    CLEAVE_ASSIGN_OR_RETURN(const auto destinations, ReadTextColumn(run, roles.at("dst")));
    std::vector<std::string> names(run.rows(), type);
    if (roles.at("type") != kNoColumn) {
      CLEAVE_ASSIGN_OR_RETURN(names, ReadTextColumn(run, roles.at("type")));
    }
    for (int64_t row = 0; row < run.rows(); ++row) {
      file.pairs.push_back({sources[row], destinations[row], names[row]});
      row_numbers.push_back(run.first_row() + row);
    }
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(
      ScanRuns(*table, {roles.at("src"), roles.at("dst"), roles.at("type")}, 0, add));
  file.bad_cell = [table, roles, rows = std::move(row_numbers)](size_t pair, const char* column,
                                                                const std::string& why) {
    return table->BadCell(rows[pair], roles.at(column), why);
  };
  return file;
}

absl::Status SavePairs(const TableTarget& target, const std::vector<ScoredPair>& pairs,
                       const IdFormat& ids) {
  constexpr size_t kRowsAtOnce = 1 << 16;
  CLEAVE_ASSIGN_OR_RETURN(const auto file, TableFile::Create(target));
  file->SetIdType(ids.given_type);
  const bool with_types =
      std::ranges::any_of(pairs, [](const auto& pair) { return !pair.type.empty(); });
  for (size_t first = 0; first == 0 || first < pairs.size(); first += kRowsAtOnce) {
    const std::span some =
        std::span(pairs).subspan(first, std::min(kRowsAtOnce, pairs.size() - first));
    CLEAVE_RETURN_IF_ERROR(file->Add(PairColumns(some, ids.integers, with_types)));
  }
  return file->Finish();
}

}  // namespace cleave
