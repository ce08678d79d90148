#include "graph_store/in_edge_reader.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "common/columns/columns.h"
#include "common/job/edge_types.h"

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
  InEdgeReader reader(dataset, held_out);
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
  if (HasEdgeAttributes(dataset.description)) reader.OpenAttributes(snapshot, type);
  return reader;
}

void InEdgeReader::OpenAttributes(const Snapshot& snapshot, int32_t type) {
  for (const StoredDataset::Layer& layer : dataset_->layers) {
    // An append has one list of changes, held out or not.
    const bool apart = held_out_ && attributes_.empty();
    const Array records = apart ? Array::kHeldOutEdgeAttributes : Array::kEdgeAttributes;
    const Array rows = apart ? Array::kHeldOutEdgeRows : Array::kEdgeRows;
    attributes_.push_back(
        {snapshot.Open(layer.object, {records, type}), snapshot.Open(layer.object, {rows, type})});
  }
  const v1::Dataset& description = dataset_->description;
  reverses_ = ReverseTypes(description);
  cell_count_ = ColumnIndex(description.edge_features().columns()).cell_count();
  has_ids_ = HasEdgeIds(description);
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

absl::Status InEdgeReader::ReadAttributes(size_t layer, int64_t first,
                                          std::span<AttributedEdge> edges) {
  if (attributes_.empty()) return absl::OkStatus();
  bytes_.clear();
  CLEAVE_RETURN_IF_ERROR(attributes_[layer].records.Read(
      first * sizeof(EdgeAttributes), edges.size() * sizeof(EdgeAttributes), bytes_));
  const ClassRenumbering& classes = dataset_->layers[layer].edge_classes;
  for (int64_t i = 0; AttributedEdge& edge : edges) {
    edge.layer = layer;
    edge.attributes = ValueAt<EdgeAttributes>(bytes_, i++);
    edge.reverse = edge.attributes.added != 0;
    edge.attributes.label = classes.Apply(LabelledType(edge), edge.attributes.label);
  }
  return absl::OkStatus();
}

template <typename Edge>
absl::Status InEdgeReader::ReadImported(int64_t vertex, std::vector<Edge>& edges) {
  edges.clear();
  if (vertex >= csc_.vertices) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const int64_t begin, csc_.offsets->At<int64_t>(vertex));
  CLEAVE_ASSIGN_OR_RETURN(const int64_t end, csc_.offsets->At<int64_t>(vertex + 1));
  Edge blank;
  blank.destination = vertex;
  edges.resize(end - begin, blank);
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
  if constexpr (std::is_same_v<Edge, AttributedEdge>)
    status.Update(ReadAttributes(0, begin, edges));
  return status;
}

template <typename Edge>
absl::Status InEdgeReader::Read(int64_t vertex, std::vector<Edge>& edges) {
  CLEAVE_RETURN_IF_ERROR(SkipTo(vertex));
  CLEAVE_RETURN_IF_ERROR(ReadImported(vertex, edges));
  if (next_changed_ != vertex) return absl::OkStatus();
  auto& [added, removed, kept] = std::get<Buffers<Edge>>(buffers_);
  for (size_t append = 0; append < cursors_.size(); ++append) {
    Cursor& cursor = cursors_[append];
    added.clear();
    removed.clear();
    while (cursor.next && cursor.next->destination == vertex) {
      Edge edge{cursor.next->edge()};
      if constexpr (std::is_same_v<Edge, AttributedEdge>) {
        CLEAVE_RETURN_IF_ERROR(ReadAttributes(append + 1, cursor.read - 1, {&edge, 1}));
      }
      if (edge.IsHeldOut() == held_out_) (cursor.next->removed ? removed : added).push_back(edge);
      CLEAVE_RETURN_IF_ERROR(cursor.Advance());
    }
    if (added.empty() && removed.empty()) continue;
    kept.clear();
    std::set_difference(edges.begin(), edges.end(), removed.begin(), removed.end(),
                        std::back_inserter(kept));
    edges.clear();
    std::merge(kept.begin(), kept.end(), added.begin(), added.end(), std::back_inserter(edges));
  }
  return absl::OkStatus();
}

template absl::Status InEdgeReader::Read(int64_t, std::vector<InEdge>&);
template absl::Status InEdgeReader::Read(int64_t, std::vector<AttributedEdge>&);

absl::Status InEdgeReader::ReadRow(const AttributedEdge& edge, EdgeRow& row) {
  row.bytes.clear();
  if (!attributes_.empty()) {
    CLEAVE_RETURN_IF_ERROR(attributes_[edge.layer].rows.Read(edge.attributes.row_offset,
                                                             edge.attributes.row_bytes, row.bytes));
  }
  const size_t width = dataset_->description.edge_features().feature_width();
  const size_t number_bytes = std::min(width * sizeof(float), row.bytes.size());
  SplitCells(std::string_view(row.bytes).substr(number_bytes), row.cells);
  if (number_bytes < width * sizeof(float) ||
      row.cells.size() != cell_count_ + (has_ids_ ? 1 : 0)) {
    return absl::DataLossError("a stored row of edge attributes is damaged");
  }
  row.features = ValuesIn<float>(row.bytes).first(width);
  row.id = has_ids_ ? row.cells.back() : "";
  row.cells.resize(cell_count_);
  return absl::OkStatus();
}

float InEdgeReader::LabelForJobs(const AttributedEdge& edge) const {
  if (!edge.attributes.HasLabel() || edge.split != kNoSplit) return edge.attributes.label;
  const v1::VertexType& given = dataset_->description.edge_types(LabelledType(edge)).rows();
  return given.splits().train() > 0 ? NAN : edge.attributes.label;
}

absl::Status ForEachInEdge(
    const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
    absl::FunctionRef<bool(int64_t)> wanted,
    absl::FunctionRef<absl::Status(const AttributedEdge&, InEdgeReader&)> visit) {
  std::vector<AttributedEdge> edges;
  for (const bool held_out : {false, true}) {
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot, dataset, type, held_out));
    for (int64_t vertex = 0; vertex < dataset.description.vertex_types(type).count(); ++vertex) {
      if (!wanted(vertex)) continue;
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      for (const AttributedEdge& edge : edges) CLEAVE_RETURN_IF_ERROR(visit(edge, reader));
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
