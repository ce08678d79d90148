#include "client/files/init/manifest_draft.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/files/file_system.h"
#include "client/files/init/table_plan.h"
#include "common/status.h"
#include "yaml-cpp/yaml.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftHeading =
    "# 'cleave init' guessed this from the first rows of each table. Check the comments, and list\n"
    "# under 'ignore' any column that was filled in later than its row's time.\n";
// Integer labels with more distinct values than this are taken for quantities.
constexpr size_t kMostIntegerClasses = 50;

// A user's name as a YAML scalar that every parser reads as that text.
std::string YamlText(const std::string& text) {
  const auto is_safe = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_./-", c);
  };
  const bool plain =
      absl::ascii_isalpha(text[0]) && std::ranges::all_of(text, is_safe) &&
      !NameWords(text).Is({"y", "n", "yes", "no", "on", "off", "true", "false", "null"});
  if (plain) return text;
  YAML::Emitter out;
  out << YAML::DoubleQuoted << text;
  // YAML 1.1 ends a line at Unicode's separators, which the emitter leaves as they are.
  return absl::StrReplaceAll(out.c_str(), {{"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

std::string YamlComment(std::string_view text) {
  return "# " + absl::StrReplaceAll(Printable(text), {{"\u2028", " "}, {"\u2029", " "}});
}

// The text of one table's entry.
class EntryDraft {
 public:
  EntryDraft(const std::vector<TableSample>& tables, const std::vector<TablePlan>& plans,
             size_t index, const fs::path& base)
      : tables_(tables), plans_(plans), table_(tables[index]), plan_(plans[index]) {
    Add("type", YamlText(plan_.type));
    AddFiles(base);
    if (plan_.use == TableUse::kEdges) AddEnds();
    AddColumns();
    if (plan_.use == TableUse::kVertices) AddReferences();
    AddLabel();
    if (plan_.use == TableUse::kVertices || plan_.use == TableUse::kEdges) AddKinds();
    AddIgnored();
  }

  void Add(std::string_view key, std::string_view value, std::string_view comment = "") {
    AddLine(absl::StrCat(key, ":", value.empty() ? "" : " ", value), comment);
  }

  // Such columns import, but not as what they are, so a comment is not enough.
  void Warn(std::vector<std::string>& warnings) const {
    const bool timeless = !plan_.HasTimes();
    if (plan_.unfit_label != kNoColumn) {
      warnings.push_back(InWarning(plan_.unfit_label) +
                         "is not taken for the label to predict, since a row is repeated or lacks "
                         "its key or time; if it is that, mend those rows and run init again, or "
                         "the model may see it");
    }
    if (plan_.time_from != kNoColumn) WarnOfGapsInTimeKeys(warnings);
    for (int place = 0; place < std::ssize(table_.columns); ++place) {
      const ColumnSample& column = table_.columns[place];
      const std::string name = InWarning(place);
      if (HasRole(place)) continue;
      if (timeless && column.words.SuggestsTime() && column.dates < column.present) {
        warnings.push_back(name +
                           "is not taken for the rows' time, so they have none; if it is that, "
                           "write its dates as in 2024-01-31");
      } else if (!column.first_oddity.empty() && column.numbers < column.present &&
                 KindToState(place).first == "category") {
        warnings.push_back(absl::StrCat(name, "is made a category, since ", column.first_oddity,
                                        " is no plain number or date"));
      }
    }
  }

  // As an item of a list, which is commented out unless it is `used`.
  std::string Text(bool used = true) const {
    std::string text;
    for (const std::string& line : lines_) {
      absl::StrAppend(&text, used ? "  " : "  # ", text.empty() ? "- " : "  ", line, "\n");
    }
    return text;
  }

 private:
  void AddLine(const std::string& line, std::string_view comment) {
    lines_.push_back(comment.empty() ? line : absl::StrCat(line, "    ", YamlComment(comment)));
  }
  std::string NameOf(int column) const { return YamlText(table_.columns[column].name); }

  std::string InWarning(int column) const {
    return absl::StrCat(table_.name, ", column ", Printable(table_.columns[column].name), ": ");
  }

  void WarnOfGapsInTimeKeys(std::vector<std::string>& warnings) const {
    const ColumnSample& chosen = table_.columns[plan_.time_from];
    if (chosen.HasGaps()) {
      warnings.push_back(InWarning(plan_.time_from) +
                         "gives the rows their time, but has gaps, which the import refuses; fill "
                         "them, remove those rows, or give the table a time of its own");
      return;
    }
    for (const FoundKey& key : plan_.keys) {
      const TablePlan& referred = plans_[key.table];
      if (!table_.columns[key.column].HasGaps() || !referred.HasTimes() || &referred == &plan_) {
        continue;
      }
      warnings.push_back(absl::StrCat(InWarning(key.column),
                                      "has gaps, so the rows take their time from ",
                                      Quoted(chosen.name), "; check that they were known by then"));
    }
  }

  void AddFiles(const fs::path& base) {
    std::vector<std::string> files;
    files.reserve(table_.paths.size());
    for (const fs::path& path : table_.paths) {
      files.push_back(YamlText(IsUri(path) ? path : path.lexically_relative(base)));
    }
    Add("file", files.size() == 1 ? files[0] : absl::StrCat("[", absl::StrJoin(files, ", "), "]"));
    if (table_.skip) Add("skip", absl::StrCat(*table_.skip), "The lines above the header.");
  }

  void AddEnds() {
    bool may_dangle = false;
    for (const FoundKey& key : plan_.keys) {
      may_dangle = may_dangle || key.contained < 1 || table_.has_more_rows;
    }
    for (const char* key = "from"; const EdgeEnd& end : plan_.ends) {
      const auto found = std::ranges::find(plan_.keys, end.column, &FoundKey::column);
      Add(std::exchange(key, "to"), YamlText(end.type),
          end.has_table ? Doubt(*found) : "No table lists these, so they have no features.");
    }
    Add("undirected", "true");
    if (may_dangle)
      Add("unknown", "drop", "The import counts the edges to ids that are not listed.");
  }

  void AddColumns() {
    std::vector<std::string> roles;
    const auto add = [&](const char* role, int column) {
      if (column != kNoColumn) roles.push_back(absl::StrCat(role, ": ", NameOf(column)));
    };
    add("id", plan_.id);
    if (plan_.use == TableUse::kEdges) {
      add("src", plan_.ends[0].column);
      add("dst", plan_.ends[1].column);
    }
    add("time", plan_.time);
    add("label", plan_.label);
    if (!roles.empty())
      Add("columns", absl::StrCat("{", absl::StrJoin(roles, ", "), "}"), OnTime());
    if (plan_.use == TableUse::kVertices && plan_.id == kNoColumn) {
      Add("generate_ids", "true", "No column identifies a row.");
    }
  }

  std::string OnTime() const {
    if (plan_.use == TableUse::kTargets) return "The time is when the prediction is made.";
    if (plan_.time != kNoColumn) return "Check that this is when a row came to exist.";
    if (plan_.use == TableUse::kLabels || plan_.time_from != kNoColumn) return "";
    for (const ColumnSample& column : table_.columns) {
      if (!column.words.SuggestsTime() && column.dates == 0) continue;
      return absl::StrCat(
          "No time, so every row always existed. Not taken for one: ", Quoted(column.name), ".");
    }
    return "";
  }

  std::string Doubt(const FoundKey& key) const {
    if (!key.by_name) return "Check it: only the values suggest this key.";
    if (tables_[key.table].has_more_rows || key.contained == 1) return "";
    return "Some of its values name no row.";
  }

  void AddReferences() {
    if (!plan_.keys.empty()) Add("references", "");
    for (const FoundKey& key : plan_.keys) {
      Add("  " + NameOf(key.column), YamlText(plans_[key.table].type), Doubt(key));
    }
    if (plan_.time_from == kNoColumn) return;
    Add("time_from", NameOf(plan_.time_from), "Check that a row was known at that one's time.");
  }

  void AddLabel() {
    const int place = plan_.label != kNoColumn ? plan_.label : table_.Find("label");
    if (place == kNoColumn || IsLabelledElsewhere()) return;
    const ColumnSample& label = table_.columns[place];
    if (!label.AllAre(label.numbers)) return;
    if (label.fractions == 0 && label.distinct.size() <= kMostIntegerClasses) return;
    Add("values", NameOf(place), "Quantities. Delete this line if they are classes.");
  }

  bool HasRole(int place) const {
    return place == plan_.id || place == plan_.time || place == plan_.label || plan_.IsKey(place) ||
           std::ranges::count(plan_.ends, place, &EdgeEnd::column) > 0 ||
           place == table_.Find("label") || place == table_.Find("split");
  }

  // Whether the import would take the column for the rows' time by its name alone.
  bool PassesForTime(int place) const {
    return plan_.time == kNoColumn && plan_.time_from == kNoColumn && place == table_.Find("time");
  }

  // Only the kinds that the import would get wrong or refuse, since it sees every row.
  void AddKinds() {
    bool any = false;
    for (int place = 0; place < std::ssize(table_.columns); ++place) {
      if (HasRole(place) || IsMisnamed(place)) continue;
      const auto [kind, why] = KindToState(place);
      if (kind.empty()) continue;
      if (!std::exchange(any, true)) Add("kinds", "");
      Add("  " + NameOf(place), kind, why);
    }
  }

  std::pair<std::string, std::string> KindToState(int place) const {
    const ColumnSample& column = table_.columns[place];
    if (PassesForTime(place)) {
      return {column.AllAre(column.numbers) ? "number" : "category", "Not the row's time."};
    }
    // A third is enough, since the rest of the table may have more.
    const auto is_mixed = [&](int64_t alike, int64_t readable) {
      return alike * 3 >= column.present && readable < column.present;
    };
    if (column.type == ColumnType::kUntyped &&
        (is_mixed(column.number_like, column.numbers) || is_mixed(column.dates, column.dates))) {
      return {"category", column.first_oddity.empty()
                              ? "It has both numbers and dates."
                              : "It has values such as " + column.first_oddity + "."};
    }
    const bool is_code =
        column.words.SuggestsId() || column.words.EndsIn({"zip", "zipcode", "postcode", "code"});
    if (is_code && column.AllAre(column.integers) &&
        std::ssize(column.distinct) * 2 <= column.present) {
      return {"category", "Codes, by its name."};
    }
    return {};
  }

  // Whether the column has the name of a role for which its values will not do.
  bool IsMisnamed(int place) const {
    const ColumnSample& column = table_.columns[place];
    if (place == table_.Find("split")) return column.splits < column.present;
    if (HasRole(place) || plan_.use != TableUse::kEdges) return false;
    if (place == table_.Find("weight")) return column.numbers < table_.rows;
    if (place == table_.Find("id")) return column.HasGaps() || !column.MayHoldIds();
    return PassesForTime(place);
  }

  // A type has its labels from one place only.
  bool IsLabelledElsewhere() const {
    return plan_.use == TableUse::kVertices &&
           std::ranges::any_of(plans_, [&](const TablePlan& other) {
             return other.GivesLabels() && other.type == plan_.type;
           });
  }

  void AddIgnored() {
    std::vector<std::string> names;
    for (int place = 0; place < std::ssize(table_.columns); ++place) {
      const bool labels = place == table_.Find("label") || place == table_.Find("split");
      const bool spare = plan_.use == TableUse::kLabels && !HasRole(place);
      if (spare || IsMisnamed(place) || (labels && IsLabelledElsewhere())) {
        names.push_back(NameOf(place));
      }
    }
    if (names.empty()) return;
    Add("ignore", absl::StrCat("[", absl::StrJoin(names, ", "), "]"),
        plan_.use == TableUse::kLabels ? "This table only gives labels."
                                       : "By name, these would get roles that they do not fit.");
  }

  const std::vector<TableSample>& tables_;
  const std::vector<TablePlan>& plans_;
  const TableSample& table_;
  const TablePlan& plan_;
  std::vector<std::string> lines_;
};

// "train" for "churn-train.csv", and "" if the name has no split.
std::string SplitInName(const TableSample& table) {
  if (table.words.Has({"train", "training"})) return "train";
  if (table.words.Has({"val", "valid", "validation", "dev"})) return "val";
  return table.words.Has({"test", "testing"}) ? "test" : "";
}

// Writes the lists of entries. A dataset has one task, so of several tables of targets or labels
// only one is used, with those that are its other splits.
class ListsDraft {
 public:
  ListsDraft(const std::vector<TableSample>& tables, const fs::path& base)
      : tables_(tables), plans_(PlanTables(tables)), base_(base), task_(ChooseTask()) {}

  // Also adds to the draft's notes.
  std::string Text(ManifestDraft& draft) {
    for (const TableUse use :
         {TableUse::kVertices, TableUse::kEdges, TableUse::kTargets, TableUse::kLabels}) {
      for (size_t index = 0; index < tables_.size(); ++index) {
        if (plans_[index].use == use) AddEntry(index, draft.warnings);
      }
    }
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (plans_[index].use != TableUse::kNone) continue;
      draft.left_out.push_back(absl::StrCat(Printable(tables_[index].paths[0].string()),
                                            tables_[index].in_subfolder
                                                ? ": is in a subfolder, and has no targets"
                                                : ": has neither an id nor a key"));
    }
    std::string text;
    for (const std::string list : {"nodes", "edges", "targets"}) {
      if (!lists_.contains(list)) continue;
      const bool used = list != "targets" || plans_[*task_].use == TableUse::kTargets;
      absl::StrAppend(&text, used ? "" : "# ", list, ":\n", lists_[list]);
    }
    return text;
  }

 private:
  // Prefers a table that is named for labels, then targets to labels, and then the first.
  std::optional<size_t> ChooseTask() const {
    const auto rank = [&](size_t index) {
      return std::pair(IsNamedForLabels(tables_[index]), plans_[index].use == TableUse::kTargets);
    };
    std::optional<size_t> task;
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (plans_[index].GivesLabels() && (!task || rank(index) > rank(*task))) task = index;
    }
    return task;
  }

  void AddEntry(size_t index, std::vector<std::string>& warnings) {
    const TableUse use = plans_[index].use;
    std::string& list = lists_[use == TableUse::kEdges     ? "edges"
                               : use == TableUse::kTargets ? "targets"
                                                           : "nodes"];
    EntryDraft entry(tables_, plans_, index, base_);
    if (use == TableUse::kVertices || use == TableUse::kEdges) {
      list += entry.Text();
      entry.Warn(warnings);
      return;
    }
    const std::string split = SplitInName(tables_[index]);
    if (!split.empty() && tables_[index].Find("split") == kNoColumn) entry.Add("split", split);
    const bool used = index == *task_ || IsAnotherSplit(index);
    if (!used) list += "  # Another task. A dataset has one, so use this in place of the other:\n";
    list += entry.Text(used);
  }

  bool IsAnotherSplit(size_t index) const {
    const auto task_of = [&](size_t table) {
      const std::string rest =
          absl::StrReplaceAll(tables_[table].words.joined(), {{"training", ""},
                                                              {"train", ""},
                                                              {"validation", ""},
                                                              {"valid", ""},
                                                              {"val", ""},
                                                              {"dev", ""},
                                                              {"testing", ""},
                                                              {"test", ""}});
      return std::tuple(rest, tables_[table].paths[0].parent_path(), plans_[table].type,
                        plans_[table].use);
    };
    return SplitInName(tables_[index]) != SplitInName(tables_[*task_]) &&
           task_of(index) == task_of(*task_);
  }

  const std::vector<TableSample>& tables_;
  const std::vector<TablePlan> plans_;
  const fs::path& base_;
  const std::optional<size_t> task_;
  std::map<std::string, std::string> lists_;
};

}  // namespace

absl::StatusOr<ManifestDraft> DraftManifest(const fs::path& folder, const fs::path& base) {
  FolderSample sample;
  CLEAVE_RETURN_IF_ERROR(CatchListingErrors([&] {
    if (!IsFolder(folder)) return BadInput(Printable(folder.string()), " is not a folder");
    sample = SampleFolder(folder);
    return absl::OkStatus();
  }));
  ManifestDraft draft = {std::string(kDraftHeading), sample.problems, {}};
  const std::string lists = ListsDraft(sample.tables, base).Text(draft);
  if (lists.empty()) {
    return draft.left_out.empty()
               ? BadInput(Printable(folder.string()), " has no .csv, .tsv or .parquet files")
               : BadInput("no table can be used. ", draft.left_out.front());
  }
  draft.text += lists;
  const std::string prefix = Printable((folder / "").string());
  for (std::string& problem : draft.left_out) {
    absl::StrReplaceAll({{prefix, ""}}, &problem);
    absl::StrAppend(&draft.text, YamlComment("Left out: " + problem), "\n");
  }
  return draft;
}

}  // namespace cleave
