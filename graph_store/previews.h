#pragma once

// A preview is an append that has been written to a draft and is never published. While it is
// listed here, FindDataset finds it under a negative version, and so every read works on it. A
// crash frees it like any other draft.

#include <map>
#include <mutex>

#include "graph_store/datasets.h"

namespace cleave::store {

// Thread-safe.
class Previews {
 public:
  // Lists a version that has all its layers. Their objects must be kept alive until Remove. Returns
  // its number, which is random, so that only its maker can name it.
  int64_t Add(StoredDataset dataset);
  void Remove(int64_t version);

  // The result's objects stay readable for as long as `snapshot` lives.
  absl::StatusOr<StoredDataset> Find(const Snapshot& snapshot, const std::string& name,
                                     int64_t version) const;

 private:
  mutable std::mutex mutex_;
  std::map<int64_t, StoredDataset> datasets_;  // By version.
};

}  // namespace cleave::store
