#include "graph_store/ids.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "graph_store/id_reader.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/names.h"

namespace cleave::store {

absl::Status FindVertices(const Database& database, const v1::FindVerticesRequest& request,
                          v1::FindVerticesResponse& response) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot, dataset, request.vertex_type()));
  ids.CacheIn(database.id_pages());
  // In order, so that ids which outgrow the cache still load each page about once.
  std::vector<int> order(request.ids_size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) -> const std::string& { return request.ids(i); });
  auto& vertices = *response.mutable_vertices();
  vertices.Resize(request.ids_size(), -1);
  for (const int i : order) {
    CLEAVE_ASSIGN_OR_RETURN(vertices[i], ids.Find(request.ids(i)));
  }
  if (const auto unknown = std::find(vertices.begin(), vertices.end(), -1);
      unknown != vertices.end()) {
    const std::string& id = request.ids(static_cast<int>(unknown - vertices.begin()));
    return absl::NotFoundError(absl::StrCat("dataset ", Quoted(request.dataset().name()),
                                            " has no vertex with the id ", Quoted(id)));
  }
  *response.mutable_dataset() = dataset.description.ref();
  response.mutable_dataset()->set_created_unix_ms(dataset.description.created_unix_ms());
  return absl::OkStatus();
}

absl::Status ReadIds(const Database& database, const v1::ReadIdsRequest& request,
                     Sink<v1::ReadIdsResponse> sink) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  v1::ReadIdsResponse response;
  return StreamIds(snapshot, dataset, request.vertex_type(), *response.mutable_ids(),
                   [&] { return sink(response); });
}

absl::Status StreamIds(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
                       v1::ValueColumn& column, absl::FunctionRef<absl::Status()> send) {
  CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot, dataset, type));
  const int64_t count = dataset.description.vertex_types(type).count();
  for (int64_t vertex = 0; vertex < count; ++vertex) {
    CLEAVE_RETURN_IF_ERROR(ids.AppendId(vertex, column));
    if (column.data().size() + column.ends().size() < kChunkBytes && vertex + 1 < count) continue;
    CLEAVE_RETURN_IF_ERROR(send());
    column.Clear();
  }
  return absl::OkStatus();
}

absl::Status ListDestinations(const Database& database, const v1::ListDestinationsRequest& request,
                              Sink<v1::ListDestinationsResponse> sink) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckEdgeType(dataset.description, request.edge_type()));
  const v1::EdgeType& type = dataset.description.edge_types(request.edge_type());
  CLEAVE_ASSIGN_OR_RETURN(IdReader sources, IdReader::Open(snapshot, dataset, type.from()));
  CLEAVE_ASSIGN_OR_RETURN(IdReader destinations, IdReader::Open(snapshot, dataset, type.to()));
  sources.CacheIn(database.id_pages());
  absl::flat_hash_map<int64_t, int32_t> asked;
  for (int32_t index = 0; index < request.sources_size(); ++index) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex, sources.Find(request.sources(index)));
    asked.try_emplace(vertex, index);
  }

  v1::ListDestinationsResponse response;
  size_t bytes = 0;
  const auto add = [&](const InEdge& edge, InEdgeReader&) -> absl::Status {
    const auto source = edge.type == request.edge_type() ? asked.find(edge.source) : asked.end();
    if (source == asked.end()) return absl::OkStatus();
    v1::ValueColumn id;
    CLEAVE_RETURN_IF_ERROR(destinations.AppendId(edge.destination, id));
    response.add_sources(source->second);
    response.add_destinations(id.ends().empty() ? absl::StrCat(ValueAt<int64_t>(id.data(), 0))
                                                : id.data());
    bytes += id.data().size() + sizeof(int64_t);
    if (bytes < kChunkBytes) return absl::OkStatus();
    bytes = 0;
    return sink(std::exchange(response, {}));
  };
  CLEAVE_RETURN_IF_ERROR(
      ForEachInEdge(snapshot, dataset, type.to(), [](int64_t) { return true; }, add));
  return response.sources().empty() ? absl::OkStatus() : sink(response);
}

}  // namespace cleave::store
