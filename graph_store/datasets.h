#pragma once

// Finds and describes stored dataset versions. catalog.proto has the contracts of the calls.
//
// A version is a stack of layers, which have nothing to do with a model's. The bottom layer is an
// import, and each append adds one with its changes, and with every vertex's label, split and
// degree. Readers merge the layers as they go, and compaction merges them on disk.

#include <cstdint>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "graph_store/database.h"
#include "graph_store/edge_attributes.h"

namespace cleave::store {

// Identifies a version. The time tells it from one of a deleted dataset that had the same name.
struct VersionId {
  static VersionId Of(const v1::Dataset& dataset) {
    return {dataset.ref().name(), dataset.ref().version(), dataset.created_unix_ms()};
  }
  bool operator==(const VersionId&) const = default;

  std::string name;
  int64_t version = 0;
  int64_t created_unix_ms = 0;
};

// One version: the description that users see, and where its arrays lie.
struct StoredDataset {
  // What an import or an append has stored, or several of them that have been merged.
  struct Layer {
    static Layer Of(int64_t object, const v1::Dataset& dataset);

    int64_t object;
    // For each vertex type, the number of stable ids in this layer and those beneath it.
    std::vector<int64_t> counts;
    // From this layer's numbers of edge classes to the version's.
    ClassRenumbering edge_classes = {};
  };

  // Leaves `layers` empty, since finding them takes further records. FindDataset fills them in.
  static absl::StatusOr<StoredDataset> FromRecord(const Record& record);
  Record ToRecord() const;

  // The array of the split column that is in use.
  ArrayId SplitArray(int32_t type) const {
    return SplitArrayOf(type, chosen_splits.empty() ? 0 : chosen_splits[type]);
  }
  ArrayId TargetSplitArray(int32_t type) const {
    return TargetSplitArrayOf(type, SplitArray(type).column);
  }

  v1::Dataset description;
  // The object of its own, topmost layer.
  int64_t object = 0;
  // From the import up to its own.
  std::vector<Layer> layers = {};
  // The version whose layers lie beneath its own, or 0 if it has only one layer.
  int64_t parent = 0;
  // Checksums of the import and the appends whose rows it still has in full, oldest first. They are
  // how the store recognises that a client is sending the same rows again.
  std::vector<std::string> applied = {};
  // For each vertex type, the split column that DatasetRef.split chose. Empty if all use their
  // first.
  std::vector<int32_t> chosen_splits = {};
};

// Version 0 means the latest, and a negative one a preview. The result's objects stay readable for
// as long as `snapshot` lives. NOT_FOUND names the dataset. The description has the split that
// `ref` names, which is INVALID_ARGUMENT if no vertex type has it.
absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const v1::DatasetRef& ref);
absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const std::string& name,
                                          int64_t version = 0);

// Fills in `layers`, from `object` and `parent`. Call it within Snapshot::AtOneMoment.
absl::Status FindLayers(const Snapshot& snapshot, StoredDataset& dataset);

// The records of a version's layouts: its own, and then those that it has taken over from earlier
// versions that were merged into it.
absl::StatusOr<std::vector<Record>> LayoutsOf(const Snapshot& snapshot, int64_t dataset_object);

// Removes every version with its layouts. Reads that are under way still finish.
absl::Status DeleteDataset(Database& database, const std::string& name);

// INVALID_ARGUMENT unless `type` indexes the dataset's vertex types.
absl::Status CheckVertexType(const v1::Dataset& dataset, int32_t type);
// The same for its edge types.
absl::Status CheckEdgeType(const v1::Dataset& dataset, int32_t type);

}  // namespace cleave::store
