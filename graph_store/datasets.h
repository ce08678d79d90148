#pragma once

// The catalog of dataset versions. catalog.proto has the contracts.

#include "cleave/v1/catalog.pb.h"
#include "graph_store/database.h"
#include "graph_store/stream.h"

namespace cleave::store {

struct StoredDataset {
  // What an import or an append has stored.
  struct Layer {
    static Layer Of(int64_t object, const v1::Dataset& dataset);

    int64_t object;
    std::vector<int64_t> counts;  // By vertex type: its stable ids up to then.
  };

  v1::Dataset description;
  int64_t object = 0;              // Holds its own arrays.
  std::vector<Layer> layers = {};  // From the import to that.
};

// Appends too.
absl::StatusOr<v1::Dataset> ImportDataset(Database& database,
                                          Source<v1::ImportDatasetRequest> source);

// Version 0 is the latest. NOT_FOUND names the dataset.
absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const v1::DatasetRef& ref);

absl::StatusOr<v1::ListDatasetsResponse> ListDatasets(const Database& database);

absl::Status DeleteDataset(Database& database, const std::string& name);

// INVALID_ARGUMENT unless `type` indexes the dataset's vertex types.
absl::Status CheckVertexType(const v1::Dataset& dataset, int32_t type);

}  // namespace cleave::store
