#include "graph_store/import/input_tables.h"

#include <algorithm>

#include "graph_store/names.h"

namespace cleave::store {
namespace {

KnownVertices KnownOf(InputVertices& vertices) {
  const auto find = [&vertices](const v1::RowOrigin& origin, std::string_view column,
                                const ColumnView& ids, int64_t row) -> absl::StatusOr<int64_t> {
    const uint32_t code = vertices.ids.Find(ids.At(row));
    if (code != ValueDictionary::kNoCode) return code;
    CLEAVE_RETURN_IF_ERROR(PointZeroWatch::CheckAbsent(origin, column, ids, row, vertices.ids));
    return KnownVertices::kAbsent;
  };
  return {vertices.name, find, vertices.times};
}

absl::Status CheckReferredType(const ForeignKey& key, std::span<const KnownVertices> types) {
  if (FindKnownType(types, key.referred_type()) >= 0) return absl::OkStatus();
  std::vector<std::string> names;
  for (const KnownVertices& type : types) names.push_back(type.name);
  return key.Refuse(absl::StrCat("it refers to the vertex type ", Quoted(key.referred_type()),
                                 ", and the dataset has only ", ListQuoted(names)));
}

}  // namespace

absl::Status InputTables::AddVertices(const v1::VertexChunk& chunk, InputVertices& vertices,
                                      std::string& buffer) {
  const auto& references = chunk.references();
  const auto giver = std::ranges::find_if(references, &v1::Reference::gives_time);
  if (giver == references.end()) {
    CLEAVE_RETURN_IF_ERROR(vertices.Add(chunk, buffer));
    return AddForeignKeys(chunk, vertices.name, disk_, keys_);
  }
  if (const v1::Column* own = TimeColumn(chunk.columns())) {
    return BadInput(chunk.origin().file(), ": the rows have the time ", Quoted(own->name()),
                    ", and another from ", Quoted(giver->column()),
                    "; leave out time_from in dataset.yaml, or that column with ignore: [NAME]");
  }
  if (chunk.only_labels() || std::ranges::count_if(references, &v1::Reference::gives_time) > 1) {
    return BadCell(chunk.origin(), 0, giver->column(),
                   "only one key can give the time, in the file that lists the vertices");
  }
  CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
  CLEAVE_RETURN_IF_ERROR(
      vertices.Add(WithTimeColumn(chunk, KeyEdgeName(vertices.name, giver->column())), buffer));
  return AddForeignKeys(chunk, vertices.name, disk_, keys_);
}

absl::Status InputTables::AddTargets(const v1::VertexChunk& chunk) {
  CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
  target_bytes_ += chunk.rows() * TargetTable::kRowBytes + 2 * std::ssize(chunk.values());
  target_chunks_.Add(chunk);
  return absl::OkStatus();
}

absl::Status InputTables::GiveTimes(std::deque<InputVertices>& types,
                                    const std::vector<KnownVertices>& known) const {
  std::vector<int32_t> givers(types.size(), -1);
  std::map<int32_t, const ForeignKey*> waiting;
  for (const auto& [name, key] : keys_) {
    const int32_t from = FindKnownType(known, name.first);
    const v1::Column* time = TimeColumn(types[from].described.columns());
    // A file without rows does not decide a type's columns.
    if (time == nullptr || time->name() != KeyEdgeName(name.first, name.second)) continue;
    givers[from] = FindKnownType(known, key.referred_type());
    waiting[from] = &key;
  }
  for (const int32_t from : InOrderOfTimes(givers)) {
    const ForeignKey& key = *waiting.extract(from).mapped();
    const int32_t to = givers[from];
    const v1::Column* given = TimeColumn(types[to].described.columns());
    if (given == nullptr) {
      return key.Refuse(absl::StrCat(
          "time_from names it, but the vertices of type ", Quoted(types[to].name),
          " have no times; name their column in dataset.yaml, as columns: {time: NAME}"));
    }
    for (v1::Column& column : *types[from].described.mutable_columns()) {
      if (column.is_time()) column.set_dated(given->dated());
    }
    CLEAVE_RETURN_IF_ERROR(key.GiveTimes(known[from], known[to]));
  }
  if (waiting.empty()) return absl::OkStatus();
  return waiting.begin()->second->Refuse(
      "time_from leads round in a cycle, and never to a table with times of its own");
}

absl::Status InputTables::Finish(std::deque<InputVertices>& types, TakeKeyEdges take) {
  std::vector<KnownVertices> known;
  std::ranges::transform(types, std::back_inserter(known), KnownOf);
  for (const auto& [name, key] : keys_) CLEAVE_RETURN_IF_ERROR(CheckReferredType(key, known));
  CLEAVE_RETURN_IF_ERROR(GiveTimes(types, known));
  for (const auto& entry : keys_) {
    const ForeignKey& key = entry.second;
    const int32_t from = FindKnownType(known, entry.first.first);
    const int32_t to = FindKnownType(known, key.referred_type());
    CLEAVE_RETURN_IF_ERROR(key.ForEach(known[from], known[to], [&](const ForeignKey::Rows& rows) {
      return take(key, from, to, rows);
    }));
  }
  keys_.clear();
  CLEAVE_ASSIGN_OR_RETURN(const auto with_targets, TypesOfTargets(target_chunks_, known));
  for (const int32_t type : with_targets) {
    const InputVertices& vertices = types[type];
    CLEAVE_RETURN_IF_ERROR(
        targets_[type].Add(target_chunks_, known, type,
                           vertices.splits.given() || CountLabelled(vertices.labels) > 0));
  }
  return absl::OkStatus();
}

absl::Status InputTables::WriteTargets(int32_t code, const std::vector<uint32_t>& stable_ids,
                                       int32_t type, v1::VertexType& description, Draft& draft) {
  const auto table = targets_.extract(code);
  if (table.empty()) return absl::OkStatus();
  return table.mapped().Write([&](int64_t vertex) -> int64_t { return stable_ids[vertex]; }, type,
                              description, draft);
}

}  // namespace cleave::store
