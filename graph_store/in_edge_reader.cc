#include "graph_store/in_edge_reader.h"

#include <algorithm>
#include <limits>

namespace cleave::store {

absl::Status InEdgeReader::Cursor::Advance() {
  // Blocks hold whole changes.
  const size_t size = plain ? sizeof(PlainEdgeChange) : sizeof(EdgeChange);
  CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest, array.RestOfBlock(read++ * size));
  next.reset();
  if (rest.empty()) return absl::OkStatus();
  next = plain ? ValueAt<PlainEdgeChange>(rest, 0).Whole() : ValueAt<EdgeChange>(rest, 0);
  return absl::OkStatus();
}

absl::StatusOr<InEdgeReader> InEdgeReader::Open(const Snapshot& snapshot,
                                                const StoredDataset& dataset, int32_t type,
                                                bool held_out) {
  InEdgeReader reader(held_out);
  Csc& csc = reader.csc_;
  const StoredDataset::Layer& import = dataset.layers.front();
  const auto open = [&](Array array, std::optional<ArrayReader>& opened) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const bool stored, snapshot.Has(import.object, {array, type}));
    if (stored) opened.emplace(snapshot.Open(import.object, {array, type}));
    return absl::OkStatus();
  };
  absl::Status status = open(held_out ? Array::kHeldOutOffsets : Array::kOffsets, csc.offsets);
  status.Update(open(held_out ? Array::kHeldOutSources : Array::kSources, csc.sources));
  ForEachColumn(kStoredColumns, [&](const auto& column) {
    status.Update(open(column.ArrayIn(held_out), csc.columns[column.kIndex]));
  });
  CLEAVE_RETURN_IF_ERROR(status);
  csc.vertices = csc.sources ? import.counts[type] : 0;
  for (const StoredDataset::Layer& layer : dataset.layers | std::views::drop(1)) {
    CLEAVE_ASSIGN_OR_RETURN(const bool plain,
                            snapshot.Has(layer.object, {Array::kPlainEdgeChanges, type}));
    const Array changes = plain ? Array::kPlainEdgeChanges : Array::kEdgeChanges;
    reader.cursors_.push_back({snapshot.Open(layer.object, {changes, type}), plain});
    CLEAVE_RETURN_IF_ERROR(reader.cursors_.back().Advance());
  }
  return reader;
}

absl::Status InEdgeReader::SkipTo(int64_t vertex) {
  if (next_changed_ >= vertex) return absl::OkStatus();
  next_changed_ = std::numeric_limits<int64_t>::max();
  for (Cursor& cursor : cursors_) {
    while (cursor.next && cursor.next->destination < vertex)
      CLEAVE_RETURN_IF_ERROR(cursor.Advance());
    if (cursor.next) next_changed_ = std::min<int64_t>(next_changed_, cursor.next->destination);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> InEdgeReader::IsAsImported(int64_t vertex) {
  CLEAVE_RETURN_IF_ERROR(SkipTo(vertex));
  return vertex < csc_.vertices && next_changed_ != vertex;
}

absl::Status InEdgeReader::ReadImported(int64_t vertex, std::vector<InEdge>& edges) {
  edges.clear();
  if (vertex >= csc_.vertices) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const int64_t begin, csc_.offsets->At<int64_t>(vertex));
  CLEAVE_ASSIGN_OR_RETURN(const int64_t end, csc_.offsets->At<int64_t>(vertex + 1));
  edges.resize(end - begin, {.destination = static_cast<uint32_t>(vertex)});
  const auto read = [&]<typename Stored, typename Field>(std::optional<ArrayReader>& array, Stored,
                                                         Field InEdge::* field) -> absl::Status {
    if (!array) return absl::OkStatus();
    bytes_.clear();
    CLEAVE_RETURN_IF_ERROR(
        array->Read(begin * sizeof(Stored), edges.size() * sizeof(Stored), bytes_));
    for (size_t i = 0; i < edges.size(); ++i) edges[i].*field = ValueAt<Stored>(bytes_, i);
    return absl::OkStatus();
  };
  absl::Status status = read(csc_.sources, int64_t(), &InEdge::source);
  ForEachColumn(kStoredColumns, [&]<typename Column>(const Column& column) {
    status.Update(read(csc_.columns[Column::kIndex], typename Column::Value(), column.field));
  });
  return status;
}

absl::Status InEdgeReader::Read(int64_t vertex, std::vector<InEdge>& edges) {
  CLEAVE_RETURN_IF_ERROR(SkipTo(vertex));
  CLEAVE_RETURN_IF_ERROR(ReadImported(vertex, edges));
  if (next_changed_ != vertex) return absl::OkStatus();
  for (Cursor& cursor : cursors_) {
    added_.clear();
    removed_.clear();
    while (cursor.next && cursor.next->destination == vertex) {
      const InEdge edge = cursor.next->edge();
      if (edge.IsHeldOut() == held_out_) (cursor.next->removed ? removed_ : added_).push_back(edge);
      CLEAVE_RETURN_IF_ERROR(cursor.Advance());
    }
    if (added_.empty() && removed_.empty()) continue;
    kept_.clear();
    std::set_difference(edges.begin(), edges.end(), removed_.begin(), removed_.end(),
                        std::back_inserter(kept_));
    edges.clear();
    std::merge(kept_.begin(), kept_.end(), added_.begin(), added_.end(), std::back_inserter(edges));
  }
  return absl::OkStatus();
}

absl::Status ForEachInEdge(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
                           absl::FunctionRef<bool(int64_t)> wanted, Sink<InEdge> sink) {
  std::vector<InEdge> edges;
  for (const bool held_out : {false, true}) {
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot, dataset, type, held_out));
    for (int64_t vertex = 0; vertex < dataset.description.vertex_types(type).count(); ++vertex) {
      if (!wanted(vertex)) continue;
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      for (const InEdge& edge : edges) CLEAVE_RETURN_IF_ERROR(sink(edge));
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
