#pragma once

// Reads per-vertex rows of a fixed size across a version's layers (see datasets.h). An import has a
// row for every vertex, and an append has only the rows that it added or replaced.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "graph_store/datasets.h"

namespace cleave::store {

// Reads one array of one vertex type, taking each row from the latest layer that has it. Vertices
// must be asked for in ascending order of stable id. It must not outlive its snapshot, and is for
// one thread at a time.
class RowReader {
 public:
  // `array` is kFeatures, kCellPlaces or kValues.
  static absl::StatusOr<RowReader> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                        ArrayId array, int64_t row_bytes) {
    RowReader reader(row_bytes);
    const Array listed =
        array.array == Array::kValues ? Array::kValueVertices : Array::kFeatureVertices;
    for (const StoredDataset::Layer& layer : dataset.layers) {
      CLEAVE_ASSIGN_OR_RETURN(
          const auto vertices,
          snapshot.Open(layer.object, {listed, array.vertex_type}).ReadAll<int64_t>());
      for (uint32_t row = 0; const int64_t vertex : vertices) {
        reader.changed_.push_back({vertex, static_cast<uint32_t>(reader.layers_.size()), row++});
      }
      reader.layers_.push_back(snapshot.Open(layer.object, array));
    }
    std::ranges::stable_sort(reader.changed_, {}, &Place::vertex);
    return reader;
  }

  // Appends the vertex's row to `out`.
  absl::Status Append(int64_t vertex, std::string& out) {
    while (passed_ < changed_.size() && changed_[passed_].vertex <= vertex) ++passed_;
    if (passed_ == 0 || changed_[passed_ - 1].vertex != vertex) {
      latest_layer_ = 0;
      return layers_.front().Read(vertex * row_bytes_, row_bytes_, out);
    }
    const Place& place = changed_[passed_ - 1];
    latest_layer_ = place.layer;
    return layers_[place.layer].Read(place.row * row_bytes_, row_bytes_, out);
  }

  // Which layer the row that was last read came from, as an index into StoredDataset::layers.
  size_t latest_layer() const { return latest_layer_; }

 private:
  // Where an append keeps its row of a vertex.
  struct Place {
    int64_t vertex;
    uint32_t layer;
    uint32_t row;
  };

  explicit RowReader(int64_t row_bytes) : row_bytes_(row_bytes) {}

  int64_t row_bytes_;
  std::vector<ArrayReader> layers_;
  std::vector<Place> changed_;
  size_t passed_ = 0;
  size_t latest_layer_ = 0;
};

}  // namespace cleave::store
