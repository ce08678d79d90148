#include "client/files/init/key_search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

namespace cleave {
namespace {

// How many of a column's distinct values are looked for among the ids while candidates are
// compared.
constexpr size_t kMostProbes = 1000;
// The share of those that must be found if the names agree, if they do not, and if it could well
// be chance, as it is among consecutive integers.
constexpr double kSomeContained = 0.5;
constexpr double kMostContained = 0.9;
constexpr double kAllContained = 0.995;
// Below so many distinct values, agreement of integers says nothing.
constexpr size_t kLeastSparseValues = 5;
constexpr size_t kLeastDenseValues = 30;
// A key to consecutive integers reaches within this share of their first and their last, and its
// values are on average within this share of their middle.
constexpr double kEndMargin = 0.05;
constexpr double kMiddleMargin = 0.1;

// How well a column's name fits the ids that it might refer to, from the worst.
enum class NameFit { kNone, kSameAsId, kEndsInTable, kTable };

// A column of one of the tables.
struct TableColumn {
  const ColumnSample& operator*() const { return table->columns[column]; }
  const ColumnSample* operator->() const { return &table->columns[column]; }

  const TableSample* table;
  int column;
};

struct KeyCandidate {
  // The better has the better name, then more of its values found, then fewer ids left over.
  auto Rank() const { return std::tuple(fit, contained, -ids.table->rows); }

  TableColumn key;
  TableColumn ids;
  NameFit fit;
  double contained;
};

// As "id" and "customer_id" are in a table of customers.
bool IsNamedAsOwnId(TableColumn column) {
  if (IsNamedForLabels(*column.table) || !column->IsUnique() || !column->MayHoldIds()) return false;
  return column->words.Is({"id"}) ||
         std::ranges::any_of(Singulars(column.table->name), [&](const std::string& row) {
           const std::string own = NameWords(row).joined();
           return column->words.Is({own + "id", own + "key"});
         });
}

bool MayBeId(TableColumn column) {
  if (!column->IsUnique() || !column->MayHoldIds() || column->words.SuggestsTime()) return false;
  if (column->words.Is({"label", "split"})) return false;
  return column.column == 0 || column->numbers < column->present || IsNamedAsOwnId(column) ||
         column->words.SuggestsId(/*loosely=*/true);
}

NameFit FitOfName(TableColumn key, TableColumn ids) {
  const std::string& name = key->words.joined();
  NameFit fit = NameFit::kNone;
  if (name == ids->words.joined() && name != "id" && key->words.SuggestsId(/*loosely=*/true)) {
    fit = NameFit::kSameAsId;
  }
  for (const std::string& row : Singulars(ids.table->name)) {
    const std::string table = NameWords(row).joined();
    if (table.empty()) continue;
    // A column called "orders" is a count of them.
    if (name == table && !name.ends_with('s')) return NameFit::kTable;
    for (const std::string& ending : {table + "id", table + "key", table + ids->words.joined()}) {
      if (name == ending) return NameFit::kTable;
      if (name.ends_with(ending)) fit = NameFit::kEndsInTable;
    }
  }
  return fit;
}

double ShareContained(const ColumnSample& key, const ColumnSample& ids, size_t probes) {
  probes = std::min(key.distinct.size(), probes);
  double found = 0;
  for (size_t probe = 0; probe < probes; ++probe) {
    const int64_t value = key.distinct[probe * key.distinct.size() / probes];
    found += std::ranges::binary_search(ids.distinct, value) ? 1 : 0;
  }
  return found / static_cast<double>(probes);
}

// The share of the ids that are less than `value`.
double RankAmong(const ColumnSample& ids, int64_t value) {
  const auto place = std::ranges::lower_bound(ids.distinct, value) - ids.distinct.begin();
  return static_cast<double>(place) / static_cast<double>(ids.distinct.size());
}

// Whether most integers are no ids, in the middle half of the key's values. Its outliers would
// make any ids seem sparse.
bool AreSparseAround(const ColumnSample& ids, const ColumnSample& key) {
  const int64_t low = key.distinct[key.distinct.size() / 4];
  const int64_t high = key.distinct[key.distinct.size() * 3 / 4];
  const double between =
      (RankAmong(ids, high) - RankAmong(ids, low)) * static_cast<double>(ids.distinct.size());
  return between < (static_cast<double>(high) - static_cast<double>(low)) / 2;
}

// Ages, counts and ranks all lie among the ids 1 to 1000. So integers are a key only if the ids are
// too sparse for that to be chance, or if they are spread over the ids from end to end.
bool IntegersAgree(const KeyCandidate& candidate) {
  const ColumnSample& key = *candidate.key;
  const ColumnSample& ids = *candidate.ids;
  if (key.distinct.size() >= kLeastSparseValues && AreSparseAround(ids, key)) return true;
  if (candidate.contained < kAllContained || key.IsUnique()) return false;
  const bool named = key.words.SuggestsId(/*loosely=*/true);
  if (candidate.key.table == candidate.ids.table) {
    return named && key.words.Has({"parent", "manager", "supervisor", "reply", "referred"});
  }
  if (RankAmong(ids, key.distinct.front()) > kEndMargin ||
      RankAmong(ids, key.distinct.back()) < 1 - kEndMargin)
    return false;
  if (named) return true;
  double ranks = 0;
  for (const int64_t value : key.values) ranks += RankAmong(ids, value);
  const double mean = ranks / static_cast<double>(key.present);
  return key.distinct.size() >= kLeastDenseValues && std::abs(mean - 0.5) < kMiddleMargin;
}

bool IsConvincing(const KeyCandidate& candidate) {
  const TableColumn key = candidate.key;
  const TableColumn ids = candidate.ids;
  const bool integers = key->AllAre(key->integers);
  const bool of_labels = IsNamedForLabels(*key.table);
  // Of two tables with the same ids, the smaller refers to the larger.
  if (candidate.fit < NameFit::kEndsInTable && key->IsUnique() && !of_labels &&
      std::pair(key.table->rows, ids.table) >= std::pair(ids.table->rows, key.table)) {
    return false;
  }
  if (candidate.fit != NameFit::kNone) {
    // The ids may well lie beyond the sample.
    const bool unseen = ids.table->has_more_rows && integers == ids->AllAre(ids->integers) &&
                        (IsNamedAsOwnId(ids) || ids->words.joined() == key->words.joined());
    return unseen || candidate.contained >= kSomeContained ||
           (candidate.fit == NameFit::kTable && candidate.contained > 0);
  }
  if (candidate.contained < kMostContained || key->distinct.size() < 2) return false;
  if (!integers) return !ids->AllAre(ids->integers);
  if (of_labels && key->words.Is({"id"})) return true;
  return (key->words.SuggestsEnd() && !of_labels) || IntegersAgree(candidate);
}

std::optional<KeyCandidate> BestCandidate(TableColumn key,
                                          const std::vector<TableColumn>& all_ids) {
  std::optional<KeyCandidate> best;
  if (!key->MayHoldIds() || IsNamedAsOwnId(key) || key->words.Is({"label", "split"})) return best;
  for (const TableColumn ids : all_ids) {
    if (ids.table == key.table && (ids.column == key.column || key->IsUnique())) continue;
    const KeyCandidate candidate = {key, ids, FitOfName(key, ids),
                                    ShareContained(*key, *ids, kMostProbes)};
    if ((!best || candidate.Rank() > best->Rank()) && IsConvincing(candidate)) best = candidate;
  }
  return best;
}

// The best candidate of every column that has one.
std::vector<KeyCandidate> KeysTo(const std::vector<TableColumn>& all_ids,
                                 const std::vector<TableSample>& tables) {
  std::vector<KeyCandidate> candidates;
  for (const TableSample& table : tables) {
    for (int column = 0; column < std::ssize(table.columns); ++column) {
      if (const auto best = BestCandidate({&table, column}, all_ids)) candidates.push_back(*best);
    }
  }
  return candidates;
}

// Prefers a column that keys refer to, then one that is named as an id, and then the first.
int ChooseId(const TableSample& table, const std::vector<KeyCandidate>& candidates) {
  int id = kNoColumn;
  std::tuple<bool, bool, bool, bool> best;
  for (int place = 0; place < std::ssize(table.columns); ++place) {
    const TableColumn column = {&table, place};
    if (!MayBeId(column)) continue;
    const auto is_some = [&](TableColumn KeyCandidate::* end) {
      return std::ranges::any_of(candidates, [&](const KeyCandidate& candidate) {
        return (candidate.*end).table == &table && (candidate.*end).column == place &&
               (end == &KeyCandidate::key || !candidate.key.table->in_subfolder);
      });
    };
    const bool is_free = !is_some(&KeyCandidate::key);
    const std::tuple rank(is_some(&KeyCandidate::ids), IsNamedAsOwnId(column),
                          is_free && column->words.SuggestsId(), is_free && place == 0);
    if (rank <= best) continue;
    best = rank;
    id = place;
  }
  return id;
}

}  // namespace

bool TableKeys::IsKey(int column) const {
  return std::ranges::count(keys, column, &FoundKey::column) > 0;
}

bool IsNamedForLabels(const TableSample& table) {
  return table.words.Has({"target", "targets", "label", "labels"}) ||
         table.words.Is({"train", "val", "valid", "validation", "test"});
}

std::vector<TableKeys> FindKeys(const std::vector<TableSample>& tables) {
  // A first search among all unique columns shows which of a table's are referred to.
  std::vector<TableColumn> ids;
  for (const TableSample& table : tables) {
    if (table.in_subfolder || IsNamedForLabels(table)) continue;
    for (int column = 0; column < std::ssize(table.columns); ++column) {
      if (MayBeId({&table, column})) ids.push_back({&table, column});
    }
  }
  const std::vector<KeyCandidate> votes = KeysTo(ids, tables);
  std::vector<TableKeys> found(tables.size());
  for (size_t index = 0; index < tables.size(); ++index) {
    found[index].id = ChooseId(tables[index], votes);
  }
  const auto index_of = [&](TableColumn column) {
    return static_cast<int>(column.table - tables.data());
  };
  std::erase_if(ids,
                [&](TableColumn column) { return found[index_of(column)].id != column.column; });
  for (const KeyCandidate& key : KeysTo(ids, tables)) {
    found[index_of(key.key)].keys.push_back(
        {key.key.column, index_of(key.ids), key.fit != NameFit::kNone,
         ShareContained(*key.key, *key.ids, key.key->distinct.size())});
  }
  return found;
}

}  // namespace cleave
