#pragma once

// Translates between the user's vertex ids and stable ids. A stable id is a vertex's index within
// its type, like a PyG node index. Appends and compaction never change it, but a new import numbers
// the vertices afresh.

#include <string>
#include <vector>

#include "graph_store/database.h"
#include "graph_store/datasets.h"

namespace cleave::store {

// Reads the user's ids of one vertex type in one dataset version. It is fastest for ascending
// stable ids. It must not outlive its snapshot, and is for one thread at a time.
class IdReader {
 public:
  static absl::StatusOr<IdReader> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                       int32_t type);

  // The stable ids of the vertices that appends have removed, ascending.
  const std::vector<int64_t>& removed() const { return removed_; }
  bool IsRemoved(int64_t vertex) const { return std::ranges::binary_search(removed_, vertex); }

  // Reads by way of the store's cache from now on, which suits Find and other jumps.
  void CacheIn(IdPages& pages) { pages_ = &pages; }

  // Appends the user's id of this stable id to `column`.
  absl::Status AppendId(int64_t vertex, v1::ValueColumn& column);
  // The stable id, or -1 if no vertex that remains has this id. An integer is given in decimal.
  absl::StatusOr<int64_t> Find(const std::string& id);
  // Copies the ids from stable id `first` on, and the list of removed vertices, into a draft.
  // `first` must be where one of the version's layers starts.
  absl::Status CopyTo(Draft& draft, int64_t first = 0);

 private:
  // The ids that one layer added.
  struct Added {
    int64_t object;
    int64_t begin;
    int64_t end;
    ArrayReader ids;
    ArrayReader offsets;
  };

  IdReader(int32_t type, bool text) : type_(type), text_(text) {}

  // From the layer's kIds or kIdOffsets.
  absl::Status Read(Added& layer, Array array, int64_t offset, int64_t size, std::string& out);

  IdPages* pages_ = nullptr;
  int32_t type_;
  bool text_;
  std::vector<Added> layers_;
  // The import and each append stored their ids sorted, so Find is a binary search in each such
  // run.
  std::vector<int64_t> run_ends_;
  std::vector<int64_t> removed_;
  std::string bounds_;  // The offsets around the latest text id.
};

}  // namespace cleave::store
