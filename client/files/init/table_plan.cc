#include "client/files/init/table_plan.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

namespace cleave {
namespace {

// A few cells that are no dates do not hide a table's time. Without it a model would see the
// future, so it is better that the import names them.
constexpr double kLeastDates = 0.9;

int64_t MedianOf(const ColumnSample& column) { return column.distinct[column.distinct.size() / 2]; }

bool HoldsMostlyDates(const ColumnSample& column) {
  return column.dates > 0 &&
         static_cast<double>(column.dates) >= kLeastDates * static_cast<double>(column.present);
}

// Plain integers cannot be compared with dates, so they count only if no table `has_dates`.
bool MayBeRowTime(const ColumnSample& column, bool has_dates) {
  // These lie long before a row came to exist, or after it.
  if (column.words.Has({"dob",     "birth",    "born",      "birthday", "birthdate",
                        "updated", "modified", "last",      "end",      "ended",
                        "closed",  "deleted",  "cancelled", "canceled", "churn",
                        "churned", "expires",  "expiry",    "due",      "death"})) {
    return false;
  }
  if (HoldsMostlyDates(column)) return true;
  if (column.AllAre(column.unix_times)) return column.words.SuggestsTime();
  return !has_dates && column.AllAre(column.integers) && column.words.Is({"time", "timestamp"});
}

// Prefers a column without gaps, then a plain name, and then the earliest times.
int ChooseTime(const TableSample& table, const TablePlan& plan, bool has_dates) {
  int time = kNoColumn;
  std::tuple<bool, bool, double> best;
  for (int place = 0; place < std::ssize(table.columns); ++place) {
    const ColumnSample& column = table.columns[place];
    if (place == plan.id || plan.IsKey(place) || !MayBeRowTime(column, has_dates)) continue;
    if (column.present * 2 < table.rows) continue;
    const bool plain =
        column.words.Is({"time", "timestamp", "date", "datetime"}) || column.words.Has({"created"});
    const auto median = static_cast<double>(MedianOf(column));
    const std::tuple rank(!column.HasGaps(), plain, -median);
    if (time != kNoColumn && rank <= best) continue;
    best = rank;
    time = place;
  }
  return time;
}

bool IsMeantForLabels(const TableSample& table) {
  return IsNamedForLabels(table) || table.Find("split") != kNoColumn;
}

// A column that is named as a label, or the only other one of a table that is named for labels or
// has a split.
int ChooseLabel(const TableSample& table, const TablePlan& plan) {
  if (const int label = table.Find("label"); label != kNoColumn) return label;
  const int split = table.Find("split");
  std::vector<int> others;
  for (int place = 0; place < std::ssize(table.columns); ++place) {
    if (place == plan.id || place == plan.time || place == split || plan.IsKey(place)) continue;
    if (table.columns[place].words.Is({"target", "y", "outcome"})) return place;
    others.push_back(place);
  }
  return IsMeantForLabels(table) && others.size() == 1 ? others[0] : kNoColumn;
}

// The singular that a column of the table spells out, as "movieId" does, or else the likeliest.
std::string RowName(const TableSample& table) {
  const std::vector<std::string> names = Singulars(table.name);
  for (size_t i = 0; i + 1 < names.size(); ++i) {
    const std::string id = NameWords(names[i]).joined() + "id";
    const auto spells = [&](const ColumnSample& column) { return column.words.Is({id}); };
    if (std::ranges::any_of(table.columns, spells)) return names[i];
  }
  return names.front();
}

bool PairsAreUnique(const ColumnSample& first, const ColumnSample& second) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  pairs.reserve(first.values.size());
  for (size_t row = 0; row < first.values.size(); ++row) {
    pairs.emplace_back(first.values[row], second.values[row]);
  }
  std::ranges::sort(pairs);
  return std::ranges::adjacent_find(pairs) == pairs.end();
}

class TablePlanner {
 public:
  explicit TablePlanner(const std::vector<TableSample>& tables)
      : tables_(tables), plans_(tables.size()) {}

  std::vector<TablePlan> Plan() && {
    const std::vector<TableKeys> keys = FindKeys(tables_);
    const bool has_dates = std::ranges::any_of(tables_, [](const TableSample& table) {
      return std::ranges::any_of(table.columns, HoldsMostlyDates);
    });
    for (size_t index = 0; index < tables_.size(); ++index) {
      TablePlan& plan = plans_[index];
      static_cast<TableKeys&>(plan) = keys[index];
      plan.time = ChooseTime(tables_[index], plan, has_dates);
      if (!tables_[index].in_subfolder) NameType(tables_[index], plan);
    }
    for (const bool named : {true, false}) {
      for (size_t index = 0; index < tables_.size(); ++index) {
        if (IsNamedForLabels(tables_[index]) != named) continue;
        ChooseUse(tables_[index], plans_[index]);
        has_named_task_ = has_named_task_ || (named && plans_[index].GivesLabels());
      }
    }
    ChooseTimeGivers();
    return std::move(plans_);
  }

 private:
  using TypicalTimes = std::vector<std::optional<int64_t>>;  // For each table that has times.

  void NameType(const TableSample& table, TablePlan& plan) {
    plan.type = RowName(table);
    // Such as "order.csv" beside "orders.csv".
    while (!types_.insert(plan.type).second) plan.type += "_";
  }

  void ChooseUse(const TableSample& table, TablePlan& plan) const {
    if (plan.id == kNoColumn && !table.in_subfolder && FindEnds(table, plan)) {
      plan.use = TableUse::kEdges;
      return;
    }
    if (plan.id == kNoColumn && plan.keys.size() == 1) ChooseUseOfOneKey(table, plan);
    if (plan.use != TableUse::kNone || table.in_subfolder) return;
    if (plan.id != kNoColumn || !plan.keys.empty()) plan.use = TableUse::kVertices;
  }

  // Beside a table that is named for labels, an `outcome` is only something that an event has.
  int LabelOfTask(const TableSample& table, const TablePlan& plan) const {
    const int label = ChooseLabel(table, plan);
    const bool of_events = has_named_task_ && label != kNoColumn && !table.in_subfolder &&
                           !IsMeantForLabels(table) &&
                           table.columns[label].words.Is({"y", "outcome"});
    return of_events ? kNoColumn : label;
  }

  void ChooseUseOfOneKey(const TableSample& table, TablePlan& plan) const {
    const FoundKey& key = plan.keys.front();
    const ColumnSample& column = table.columns[key.column];
    const int label = LabelOfTask(table, plan);
    if (label != kNoColumn && plan.time != kNoColumn) {
      const ColumnSample& time = table.columns[plan.time];
      const bool fit = !column.HasGaps() && !time.HasGaps() && PairsAreUnique(column, time);
      // As vertices, its labels would be inputs. It is better that the import names the bad rows.
      if (!fit && !IsMeantForLabels(table)) {
        plan.unfit_label = label;
        return;
      }
      plan.use = TableUse::kTargets;
    } else if (!column.IsUnique() || table.in_subfolder) {
      if (IsMeantForLabels(table)) plan.unfit_label = label;
      return;
    } else if (label != kNoColumn && key.contained == 1) {
      plan.use = TableUse::kLabels;
    }
    plan.id = key.column;
    if (plan.use == TableUse::kNone) return;
    plan.label = label;
    plan.type = plans_[key.table].type;
  }

  // A column such as "user_id" is an end too if there is no table of users.
  bool FindEnds(const TableSample& table, TablePlan& plan) const {
    std::vector<EdgeEnd> ends;
    ends.reserve(plan.keys.size());
    for (const FoundKey& key : plan.keys)
      ends.push_back({key.column, plans_[key.table].type, true});
    for (int place = 0; plan.keys.size() < 2 && place < std::ssize(table.columns); ++place) {
      const ColumnSample& column = table.columns[place];
      const bool is_end = column.words.SuggestsEnd() && column.distinct.size() > 2;
      if (plan.IsKey(place) || !column.MayHoldIds()) continue;
      if (is_end ? !plan.keys.empty() : !column.words.SuggestsId()) continue;
      const std::string type = is_end ? "node" : column.words.WithoutLast();
      if (!type.empty() && !types_.contains(type)) ends.push_back({place, type, false});
    }
    const auto has_gaps = [&](const EdgeEnd& end) { return table.columns[end.column].HasGaps(); };
    if (ends.size() != 2 || std::ranges::any_of(ends, has_gaps)) return false;
    std::ranges::sort(ends, {}, &EdgeEnd::column);
    plan.ends = std::move(ends);
    return true;
  }

  // A row came to exist no sooner than any that it refers to, so the latest is the best guess.
  // Tables that have keys themselves are more often events, and come first.
  std::optional<int64_t> ChooseTimeFrom(const TypicalTimes& times, const TableSample& table,
                                        bool allows_gaps, TablePlan& plan) const {
    std::optional<std::tuple<bool, bool, int64_t>> best;
    for (const FoundKey& key : plan.keys) {
      const bool has_gaps = table.columns[key.column].HasGaps();
      if (!times[key.table] || (has_gaps && !allows_gaps)) continue;
      const std::tuple rank(!has_gaps, !plans_[key.table].keys.empty(), *times[key.table]);
      if (best && rank <= *best) continue;
      best = rank;
      plan.time_from = key.column;
    }
    return best ? std::optional(std::get<int64_t>(*best)) : std::nullopt;
  }

  void ChooseTimeGivers() {
    TypicalTimes times(tables_.size());
    for (size_t index = 0; index < tables_.size(); ++index) {
      const int time = plans_[index].time;
      if (time != kNoColumn) times[index] = MedianOf(tables_[index].columns[time]);
    }
    // The import refuses a gap in such a key, so those that have any are the last resort.
    PassTimes(/*allows_gaps=*/false, times);
    PassTimes(/*allows_gaps=*/true, times);
  }

  // Each round passes times one key further, so there can be no cycle.
  void PassTimes(bool allows_gaps, TypicalTimes& times) {
    for (TypicalTimes before; before != times;) {
      before = times;
      for (size_t index = 0; index < tables_.size(); ++index) {
        if (times[index] || plans_[index].use != TableUse::kVertices) continue;
        times[index] = ChooseTimeFrom(before, tables_[index], allows_gaps, plans_[index]);
      }
    }
  }

  const std::vector<TableSample>& tables_;
  std::vector<TablePlan> plans_;
  std::set<std::string> types_;
  bool has_named_task_ = false;  // Whether a table that is named for labels gives some.
};

}  // namespace

std::vector<TablePlan> PlanTables(const std::vector<TableSample>& tables) {
  return TablePlanner(tables).Plan();
}

}  // namespace cleave
