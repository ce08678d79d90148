// The answers about datasets.

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/describe.h"
#include "client/cli/json_answer.h"
#include "client/cli/terminal.h"
#include "client/files/dataset_reader.h"
#include "client/files/manifest.h"
#include "common/columns/columns.h"
#include "common/columns/times.h"
#include "common/job/byte_size.h"

namespace cleave {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

// Lists enough names for a column that should not be among them to stand out.
std::string Abridged(const Names& names) {
  constexpr int kFirst = 8;
  constexpr int kLast = 3;
  if (names.size() <= kFirst + kLast + 1) return absl::StrJoin(names, ", ");
  return absl::StrCat(absl::StrJoin(names.begin(), names.begin() + kFirst, ", "), ", ... ",
                      absl::StrJoin(names.end() - kLast, names.end(), ", "));
}

// Empty unless two differ only in case, or by a full stop.
std::string WarnOfTwins(const Names& classes) {
  std::map<std::string, std::string> by_plain_form;
  for (const std::string& name : classes) {
    const auto [twin, added] =
        by_plain_form.emplace(absl::AsciiStrToLower(absl::StripSuffix(name, ".")), name);
    if (!added) return absl::StrCat("'", twin->second, "' and '", name, "' are two classes");
  }
  return "";
}

int64_t Total(const v1::SplitCounts& splits) {
  return splits.train() + splits.val() + splits.test();
}

std::string SplitText(const v1::SplitCounts& splits) {
  return absl::StrCat(Grouped(splits.train()), " train, ", Grouped(splits.val()), " val, ",
                      Grouped(splits.test()), " test");
}

int64_t CountOf(const v1::VertexType& type) { return type.count() - type.removed(); }
int64_t CountOf(const v1::EdgeType& type) { return type.count(); }

// An append does not count isolated vertices or duplicates.
Json UnlessAppended(const v1::Dataset& dataset, int64_t count) {
  return dataset.appends() > 0 ? Json() : Json(count);
}

template <typename Type>
std::string TotalCount(const google::protobuf::RepeatedPtrField<Type>& types) {
  int64_t count = 0;
  for (const Type& type : types) count += CountOf(type);
  return Grouped(count);
}

std::string_view PrecisionOf(const v1::VertexType& type) {
  return PrecisionName(static_cast<Precision>(type.feature_precision()));
}

std::string WhyLeftOut(const v1::Column& column) {
  if (column.left_out() == v1::Column::LEFT_OUT_EMPTY) return "empty";
  if (column.left_out() == v1::Column::LEFT_OUT_TIME) return "time";
  return column.left_out() == v1::Column::LEFT_OUT_IDENTIFIER ? "identifier" : "";
}

// A row for each kind of column, and for each reason to leave one out.
void AddColumnRows(const v1::VertexType& type, Rows& rows) {
  std::map<v1::Column::Kind, Names> by_kind;
  std::map<std::string, Names> left_out;
  for (const v1::Column& column : ColumnsOf(type)) {
    if (column.left_out() == v1::Column::LEFT_OUT_TIME) continue;  // It has a row of its own.
    if (const std::string reason = WhyLeftOut(column); !reason.empty()) {
      left_out[reason].Add(std::string(column.name()));
    } else {
      by_kind[column.kind()].Add(absl::StrCat(
          column.name(), column.width() > 1 ? absl::StrCat("[", column.width(), "]") : ""));
    }
  }
  for (const auto& [kind, names] : by_kind)
    rows.push_back({"  " + KindName(kind), Abridged(names)});
  for (const auto& [reason, names] : left_out) {
    rows.push_back(
        {"  left out",
         absl::StrCat(Abridged(names),
                      reason == "empty"
                          ? ": no row has a value"
                          : ": only identifies a row; 'kinds' in dataset.yaml keeps it")});
  }
}

// `what` is "vertices", "targets" or "edges".
void AddLabelRows(const v1::VertexType& type, std::string_view what, Rows& rows) {
  const Names& names = type.value_names().empty() ? type.classes() : type.value_names();
  rows.push_back({type.value_names().empty() ? "  classes" : "  values",
                  absl::StrCat(Grouped(names.size()), " over ", Grouped(type.labelled()),
                               " labelled ", what, ": ", Abridged(names))});
  if (type.classes_size() > 10 && type.classes_size() > type.labelled() / 2) {
    rows.push_back({"  warning",
                    absl::StrCat("few ", what, " share a label; numbers are taken as quantities")});
  }
  if (const std::string twins = WarnOfTwins(type.classes()); !twins.empty()) {
    rows.push_back({"  warning", twins});
  }
}

std::string_view TimeUnitName(bool dated) { return dated ? "dates" : "integers"; }

void AddTimeAndKeyRows(const v1::Dataset& dataset, int index, Rows& rows) {
  for (const v1::Column& column : dataset.vertex_types(index).columns()) {
    if (!column.is_time()) continue;
    rows.push_back({"  time", absl::StrCat(column.name(), ", as ", TimeUnitName(column.dated()))});
  }
  for (const v1::EdgeType* key : KeysOf(dataset, index)) {
    rows.push_back(
        {"  key", absl::StrCat(key->key_column(), " to ", dataset.vertex_types(key->to()).name(),
                               ": ", Grouped(key->count()), " edges each way; ",
                               Grouped(key->dropped()), " dangling")});
  }
}

// Integers such as 20240131, or a spreadsheet's day numbers, would all lie in 1970.
void WarnOfMixedTimes(const v1::Dataset& dataset, Rows& rows) {
  std::set<bool> dated;
  for (const v1::VertexType& type : dataset.vertex_types()) {
    if (const v1::Column* time = TimeColumn(type.columns())) dated.insert(time->dated());
    if (type.targets() > 0) dated.insert(type.dated_targets());
  }
  if (dated.size() < 2) return;
  rows.push_back({"warning", "beside dates, times that are integers count as seconds since 1970"});
}

// The edge types that files gave. Those of keys are shown with their tables.
std::vector<const v1::EdgeType*> ListedEdgeTypes(const v1::Dataset& dataset) {
  std::set<std::string> of_keys;
  for (const v1::EdgeType& type : dataset.edge_types()) {
    if (!type.key_column().empty()) of_keys.insert({type.name(), "rev_" + type.name()});
  }
  std::vector<const v1::EdgeType*> listed;
  for (const v1::EdgeType& type : dataset.edge_types()) {
    if (!of_keys.contains(type.name())) listed.push_back(&type);
  }
  return listed;
}

std::string_view SplitOrigin(const v1::VertexType& type) {
  if (!type.split_generated()) return " (from the files)";
  return type.split_by_time() ? " (by time: the latest are held out)"
                              : " (generated: the files have none)";
}

void AddVertexRows(const v1::Dataset& dataset, int index, Rows& rows) {
  const v1::VertexType& type = dataset.vertex_types(index);
  rows.push_back({"vertices " + type.name(),
                  absl::StrCat(Grouped(CountOf(type)), " with ",
                               type.text_ids() ? "text" : "integer", " ids; ",
                               dataset.appends() > 0 ? Grouped(type.removed()) + " removed"
                                                     : Grouped(type.isolated()) + " isolated")});
  if (type.unlisted() > 0) {
    rows.push_back(
        {"  unlisted", Grouped(type.unlisted()) + " added for the edges that name them"});
  }
  AddTimeAndKeyRows(dataset, index, rows);
  if (type.feature_width() > 0) {
    rows.push_back(
        {"  features",
         absl::StrCat(Grouped(type.feature_width()), ", from ", Abridged(type.feature_columns()),
                      "; stored as ", PrecisionOf(type), type.has_gaps() ? ", with gaps" : "")});
  } else if (std::ranges::all_of(type.columns(), &v1::Column::left_out)) {
    rows.push_back({"  features", "none"});
  }
  AddColumnRows(type, rows);
  if (type.targets() > 0) {
    rows.push_back({"  targets", absl::StrCat(Grouped(type.targets()), ", with times as ",
                                              TimeUnitName(type.dated_targets()))});
  }
  if (type.value_names().empty() && type.classes().empty()) {
    rows.push_back({"  classes", "none"});
  } else {
    AddLabelRows(type, type.targets() > 0 ? "targets" : "vertices", rows);
    rows.push_back({"  splits", absl::StrCat(SplitText(type.splits()), SplitOrigin(type))});
  }
  Names splits;
  for (const v1::SplitColumn& column : type.split_columns()) *splits.Add() = column.name();
  if (splits.empty()) return;
  rows.push_back(
      {"  split columns", Abridged(splits) + "; a job's 'split' chooses, or else the first"});
}

void AddRows(const v1::Dataset& dataset, const v1::EdgeType& type, Rows& rows) {
  std::string summary = Grouped(type.count());
  if (dataset.vertex_types_size() > 1) {
    absl::StrAppend(&summary, " from ", dataset.vertex_types(type.from()).name(), " to ",
                    dataset.vertex_types(type.to()).name());
  }
  absl::StrAppend(
      &summary, "; ", dataset.appends() > 0 ? "" : Grouped(type.duplicates()) + " duplicates, ",
      Grouped(type.self_loops()), " self-loops", type.weighted() ? "; weighted" : "",
      type.negative_weights() > 0 ? ", " + Grouped(type.negative_weights()) + " negative" : "",
      type.timed() ? "; timed" : "");
  rows.push_back({"edges " + type.name(), summary});
  rows.push_back(
      {"  direction", type.undirected()
                          ? "undirected; " + Grouped(type.reverses_added()) + " reverse edges added"
                          : "directed; messages flow from src to dst"});
  if (type.dropped() > 0) {
    rows.push_back({"  dropped", Grouped(type.dropped()) + " with a vertex that is not listed"});
  }
  if (type.has_ids()) rows.push_back({"  ids", type.rows().text_ids() ? "text" : "integer"});
  if (type.rows().labelled() > 0) AddLabelRows(type.rows(), "edges", rows);
  if (type.rows().labelled() > 0 && Total(type.rows().splits()) > 0) {
    rows.push_back({"  label splits", SplitText(type.rows().splits())});
  }
  if (Total(type.splits()) > 0) rows.push_back({"  splits", SplitText(type.splits())});
}

Json ToJson(const v1::SplitCounts& splits) {
  return {{"train", splits.train()}, {"val", splits.val()}, {"test", splits.test()}};
}

Json ColumnsJson(const v1::VertexType& type) {
  Json kinds = Json::array();
  for (const v1::Column& column : ColumnsOf(type)) {
    const std::string reason = WhyLeftOut(column);
    kinds.push_back({{"name", column.name()},
                     {"kind", KindName(column.kind())},
                     {"width", column.width()},
                     {"left_out", reason.empty() ? Json() : Json(reason)}});
  }
  return kinds;
}

Json ToJson(const v1::Dataset& dataset, const v1::VertexType& type) {
  const Names& columns = type.feature_columns();
  Json split_columns = Json::array();
  for (const v1::SplitColumn& column : type.split_columns()) {
    split_columns.push_back({{"name", column.name()}, {"splits", ToJson(column.splits())}});
  }
  return {{"name", type.name()},
          {"count", CountOf(type)},
          {"removed", type.removed()},
          {"unlisted", type.unlisted()},
          {"text_ids", type.text_ids()},
          {"feature_width", type.feature_width()},
          {"feature_precision", PrecisionOf(type)},
          {"feature_columns", std::vector<std::string>(columns.begin(), columns.end())},
          {"columns", ColumnsJson(type)},
          {"classes", Labels(type.classes(), type.text_classes())},
          {"values", Labels(type.value_names(), /*text=*/true)},
          {"labelled", type.labelled()},
          {"splits", ToJson(type.splits())},
          {"split_columns", split_columns},
          {"split_generated", type.split_generated()},
          {"split_by_time", type.split_by_time()},
          {"timed", type.timed()},
          {"targets", type.targets()},
          {"isolated", UnlessAppended(dataset, type.isolated())}};
}

Json ToJson(const v1::Dataset& dataset, const v1::EdgeType& type) {
  return {{"name", type.name()},
          {"from", dataset.vertex_types(type.from()).name()},
          {"to", dataset.vertex_types(type.to()).name()},
          {"count", type.count()},
          {"undirected", type.undirected()},
          {"reverses_added", type.reverses_added()},
          {"duplicates", UnlessAppended(dataset, type.duplicates())},
          {"dropped", type.dropped()},
          {"key_column", type.key_column().empty() ? Json() : Json(type.key_column())},
          {"self_loops", type.self_loops()},
          {"weighted", type.weighted()},
          {"negative_weights", type.negative_weights()},
          {"timed", type.timed()},
          {"has_ids", type.has_ids()},
          {"classes", Labels(type.rows().classes(), type.rows().text_classes())},
          {"values", Labels(type.rows().value_names(), /*text=*/true)},
          {"labelled", type.rows().labelled()},
          {"label_splits", ToJson(type.rows().splits())},
          {"splits", ToJson(type.splits())}};
}

Json ToJson(const v1::Dataset& dataset) {
  Json vertex_types = Json::array();
  for (const auto& type : dataset.vertex_types()) vertex_types.push_back(ToJson(dataset, type));
  Json edge_types = Json::array();
  for (const auto& type : dataset.edge_types()) edge_types.push_back(ToJson(dataset, type));
  return {{"name", dataset.ref().name()},
          {"version", dataset.ref().version()},
          {"appends", dataset.appends()},
          {"created_unix_ms", dataset.created_unix_ms()},
          {"vertex_types", vertex_types},
          {"edge_types", edge_types},
          {"edge_columns", ColumnsJson(dataset.edge_features())},
          {"stored_bytes", dataset.stored_bytes()},
          {"stored_versions", dataset.stored_versions()}};
}

}  // namespace

Answer DescribeDataset(const v1::Dataset& dataset, bool repeated) {
  Rows rows = {
      {"dataset", absl::StrCat(dataset.ref().name(), ", version ", dataset.ref().version())}};
  for (int type = 0; type < dataset.vertex_types_size(); ++type) AddVertexRows(dataset, type, rows);
  WarnOfMixedTimes(dataset, rows);
  // A knowledge graph has hundreds of edge types.
  constexpr int kMostEdgeTypes = 24;
  const auto& edge_types = dataset.edge_types();
  if (const auto listed = ListedEdgeTypes(dataset); listed.size() <= kMostEdgeTypes) {
    for (const v1::EdgeType* type : listed) AddRows(dataset, *type, rows);
  } else {
    rows.push_back({"edges", absl::StrCat(TotalCount(edge_types), " of ", edge_types.size(),
                                          " types, which 'cleave datasets --json' lists")});
  }
  if (dataset.edge_types().empty()) rows.push_back({"edges", "none"});
  if (dataset.has_edge_features()) {
    const v1::VertexType& features = dataset.edge_features();
    rows.push_back(
        {"edge features", absl::StrCat(Grouped(features.columns_size()),
                                       features.columns_size() == 1 ? " column" : " columns",
                                       features.has_gaps() ? ", with gaps" : "")});
    AddColumnRows(features, rows);
  }
  Json json = ToJson(dataset);
  if (repeated) json["repeated"] = true;
  return MakeAnswer(Aligned(rows), json);
}

Answer DescribeDatasets(const std::vector<v1::Dataset>& datasets) {
  Rows rows = {{"NAME", "VERSION", "VERTICES", "EDGES", "SIZE", "IMPORTED"}};
  Json json = Json::array();
  for (const v1::Dataset& dataset : datasets) {
    rows.push_back({dataset.ref().name(), absl::StrCat(dataset.ref().version()),
                    TotalCount(dataset.vertex_types()), TotalCount(dataset.edge_types()),
                    FormatByteSize(dataset.stored_bytes()), LocalTime(dataset.created_unix_ms())});
    json.push_back(ToJson(dataset));
  }
  return MakeAnswer(Aligned(rows), json);
}

}  // namespace cleave
