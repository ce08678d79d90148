#include "graph_store/append/changed_edges.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "common/columns/times.h"
#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "graph_store/names.h"
#include "graph_store/scratch/spool_sorter.h"

namespace cleave::store {
namespace {

void CountChange(const AttributedEdge& edge, bool removed, v1::EdgeType& type,
                 std::vector<int64_t>& degrees) {
  const int64_t sign = removed ? -1 : 1;
  const bool loop = edge.source == edge.destination && type.from() == type.to();
  v1::SplitCounts& splits = *type.mutable_splits();
  type.set_count(type.count() + sign);
  if (edge.reverse) type.set_reverses_added(type.reverses_added() + sign);
  if (loop) type.set_self_loops(type.self_loops() + sign);
  if (edge.weight < 0) type.set_negative_weights(type.negative_weights() + sign);
  if (edge.split == kTrain) splits.set_train(splits.train() + sign);
  if (edge.split == kVal) splits.set_val(splits.val() + sign);
  if (edge.split == kTest) splits.set_test(splits.test() + sign);
  if (!loop && !edge.IsHeldOut()) degrees[edge.destination] += sign;
  // The packer has counted the new ones.
  if (removed && !edge.reverse) CountGivenEdge(edge.split, edge.attributes.HasLabel(), sign, type);
}

// Dangling keys are not stored, so their count cannot tell which of them an append has replaced.
// But there are no more of them than rows without an edge.
void LimitDanglingCounts(v1::Dataset& dataset) {
  for (v1::EdgeType& edges : *dataset.mutable_edge_types()) {
    if (!IsForeignKey(edges)) continue;
    const v1::VertexType& rows = dataset.vertex_types(edges.from());
    edges.set_dropped(std::min(edges.dropped(), rows.count() - rows.removed() - edges.count()));
  }
}

// What an EdgePacker reads and changes of a description.
v1::Dataset EdgesOnly(const v1::Dataset& dataset) {
  v1::Dataset edges;
  *edges.mutable_edge_types() = dataset.edge_types();
  if (dataset.has_edge_features()) *edges.mutable_edge_features() = dataset.edge_features();
  return edges;
}

// Of a sorted run of parallel edges, keeps those from the input, and the made-up reverses that the
// input lacks. The rule is InEdgeWriter's.
template <typename Edge, typename Keep>
void KeepNeeded(const std::vector<Edge>& parallel, const Keep& keep) {
  int64_t missing = 2 * std::ranges::count_if(parallel, &InEdge::reverse) - std::ssize(parallel);
  int64_t unmatched = 0;
  for (const Edge* previous = parallel.data(); const Edge& edge : parallel) {
    if (!HaveEqualColumns(edge, *previous)) unmatched = 0;
    previous = &edge;
    if (edge.reverse && unmatched > 0) {
      --unmatched;
    } else if (!edge.reverse || missing-- > 0) {
      unmatched += edge.reverse ? 0 : 1;
      keep(AttributedEdge{edge});
    }
  }
}

}  // namespace

ChangedEdges::ChangedEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                           std::deque<ChangedVertices>& vertices, const ScratchDisk& disk)
    : snapshot_(snapshot),
      dataset_(dataset),
      vertices_(vertices),
      disk_(disk),
      given_columns_(dataset.description.edge_types_size()),
      dropped_(dataset.description.edge_types_size()),
      has_attributes_(HasEdgeAttributes(dataset.description)),
      described_(EdgesOnly(dataset.description)),
      rows_(disk),
      packer_(described_, rows_),
      all_plain_(dataset.description.vertex_types_size(), true),
      removals_(all_plain_.size()) {
  const auto file = std::make_shared<SpoolFile>(disk);
  while (added_.size() < removals_.size()) added_.emplace_back(file, Spool::kDefaultBlockBytes);
  reverses_ = ReverseTypes(dataset.description);
  for (int32_t type = 0; const v1::EdgeType& edges : dataset.description.edge_types()) {
    types_by_name_.emplace(edges.name(), type++);
  }
}

absl::StatusOr<int32_t> ChangedEdges::TypeOf(const v1::EdgeChunk& chunk, const std::string& name,
                                             int64_t row) const {
  const v1::Dataset& dataset = dataset_.description;
  const auto is_named = [&](int32_t type, const std::string& given) {
    return given.empty() || dataset.vertex_types(type).name() == given;
  };
  std::vector<int32_t> found;
  for (auto [entry, end] = types_by_name_.equal_range(name); entry != end; ++entry) {
    const v1::EdgeType& edges = dataset.edge_types(entry->second);
    if (is_named(edges.from(), chunk.from()) && is_named(edges.to(), chunk.to())) {
      found.push_back(entry->second);
    }
  }
  const auto refuse = [&](std::string_view column, const auto&... problem) {
    return BadCell(chunk.origin(), row, column, absl::StrCat(problem...));
  };
  if (found.size() > 1) return refuse("type", "several edge types fit; give `from` and `to`");
  if (found.empty() && name.empty()) {
    return refuse("type", "is missing; the dataset has ", ListEdgeTypes(dataset));
  }
  if (found.empty()) {
    return refuse("type", "the dataset has no edge type ", Quoted(name),
                  " between those vertex types, and an append adds none; it has ",
                  ListEdgeTypes(dataset));
  }
  const v1::EdgeType& edges = dataset.edge_types(found[0]);
  if (chunk.undirected() && reverses_[found[0]] < 0) {
    return refuse("type", "the edges are undirected, but the dataset's are directed");
  }
  if (!chunk.times().empty() && !edges.timed())
    return refuse("time", "the dataset's edges have no times");
  if (chunk.times().empty() && edges.timed() && !chunk.remove()) {
    return refuse("time", "it is missing, and the dataset's edges have times");
  }
  return found[0];
}

absl::StatusOr<int64_t> ChangedEdges::EndOf(const v1::EdgeChunk& chunk, std::string_view column,
                                            const ColumnView& ids, int64_t row, int32_t type) {
  ChangedVertices& vertices = vertices_[type];
  const bool drops = chunk.unknown() == v1::EdgeChunk::UNKNOWN_DROP;
  const bool adds = !chunk.remove() && !drops &&
                    (vertices.is_bare() || chunk.unknown() == v1::EdgeChunk::UNKNOWN_ADD);
  const int64_t known = vertices.ids().count();
  CLEAVE_ASSIGN_OR_RETURN(const int64_t place,
                          vertices.ids().Find(chunk.origin(), column, ids, row, adds));
  if (place == known)
    vertices.ids().NoteType(column == "src" ? chunk.sources() : chunk.destinations());
  if (place == known && !vertices.is_bare()) vertices.AddUnlisted(place);
  const bool absent = place == ChangedIds::kAbsent;
  if (!absent && (chunk.remove() || !vertices.ids().IsRemoved(place))) return place;
  if (drops) return ChangedIds::kAbsent;
  return BadCell(chunk.origin(), row, column,
                 absl::StrCat("unknown vertex ", Quoted(ids.At(row).ToString()), ": ",
                              absent ? "neither the dataset nor a vertex file has this id"
                                     : "this append removes it"));
}

absl::StatusOr<bool> ChangedEdges::Locate(const v1::EdgeChunk& chunk, const EdgeChunkView& columns,
                                          int64_t row, InEdge& edge) {
  if (columns.types.present()) {
    if (!columns.types.Has(row)) return BadCell(chunk.origin(), row, "type", "the type is missing");
    CLEAVE_ASSIGN_OR_RETURN(edge.type, TypeOf(chunk, columns.types.At(row).ToString(), row));
  } else if (row == 0) {
    CLEAVE_ASSIGN_OR_RETURN(edge.type, TypeOf(chunk, chunk.type(), row));
  }
  const v1::EdgeType& type = dataset_.description.edge_types(edge.type);
  CLEAVE_ASSIGN_OR_RETURN(const int64_t source,
                          EndOf(chunk, "src", columns.sources, row, type.from()));
  CLEAVE_ASSIGN_OR_RETURN(const int64_t destination,
                          EndOf(chunk, "dst", columns.destinations, row, type.to()));
  edge.source = source;
  edge.destination = destination;
  return source != ChangedIds::kAbsent && destination != ChangedIds::kAbsent;
}

absl::Status ChangedEdges::Add(const v1::EdgeChunk& chunk) {
  const v1::RowOrigin& origin = origins_.emplace_back(chunk.origin());
  CLEAVE_ASSIGN_OR_RETURN(const EdgeChunkView columns, EdgeChunkView::Check(chunk));
  CLEAVE_ASSIGN_OR_RETURN(const auto ids,
                          ColumnView::Check(origin, "id", chunk.attributes().ids(), chunk.rows()));
  // For a dataset without attributes, all that the packer can do is to refuse them.
  const bool packs =
      !chunk.remove() && chunk.rows() > 0 && (has_attributes_ || chunk.has_attributes());
  if (packs) CLEAVE_RETURN_IF_ERROR(packer_.Start(AttributesOf(chunk), chunk.rows()));
  packs_keys_ = false;
  const ColumnSet given = ColumnsGivenBy(chunk);
  AttributedEdge edge;
  std::string id;
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const bool kept, Locate(chunk, columns, row, edge));
    if (!kept) {
      ++dropped_[edge.type];
      continue;
    }
    CLEAVE_RETURN_IF_ERROR(ReadEdgeColumns(chunk, row, edge));
    if (packs) {
      CLEAVE_ASSIGN_OR_RETURN(edge.attributes, packer_.Pack(row, edge.type, edge.split));
    } else if (ids.present()) {
      if (!ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
      id = described_.edge_types(edge.type).has_ids() ? ids.At(row).ToString() : "";
    }
    Keep(chunk, given, row, edge, id);
    if (reverses_[edge.type] >= 0) Keep(chunk, given, row, Reversed(edge), id);
  }
  return absl::OkStatus();
}

AttributedEdge ChangedEdges::Reversed(AttributedEdge edge) const {
  std::swap(edge.source, edge.destination);
  edge.type = reverses_[edge.type];
  edge.reverse = true;
  return edge;
}

absl::Status ChangedEdges::AddKeyEdge(const InEdge& edge) {
  AttributedEdge packed{edge};
  if (has_attributes_) {
    if (!std::exchange(packs_keys_, true)) {
      v1::VertexChunk no_attributes;
      no_attributes.set_rows(1);
      CLEAVE_RETURN_IF_ERROR(packer_.Start(no_attributes, 1));
    }
    CLEAVE_ASSIGN_OR_RETURN(packed.attributes, packer_.Pack(0, edge.type, edge.split));
  }
  KeepAdded(packed);
  KeepAdded(Reversed(packed));
  return absl::OkStatus();
}

void ChangedEdges::RemoveKeyEdge(const InEdge& edge) {
  for (const AttributedEdge& own : {AttributedEdge{edge}, Reversed(AttributedEdge{edge})}) {
    removals_[dataset_.description.edge_types(own.type).to()].push_back(
        {own, /*timed=*/false, /*found=*/true, /*origin=*/0, /*row=*/0, /*id=*/""});
  }
}

void ChangedEdges::KeepAdded(const AttributedEdge& edge) {
  const int32_t to = dataset_.description.edge_types(edge.type).to();
  has_attributes_ ? added_[to].Add(edge) : added_[to].Add<InEdge>(edge);
  if (!PlainEdgeChange::Holds(edge)) all_plain_[to] = false;
}

void ChangedEdges::Keep(const v1::EdgeChunk& chunk, ColumnSet given, int64_t row,
                        const AttributedEdge& edge, const std::string& id) {
  const int32_t to = dataset_.description.edge_types(edge.type).to();
  if (chunk.remove()) {
    removals_[to].push_back(
        {edge, !chunk.times().empty(), edge.reverse, origins_.size() - 1, row, id});
    return;
  }
  KeepAdded(edge);
  given_columns_[edge.type] |= given;
}

absl::StatusOr<bool> ChangedEdges::MatchRemovals(std::vector<Removal>& removals,
                                                 const AttributedEdge& edge, InEdgeReader& reader) {
  const std::tuple ends(edge.destination, edge.type, edge.source);
  bool matched = false;
  EdgeRow row;
  for (Removal& removal : std::ranges::equal_range(removals, ends, {}, &Removal::Ends)) {
    if (removal.timed && removal.edge.time != edge.time) continue;
    if (!removal.id.empty() && row.bytes.empty()) CLEAVE_RETURN_IF_ERROR(reader.ReadRow(edge, row));
    if (removal.id.empty() || removal.id == row.id) matched = removal.found = true;
  }
  return matched;
}

void ChangedEdges::RenumberClass(AttributedEdge& edge) const {
  const int32_t type = edge.reverse ? reverses_[edge.type] : edge.type;
  edge.attributes.label = classes_.Apply(type, edge.attributes.label);
}

absl::Status ChangedEdges::FindRemoved(int32_t type, std::vector<AttributedEdge>& removed) {
  std::vector<Removal>& removals = removals_[type];
  // Only a scan of every edge finds those from a removed vertex.
  const bool scans = std::ranges::any_of(vertices_, [](auto& own) { return own.ids().removes(); });
  if (removals.empty() && !scans) return absl::OkStatus();
  std::ranges::stable_sort(removals, {}, &Removal::Ends);
  std::vector<bool> named(vertices_[type].ids().count());
  for (const Removal& removal : removals) named[removal.edge.destination] = true;
  std::vector<const ChangedIds*> sources;
  for (const v1::EdgeType& edges : dataset_.description.edge_types()) {
    sources.push_back(&vertices_[edges.from()].ids());
  }
  const ChangedIds& destinations = vertices_[type].ids();
  const auto check = [&](const AttributedEdge& edge, InEdgeReader& reader) -> absl::Status {
    bool goes =
        destinations.IsRemoved(edge.destination) || sources[edge.type]->IsRemoved(edge.source);
    if (named[edge.destination]) {
      CLEAVE_ASSIGN_OR_RETURN(const bool matched, MatchRemovals(removals, edge, reader));
      goes = goes || matched;
    }
    if (goes) RenumberClass(removed.emplace_back(edge));
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(ForEachInEdge(
      snapshot_, dataset_, type, [&](int64_t vertex) { return scans || named[vertex]; }, check));
  const auto lost = std::ranges::find(removals, false, &Removal::found);
  if (lost == removals.end()) return absl::OkStatus();
  return BadInput(RowName(origins_[lost->origin], lost->row),
                  ": the dataset has no such edge to remove");
}

template <typename Edge>
Spool ChangedEdges::WithStableIds(int32_t type) {
  const Spool by_place = std::move(added_[type]);
  Spool numbered(disk_);
  std::vector<Edge> edges;
  for (int64_t read = 0; read < by_place.size(); read += std::ssize(AsBytes(edges))) {
    edges.resize(std::min<int64_t>(kChunkBytes, by_place.size() - read) / sizeof(Edge));
    by_place.Read(read, edges.data(), std::ssize(AsBytes(edges)));
    for (Edge& edge : edges) {
      const int32_t from = dataset_.description.edge_types(edge.type).from();
      edge.source = vertices_[from].ids().StableId(edge.source);
      edge.destination = vertices_[type].ids().StableId(edge.destination);
      if constexpr (std::is_same_v<Edge, AttributedEdge>) RenumberClass(edge);
    }
    numbered.Append(AsBytes(edges));
  }
  return numbered;
}

template <typename Edge>
void ChangedEdges::ForEachAdded(int32_t type, absl::FunctionRef<void(const AttributedEdge&)> take) {
  std::vector<Edge> parallel;
  SpoolSorter<Edge>(disk_, kAppendSortBytes)
      .Sort(WithStableIds<Edge>(type), [&](std::span<const Edge> edges) {
        for (const Edge& edge : edges) {
          if (!parallel.empty() && !edge.Parallels(parallel.front())) {
            KeepNeeded(parallel, take);
            parallel.clear();
          }
          parallel.push_back(edge);
        }
      });
  KeepNeeded(parallel, take);
}

absl::Status ChangedEdges::WriteInto(int32_t type, v1::Dataset& description, Draft& draft) {
  std::vector<AttributedEdge> removed;
  CLEAVE_RETURN_IF_ERROR(FindRemoved(type, removed));
  std::sort(removed.begin(), removed.end());
  CLEAVE_ASSIGN_OR_RETURN(
      auto degrees, snapshot_.Open(dataset_.object, {Array::kDegrees, type}).ReadAll<int64_t>());
  degrees.resize(vertices_[type].ids().count());
  const bool plain = all_plain_[type] && std::ranges::all_of(removed, PlainEdgeChange::Holds);
  EdgeChangeWriter written(draft, type, plain, has_attributes_);
  const auto remove = [&](const AttributedEdge& edge) {
    v1::EdgeType& edges = *description.mutable_edge_types(edge.type);
    CountChange(edge, /*removed=*/true, edges, degrees);
    const bool dangles = IsForeignKey(edges) && vertices_[type].ids().IsRemoved(edge.destination) &&
                         !vertices_[edges.from()].ids().IsRemoved(edge.source);
    if (dangles) edges.set_dropped(edges.dropped() + 1);
    written.Remove(edge);
  };
  auto next = removed.begin();
  std::string row;
  const auto add = [&](const AttributedEdge& edge) {
    for (; next != removed.end() && !(edge < *next); ++next) remove(*next);
    CountChange(edge, /*removed=*/false, *description.mutable_edge_types(edge.type), degrees);
    written.Add(edge, FetchRow(edge, rows_, row));
  };
  has_attributes_ ? ForEachAdded<AttributedEdge>(type, add) : ForEachAdded<InEdge>(type, add);
  std::for_each(next, removed.end(), remove);
  CLEAVE_RETURN_IF_ERROR(written.Finish());
  return draft.Append({Array::kDegrees, type}, AsBytes(degrees));
}

absl::Status ChangedEdges::Write(v1::Dataset& description, Draft& draft) {
  CLEAVE_ASSIGN_OR_RETURN(classes_, packer_.Finish());
  *description.mutable_edge_types() = described_.edge_types();
  if (described_.has_edge_features()) {
    *description.mutable_edge_features() = described_.edge_features();
  }
  for (int32_t type = 0; v1::EdgeType& edges : *description.mutable_edge_types()) {
    // Earlier keys still dangle, while a dropped edge is gone.
    edges.set_dropped(dropped_[type] + (IsForeignKey(edges) ? edges.dropped() : 0));
    const ColumnSet given = given_columns_[type++];
    ForEachColumn(kValueColumns, [&](const auto& column) {
      if (column.append_may_add && given[column.kIndex]) (edges.*column.declare)(true);
    });
    edges.clear_duplicates();
  }
  for (int32_t type = 0; type < description.vertex_types_size(); ++type) {
    CLEAVE_RETURN_IF_ERROR(WriteInto(type, description, draft));
  }
  LimitDanglingCounts(description);
  return absl::OkStatus();
}

}  // namespace cleave::store
