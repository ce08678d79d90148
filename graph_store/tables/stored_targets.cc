#include "graph_store/tables/stored_targets.h"

#include <algorithm>
#include <array>

#include "graph_store/edge_columns.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

// Reads the table as ReadTargets sends it, a message at a time.
absl::Status ForEachTargets(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
                            Sink<v1::ReadTargetsResponse> sink) {
  using Response = v1::ReadTargetsResponse;
  struct Field {
    ArrayReader array;
    int64_t row_bytes;
    std::string* (Response::*bytes)();
  };
  const v1::VertexType& described = dataset.description.vertex_types(type);
  const auto open = [&](Array array) { return snapshot.Open(dataset.object, {array, type}); };
  std::array fields = {
      Field{open(Array::kTargetVertices), sizeof(int64_t), &Response::mutable_vertices},
      Field{open(Array::kTargetTimes), sizeof(int64_t), &Response::mutable_times},
      Field{open(Array::kTargetLabels), sizeof(int32_t), &Response::mutable_labels},
      Field{snapshot.Open(dataset.object, dataset.TargetSplitArray(type)), sizeof(uint8_t),
            &Response::mutable_splits},
      Field{open(Array::kTargetValues), described.value_names_size() * int64_t{sizeof(float)},
            &Response::mutable_values}};
  int64_t row_bytes = 0;
  for (const Field& field : fields) row_bytes += field.row_bytes;
  const int64_t most_rows = std::max<int64_t>(1, kChunkBytes / row_bytes);
  for (int64_t first = 0; first < described.targets(); first += most_rows) {
    const int64_t rows = std::min(most_rows, described.targets() - first);
    Response response;
    for (Field& field : fields) {
      CLEAVE_RETURN_IF_ERROR(field.array.Read(first * field.row_bytes, rows * field.row_bytes,
                                              *(response.*field.bytes)()));
    }
    for (int64_t row = 0; row < rows; ++row) {
      if (ValueAt<int32_t>(response.labels(), row) < 0)
        (*response.mutable_splits())[row] = kNoSplit;
    }
    CLEAVE_RETURN_IF_ERROR(sink(response));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredTargets> StoredTargets::Read(const Snapshot& snapshot,
                                                  const StoredDataset& dataset, int32_t type) {
  StoredTargets targets;
  CLEAVE_RETURN_IF_ERROR(
      ForEachTargets(snapshot, dataset, type, [&](const v1::ReadTargetsResponse& some) {
        absl::Status read = AppendBytes(some.vertices(), targets.vertices);
        read.Update(AppendBytes(some.times(), targets.times));
        read.Update(AppendBytes(some.labels(), targets.labels));
        read.Update(AppendBytes(some.splits(), targets.splits));
        read.Update(AppendBytes(some.values(), targets.values));
        return read;
      }));
  return targets;
}

absl::StatusOr<std::vector<uint8_t>> SplitsOfTargetVertices(const Snapshot& snapshot,
                                                            const StoredDataset& dataset,
                                                            int32_t type) {
  std::vector<uint8_t> splits(dataset.description.vertex_types(type).count(), kNoSplit);
  CLEAVE_RETURN_IF_ERROR(
      ForEachTargets(snapshot, dataset, type, [&](const v1::ReadTargetsResponse& some) {
        for (size_t row = 0; const int64_t vertex : ValuesIn<int64_t>(some.vertices())) {
          if (some.splits()[row++] == kTrain) splits[vertex] = kTrain;
        }
        return absl::OkStatus();
      }));
  return splits;
}

absl::Status ReadTargets(const Database& database, const v1::ReadTargetsRequest& request,
                         Sink<v1::ReadTargetsResponse> sink) {
  const Snapshot snapshot(database);
  const int32_t type = request.vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, type));
  if (dataset.description.vertex_types(type).targets() == 0) {
    return BadInput("dataset ", Quoted(request.dataset().name()), " has no targets of vertex type ",
                    type);
  }
  return ForEachTargets(snapshot, dataset, type, sink);
}

}  // namespace cleave::store
