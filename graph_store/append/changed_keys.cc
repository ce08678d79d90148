#include "graph_store/append/changed_keys.h"

#include <algorithm>

#include "graph_store/names.h"

namespace cleave::store {

ChangedKeys::ChangedKeys(const Snapshot& snapshot, const StoredDataset& dataset,
                         std::deque<ChangedVertices>& vertices, ChangedEdges& edges,
                         const ScratchDisk& disk)
    : snapshot_(snapshot),
      dataset_(dataset),
      vertices_(vertices),
      edges_(edges),
      disk_(disk),
      key_types_(dataset.description.vertex_types_size()) {
  for (int32_t type = 0; type < dataset.description.edge_types_size(); ++type) {
    const v1::EdgeType& own = dataset.description.edge_types(type);
    if (IsForeignKey(own)) key_types_[own.from()][own.key_column()] = type;
  }
}

absl::Status ChangedKeys::CheckReference(const v1::VertexChunk& chunk, int32_t type,
                                         const v1::Reference& reference) const {
  const v1::Dataset& dataset = dataset_.description;
  const auto refuse = [&](const auto&... problem) {
    return BadCell(chunk.origin(), 0, reference.column(), absl::StrCat(problem...));
  };
  const auto stored = key_types_[type].find(reference.column());
  if (stored == key_types_[type].end()) {
    return refuse("the dataset has no such key, and an append adds none; import the dataset anew");
  }
  const std::string& referred =
      dataset.vertex_types(dataset.edge_types(stored->second).to()).name();
  if (!reference.type().empty() && reference.type() != referred) {
    return refuse("it refers to ", Quoted(reference.type()), ", but in the dataset to ",
                  Quoted(referred));
  }
  if (reference.gives_time() && TimeGiver(dataset, type) != stored->second) {
    return refuse("time_from names it, but the dataset's rows do not take their times from it");
  }
  return absl::OkStatus();
}

absl::Status ChangedKeys::Add(const v1::VertexChunk& chunk, int32_t type, bool adds_vertices) {
  if (chunk.remove()) return absl::OkStatus();
  const v1::Dataset& dataset = dataset_.description;
  for (const v1::Reference& reference : chunk.references()) {
    CLEAVE_RETURN_IF_ERROR(CheckReference(chunk, type, reference));
  }
  for (const auto& [column, edge_type] : key_types_[type]) {
    if (!adds_vertices ||
        std::ranges::count(chunk.references(), column, &v1::Reference::column) > 0) {
      continue;
    }
    return BadInput(chunk.origin().file(), ": it has new vertices, which need the key ",
                    Quoted(column), "; say so in dataset.yaml, as references: {", column, ": ",
                    dataset.vertex_types(dataset.edge_types(edge_type).to()).name(), "}");
  }
  return AddForeignKeys(chunk, dataset.vertex_types(type).name(), disk_, keys_);
}

const ForeignKey* ChangedKeys::KeyOf(const v1::EdgeType& edges) const {
  const auto key =
      keys_.find({dataset_.description.vertex_types(edges.from()).name(), edges.key_column()});
  return key == keys_.end() ? nullptr : &key->second;
}

absl::Status ChangedKeys::GiveTimes(int32_t edge_type, std::span<const KnownVertices> known) const {
  const v1::EdgeType& edges = dataset_.description.edge_types(edge_type);
  const KnownVertices& from = known[edges.from()];
  const KnownVertices& to = known[edges.to()];
  // Stored rows follow a vertex that has got another time, unless they now refer elsewhere.
  const ChangedVertices& givers = vertices_[edges.to()];
  CLEAVE_RETURN_IF_ERROR(ForEachInEdge(
      snapshot_, dataset_, edges.to(), [&](int64_t vertex) { return givers.HasNewTime(vertex); },
      [&](const AttributedEdge& edge, InEdgeReader&) {
        if (edge.type == edge_type) from.times[edge.source] = to.times[edge.destination];
        return absl::OkStatus();
      }));
  const ForeignKey* key = KeyOf(edges);
  return key == nullptr ? absl::OkStatus() : key->GiveTimes(from, to);
}

absl::Status ChangedKeys::ReplaceEdges(int32_t edge_type, std::span<const KnownVertices> known) {
  const v1::EdgeType& edges = dataset_.description.edge_types(edge_type);
  ChangedVertices& rows = vertices_[edges.from()];
  const KnownVertices& from = known[edges.from()];
  const auto edge_of = [&](uint32_t source, uint32_t destination) {
    return InEdge{.time = edges.timed() && !from.times.empty() ? from.times[source] : 0,
                  .destination = destination,
                  .source = source,
                  .type = edge_type};
  };
  std::vector<bool> replaced(rows.ids().count());
  std::vector<bool> newly_linked(rows.ids().count());
  const auto add = [&](const ForeignKey::Rows& some) -> absl::Status {
    edges_.CountDropped(edge_type, some.dangling);
    for (const uint32_t row : some.unlinked) replaced[row] = true;
    for (size_t i = 0; i < some.sources.size(); ++i) {
      replaced[some.sources[i]] = true;
      newly_linked[some.sources[i]] = some.sources[i] < rows.ids().old_count();
      CLEAVE_RETURN_IF_ERROR(edges_.AddKeyEdge(edge_of(some.sources[i], some.destinations[i])));
    }
    return absl::OkStatus();
  };
  if (const ForeignKey* key = KeyOf(edges)) {
    CLEAVE_RETURN_IF_ERROR(key->ForEach(from, known[edges.to()], add));
  }
  // A stored row's key is the source of the reverse edge into it.
  const auto changes = [&](int64_t row) { return replaced[row] || rows.HasNewTime(row); };
  CLEAVE_RETURN_IF_ERROR(ForEachInEdge(
      snapshot_, dataset_, edges.from(), changes, [&](const AttributedEdge& stored, InEdgeReader&) {
        if (stored.type != edges_.ReverseOf(edge_type)) return absl::OkStatus();
        const InEdge edge = edge_of(stored.destination, stored.source);
        edges_.RemoveKeyEdge(edge);
        newly_linked[edge.source] = false;
        const bool stays = !replaced[edge.source] && !rows.ids().IsRemoved(edge.source) &&
                           !vertices_[edges.to()].ids().IsRemoved(edge.destination);
        return stays ? edges_.AddKeyEdge(edge) : absl::OkStatus();
      }));
  links_stored_rows_ =
      links_stored_rows_ || std::count(newly_linked.begin(), newly_linked.end(), true) > 0;
  return absl::OkStatus();
}

absl::Status ChangedKeys::Finish(std::span<const KnownVertices> known) {
  const v1::Dataset& dataset = dataset_.description;
  std::vector<int32_t> givers;
  for (int32_t type = 0; type < dataset.vertex_types_size(); ++type) {
    const int giver = TimeGiver(dataset, type);
    givers.push_back(giver < 0 ? -1 : dataset.edge_types(giver).to());
  }
  for (const int32_t type : InOrderOfTimes(givers)) {
    CLEAVE_RETURN_IF_ERROR(GiveTimes(TimeGiver(dataset, type), known));
  }
  for (int32_t type = 0; type < dataset.edge_types_size(); ++type) {
    if (IsForeignKey(dataset.edge_types(type))) CLEAVE_RETURN_IF_ERROR(ReplaceEdges(type, known));
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
