#include "graph_store/ids.h"

#include <array>

#include "absl/strings/numbers.h"
#include "graph_store/names.h"

namespace cleave::store {

IdReader::IdReader(const Snapshot& snapshot, const StoredDataset& dataset)
    : text_(dataset.description.vertex_types(0).text_ids()),
      ids_(snapshot.Open(dataset.object, {Array::kIds})),
      offsets_(snapshot.Open(dataset.object, {Array::kIdOffsets})) {}

absl::Status IdReader::AppendId(int64_t vertex, v1::ValueColumn& column) {
  column.set_kind(text_ ? v1::ValueColumn::KIND_TEXT : v1::ValueColumn::KIND_INTEGER);
  std::string& data = *column.mutable_data();
  if (!text_) return ids_.Read(vertex * sizeof(int64_t), sizeof(int64_t), data);
  CLEAVE_ASSIGN_OR_RETURN(const int64_t begin, offsets_.At<int64_t>(vertex));
  CLEAVE_ASSIGN_OR_RETURN(const int64_t end, offsets_.At<int64_t>(vertex + 1));
  CLEAVE_RETURN_IF_ERROR(ids_.Read(begin, end - begin, data));
  column.mutable_ends()->append(AsBytes(std::array{static_cast<uint32_t>(data.size())}));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> IdReader::Find(const std::string& id, int64_t count) {
  int64_t number = 0;
  if (!text_ && (!absl::SimpleAtoi(id, &number) || absl::StrCat(number) != id)) return -1;
  v1::ValueColumn probe;
  for (int64_t low = 0, high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    probe.Clear();
    CLEAVE_RETURN_IF_ERROR(AppendId(middle, probe));
    const auto order = text_ ? probe.data() <=> id : ValueAt<int64_t>(probe.data(), 0) <=> number;
    if (order == 0) return middle;
    (order < 0 ? low : high) = order < 0 ? middle + 1 : middle;
  }
  return -1;
}

absl::Status FindVertices(const Database& database, const v1::FindVerticesRequest& request,
                          v1::FindVerticesResponse& response) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, 0));
  IdReader ids(snapshot, dataset);
  for (const std::string& id : request.ids()) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex,
                            ids.Find(id, dataset.description.vertex_types(0).count()));
    if (vertex < 0) {
      return absl::NotFoundError(absl::StrCat("dataset ", Quoted(request.dataset().name()),
                                              " has no vertex with the id ", Quoted(id)));
    }
    response.add_vertices(vertex);
  }
  return absl::OkStatus();
}

absl::Status ReadIds(const Database& database, const v1::DatasetRef& ref,
                     Sink<v1::ReadIdsResponse> sink) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, ref));
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, 0));
  const int64_t count = dataset.description.vertex_types(0).count();
  IdReader ids(snapshot, dataset);
  v1::ReadIdsResponse response;
  v1::ValueColumn& column = *response.mutable_ids();
  for (int64_t vertex = 0; vertex < count; ++vertex) {
    CLEAVE_RETURN_IF_ERROR(ids.AppendId(vertex, column));
    if (column.data().size() + column.ends().size() < kChunkBytes && vertex + 1 < count) continue;
    CLEAVE_RETURN_IF_ERROR(sink(response));
    column.Clear();
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
