#pragma once

// Stores layouts, so that jobs need not partition a graph again. A layout gives each vertex of a
// dataset version a part, and a row within that part. graph_store.proto has the calls' contracts.

#include <optional>
#include <span>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/lane.h"
#include "graph_store/stream.h"

namespace cleave::store {

// The trivial layout, of one part in stable-id order, can always be read but is never stored.
absl::StatusOr<v1::HasLayoutResponse> HasLayout(const Database& database, const v1::LayoutKey& key);

// Sends the lane's share.
absl::Status ReadLayout(const Snapshot& snapshot, const Lane& lane, const v1::LayoutKey& key,
                        bool inherited, Sink<v1::ReadLayoutResponse> sink);
inline absl::Status ReadLayout(const Database& database, const v1::LayoutKey& key, bool inherited,
                               Sink<v1::ReadLayoutResponse> sink) {
  return ReadLayout(Snapshot(database), Lane(), key, inherited, sink);
}

// The object that holds a stored layout's arrays.
absl::StatusOr<int64_t> FindLayoutObject(const Snapshot& snapshot, const v1::LayoutKey& key);

absl::Status WriteLayout(Database& database, Source<v1::WriteLayoutRequest> source);

// For compaction, when the layers `merged` have become the one `object`. Adds to `edit` what makes
// the topmost layer's layouts the new object's own. Of the lower layers' layouts it carries over
// the latest of each method, order and number of parts, so that they can still be extended to later
// versions.
absl::Status MoveLayouts(const Snapshot& snapshot, std::span<const StoredDataset::Layer> merged,
                         int64_t object, Database::Edit& edit);

// The vertices that a v1::Selection names: those of one type that a range of parts owns. It must
// not outlive its snapshot.
struct SelectedVertices {
  // Gives the sink their stable ids from `first` up to `end`, ascending.
  absl::Status ForEach(int64_t first, int64_t end, Sink<int64_t> sink);

  StoredDataset dataset;
  int32_t vertex_type = 0;
  int32_t first_part = 0;
  int32_t last_part = 0;
  std::optional<ArrayReader> owners;  // Absent if every vertex is selected.
};

// NOT_FOUND if the dataset is not stored, or a layout of several parts is not.
absl::StatusOr<SelectedVertices> Select(const Snapshot& snapshot, const v1::Selection& selection);

}  // namespace cleave::store
