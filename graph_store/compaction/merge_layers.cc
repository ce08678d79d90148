#include "graph_store/compaction/merge_layers.h"

#include <algorithm>
#include <span>

#include "common/columns/columns.h"
#include "common/graph/precision.h"
#include "graph_store/array_writer.h"
#include "graph_store/id_reader.h"
#include "graph_store/import/feature_columns.h"
#include "graph_store/import/in_edge_writer.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/row_reader.h"

namespace cleave::store {
namespace {

// Writes the changes that turn one vertex's edges `before` into those `after`, from `reader`.
absl::Status WriteDifference(const std::vector<AttributedEdge>& before,
                             const std::vector<AttributedEdge>& after, InEdgeReader& reader,
                             EdgeChangeWriter& written) {
  std::vector<AttributedEdge> different;
  std::set_difference(before.begin(), before.end(), after.begin(), after.end(),
                      std::back_inserter(different));
  for (const AttributedEdge& edge : different) written.Remove(edge);
  different.clear();
  std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                      std::back_inserter(different));
  EdgeRow row;
  for (const AttributedEdge& edge : different) {
    CLEAVE_RETURN_IF_ERROR(reader.ReadRow(edge, row));
    written.Add(edge, row.bytes);
  }
  return absl::OkStatus();
}

// Merges the arrays of one vertex type.
class TypeMerger {
 public:
  TypeMerger(const Snapshot& snapshot, const StoredDataset& dataset, size_t first, int32_t type,
             Draft& draft)
      : snapshot_(snapshot),
        dataset_(dataset),
        first_(first),
        merged_(std::span(dataset.layers).subspan(first)),
        type_(type),
        stored_(dataset.description.vertex_types(type)),
        draft_(draft) {}

  absl::Status Merge() {
    CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot_, dataset_, type_));
    CLEAVE_RETURN_IF_ERROR(
        ids.CopyTo(draft_, is_whole() ? 0 : dataset_.layers[first_ - 1].counts[type_]));
    for (const Array array :
         {Array::kLabels, Array::kDegrees, Array::kVertexTimes, Array::kTargetVertices,
          Array::kTargetTimes, Array::kTargetLabels, Array::kTargetValues}) {
      CLEAVE_RETURN_IF_ERROR(CopyWhole({array, type_}));
    }
    for (int column = 0; column < std::max(1, stored_.split_columns_size()); ++column) {
      CLEAVE_RETURN_IF_ERROR(CopyWhole(SplitArrayOf(type_, column)));
      CLEAVE_RETURN_IF_ERROR(CopyWhole(TargetSplitArrayOf(type_, column)));
    }
    CLEAVE_ASSIGN_OR_RETURN(const auto featured, ChooseRows(Array::kFeatureVertices));
    const auto precision = static_cast<Precision>(stored_.feature_precision());
    CLEAVE_RETURN_IF_ERROR(
        CopyRows(featured, Array::kFeatures, stored_.feature_width() * BytesOf(precision)));
    if (ColumnIndex(stored_.columns()).cell_count() > 0)
      CLEAVE_RETURN_IF_ERROR(CopyCells(featured));
    CLEAVE_ASSIGN_OR_RETURN(const auto valued, ChooseRows(Array::kValueVertices));
    const int64_t values = stored_.targets() > 0 ? 0 : stored_.value_names_size();
    CLEAVE_RETURN_IF_ERROR(CopyRows(valued, Array::kValues, values * int64_t{sizeof(float)}));
    return is_whole() ? WriteCscs() : WriteEdgeChanges();
  }

 private:
  bool is_whole() const { return first_ == 0; }
  size_t block_bytes() const { return is_whole() ? kChunkBytes : ArrayWriter::kLayerBlockBytes; }

  // For an array that every layer has in full.
  absl::Status CopyWhole(ArrayId id) {
    return snapshot_.Open(dataset_.object, id).ForEachBlock([&](std::string_view block) {
      return draft_.Append(id, block);
    });
  }

  // By vertex: whether the new layer has its row. Writes their list, if the layer needs one.
  absl::StatusOr<std::vector<bool>> ChooseRows(Array list) {
    std::vector<bool> chosen(stored_.count(), is_whole());
    if (is_whole()) return chosen;
    for (const StoredDataset::Layer& layer : merged_) {
      CLEAVE_ASSIGN_OR_RETURN(const auto vertices,
                              snapshot_.Open(layer.object, {list, type_}).ReadAll<int64_t>());
      for (const int64_t vertex : vertices) chosen[vertex] = true;
    }
    ArrayWriter written(draft_, {list, type_});
    for (int64_t vertex = 0; vertex < stored_.count(); ++vertex) {
      if (chosen[vertex]) written.Add(vertex);
    }
    CLEAVE_RETURN_IF_ERROR(written.Finish());
    return chosen;
  }

  absl::Status CopyRows(const std::vector<bool>& chosen, Array array, int64_t row_bytes) {
    if (row_bytes == 0) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(RowReader rows,
                            RowReader::Open(snapshot_, dataset_, {array, type_}, row_bytes));
    ArrayWriter written = is_whole() ? ArrayWriter::OfRows(draft_, {array, type_}, row_bytes)
                                     : ArrayWriter(draft_, {array, type_}, block_bytes());
    std::string row;
    for (int64_t vertex = 0; vertex < stored_.count(); ++vertex) {
      if (!chosen[vertex]) continue;
      row.clear();
      CLEAVE_RETURN_IF_ERROR(rows.Append(vertex, row));
      CLEAVE_RETURN_IF_ERROR(written.Append(row));
    }
    return written.Finish();
  }

  absl::Status CopyCells(const std::vector<bool>& chosen) {
    CLEAVE_ASSIGN_OR_RETURN(
        RowReader places,
        RowReader::Open(snapshot_, dataset_, {Array::kCellPlaces, type_}, sizeof(CellsPlace)));
    std::vector<ArrayReader> cells;
    cells.reserve(dataset_.layers.size());
    for (const StoredDataset::Layer& layer : dataset_.layers) {
      cells.push_back(snapshot_.Open(layer.object, {Array::kCells, type_}));
    }
    ArrayWriter written_cells(draft_, {Array::kCells, type_}, block_bytes());
    ArrayWriter written_places(draft_, {Array::kCellPlaces, type_}, block_bytes());
    std::string bytes;
    for (int64_t vertex = 0, end = 0; vertex < stored_.count(); ++vertex) {
      if (!chosen[vertex]) continue;
      bytes.clear();
      CLEAVE_RETURN_IF_ERROR(places.Append(vertex, bytes));
      const auto [offset, size] = ValueAt<CellsPlace>(bytes, 0);
      bytes.clear();
      CLEAVE_RETURN_IF_ERROR(cells[places.latest_layer()].Read(offset, size, bytes));
      written_places.Add(CellsPlace{std::exchange(end, end + size), size});
      CLEAVE_RETURN_IF_ERROR(written_cells.Append(bytes));
    }
    CLEAVE_RETURN_IF_ERROR(written_cells.Finish());
    return written_places.Finish();
  }

  absl::Status WriteCscs() {
    const auto& types = dataset_.description.edge_types();
    const bool has_held_out = std::ranges::any_of(types, [](const v1::EdgeType& type) {
      return type.splits().val() + type.splits().test() > 0;
    });
    const ColumnSet columns = ColumnsUsedBy(dataset_.description);
    CLEAVE_RETURN_IF_ERROR(WriteCsc(/*held_out=*/false, columns));
    return has_held_out ? WriteCsc(/*held_out=*/true, columns) : absl::OkStatus();
  }

  absl::Status WriteCsc(bool held_out, ColumnSet columns) {
    CLEAVE_ASSIGN_OR_RETURN(InEdgeReader reader,
                            InEdgeReader::Open(snapshot_, dataset_, type_, held_out));
    CscWriter written(draft_, type_, held_out, columns);
    std::optional<EdgeAttributeWriter> attributes;
    if (HasEdgeAttributes(dataset_.description)) attributes.emplace(draft_, type_, held_out);
    std::vector<AttributedEdge> edges;
    EdgeRow row;
    for (int64_t vertex = 0; vertex < stored_.count(); ++vertex) {
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
      for (const AttributedEdge& edge : edges) {
        written.Add(edge);
        if (!attributes) continue;
        CLEAVE_RETURN_IF_ERROR(reader.ReadRow(edge, row));
        attributes->Add(edge, row.bytes);
      }
      written.EndVertex();
      CLEAVE_RETURN_IF_ERROR(written.status());
    }
    if (attributes) CLEAVE_RETURN_IF_ERROR(attributes->Finish());
    return written.Finish();
  }

  // Writes the net effect of the merged layers: the edges before them against the edges after.
  absl::Status WriteEdgeChanges() {
    bool plain = true;
    for (const StoredDataset::Layer& layer : merged_) {
      CLEAVE_ASSIGN_OR_RETURN(const bool full,
                              snapshot_.Has(layer.object, {Array::kEdgeChanges, type_}));
      plain = plain && !full;
    }
    // It keeps the description, so that both sides number their edges' classes alike.
    StoredDataset beneath = dataset_;
    beneath.layers.resize(first_);
    std::vector<std::pair<InEdgeReader, InEdgeReader>> readers;
    for (const bool held_out : {false, true}) {
      CLEAVE_ASSIGN_OR_RETURN(auto before, InEdgeReader::Open(snapshot_, beneath, type_, held_out));
      CLEAVE_ASSIGN_OR_RETURN(auto after, InEdgeReader::Open(snapshot_, dataset_, type_, held_out));
      readers.emplace_back(std::move(before), std::move(after));
    }
    EdgeChangeWriter written(draft_, type_, plain, HasEdgeAttributes(dataset_.description));
    std::vector<AttributedEdge> before, after;
    for (int64_t vertex = 0; vertex < stored_.count(); ++vertex) {
      for (auto& [earlier, later] : readers) {
        CLEAVE_ASSIGN_OR_RETURN(const bool unchanged, later.IsAsImported(vertex));
        if (unchanged) continue;
        CLEAVE_RETURN_IF_ERROR(earlier.Read(vertex, before));
        CLEAVE_RETURN_IF_ERROR(later.Read(vertex, after));
        CLEAVE_RETURN_IF_ERROR(WriteDifference(before, after, later, written));
      }
    }
    return written.Finish();
  }

  const Snapshot& snapshot_;
  const StoredDataset& dataset_;
  const size_t first_;
  const std::span<const StoredDataset::Layer> merged_;
  const int32_t type_;
  const v1::VertexType& stored_;
  Draft& draft_;
};

}  // namespace

absl::Status MergeLayers(const Snapshot& snapshot, const StoredDataset& dataset, size_t first,
                         Draft& draft) {
  for (int32_t type = 0; type < dataset.description.vertex_types_size(); ++type) {
    CLEAVE_RETURN_IF_ERROR(TypeMerger(snapshot, dataset, first, type, draft).Merge());
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
