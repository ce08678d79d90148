#pragma once

// The user's ids, of a dataset's first vertex type.

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/stream.h"

namespace cleave::store {

// Fastest for ascending stable ids. It must not outlive its snapshot.
class IdReader {
 public:
  IdReader(const Snapshot& snapshot, const StoredDataset& dataset);

  absl::Status AppendId(int64_t vertex, v1::ValueColumn& column);
  // The stable id, or -1 if none of the `count` has this id.
  absl::StatusOr<int64_t> Find(const std::string& id, int64_t count);

 private:
  bool text_;
  ArrayReader ids_;
  ArrayReader offsets_;
};

absl::Status ReadIds(const Database& database, const v1::DatasetRef& ref,
                     Sink<v1::ReadIdsResponse> sink);

absl::Status FindVertices(const Database& database, const v1::FindVerticesRequest& request,
                          v1::FindVerticesResponse& response);

}  // namespace cleave::store
