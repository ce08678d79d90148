#pragma once

// The step of compaction that rewrites arrays. datasets.h explains a version's layers.

#include <cstddef>

#include "graph_store/datasets.h"

namespace cleave::store {

// Writes to `draft` one layer with the same effect as `dataset.layers[first]` and all above it. If
// `first` is 0 the result has the form of an import, and otherwise that of an append. Stable ids
// stay as they are. The caller publishes the draft.
absl::Status MergeLayers(const Snapshot& snapshot, const StoredDataset& dataset, size_t first,
                         Draft& draft);

}  // namespace cleave::store
