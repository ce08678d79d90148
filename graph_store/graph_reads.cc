#include "graph_store/graph_reads.h"

#include <algorithm>
#include <array>

#include "common/graph/precision.h"
#include "graph_store/layouts.h"

namespace cleave::store {
namespace {

// Appends `count` values, from value number `first`.
template <typename T>
absl::Status ReadValues(ArrayReader& reader, int64_t first, int64_t count, std::string* out) {
  return reader.Read(first * sizeof(T), count * sizeof(T), *out);
}

}  // namespace

absl::Status ReadVertices(const Database& database, const v1::ReadVerticesRequest& request,
                          Sink<v1::ReadVerticesResponse> sink) {
  const Snapshot snapshot(database);
  const int32_t type = request.vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, type));
  ArrayReader labels = snapshot.Open(dataset.object, {Array::kLabels, type});
  ArrayReader splits = snapshot.Open(dataset.object, {Array::kSplits, type});
  ArrayReader degrees = snapshot.Open(dataset.object, {Array::kDegrees, type});

  constexpr int64_t kRows = kChunkBytes / (sizeof(int32_t) + sizeof(uint8_t) + sizeof(int64_t));
  const int64_t total = dataset.description.vertex_types(type).count();
  for (int64_t first = 0; first < total; first += kRows) {
    const int64_t count = std::min(kRows, total - first);
    v1::ReadVerticesResponse response;
    CLEAVE_RETURN_IF_ERROR(ReadValues<int32_t>(labels, first, count, response.mutable_labels()));
    CLEAVE_RETURN_IF_ERROR(ReadValues<uint8_t>(splits, first, count, response.mutable_splits()));
    CLEAVE_RETURN_IF_ERROR(ReadValues<int64_t>(degrees, first, count, response.mutable_degrees()));
    std::vector<int32_t> classes;
    CLEAVE_RETURN_IF_ERROR(AppendBytes(response.labels(), classes));
    for (int64_t row = 0; row < count; ++row) {
      if (classes[row] < 0) (*response.mutable_splits())[row] = v1::SPLIT_UNSPECIFIED;
    }
    CLEAVE_RETURN_IF_ERROR(sink(response));
  }
  return absl::OkStatus();
}

absl::Status ReadTopology(const Database& database, const v1::ReadTopologyRequest& request,
                          Sink<v1::ReadTopologyResponse> sink) {
  const v1::Selection& selection = request.selection();
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(SelectedVertices selected, Select(snapshot, selection));
  const auto open = [&](Array array) {
    return snapshot.Open(selected.dataset.object, {array, selection.vertex_type()});
  };
  ArrayReader offsets = open(Array::kOffsets);
  ArrayReader sources = open(Array::kSources);
  ArrayReader types = open(Array::kEdgeTypes);
  ArrayReader weights = open(Array::kWeights);
  const auto& edge_types = selected.dataset.description.edge_types();
  const bool typed = edge_types.size() > 1;
  const bool weighted =
      request.with_weights() && std::ranges::any_of(edge_types, &v1::EdgeType::weighted);

  // A count and an edge each take one of a message's places.
  const int64_t places = kChunkBytes / (sizeof(int64_t) + (typed ? sizeof(int32_t) : 0) +
                                        (weighted ? sizeof(float) : 0));
  int64_t used = 0;
  v1::ReadTopologyResponse response;
  const auto fill = [&](int64_t count) {
    used += count;
    if (used < places) return absl::OkStatus();
    absl::Status sent = sink(response);
    response.Clear();
    used = 0;
    return sent;
  };
  const auto add_vertex = [&](int64_t vertex) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t begin, offsets.At<int64_t>(vertex));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t end, offsets.At<int64_t>(vertex + 1));
    response.mutable_edge_counts()->append(AsBytes(std::array{end - begin}));
    CLEAVE_RETURN_IF_ERROR(fill(1));
    for (int64_t edge = begin; edge < end;) {
      const int64_t count = std::min(end - edge, places - used);
      CLEAVE_RETURN_IF_ERROR(ReadValues<int64_t>(sources, edge, count, response.mutable_sources()));
      if (typed) {
        CLEAVE_RETURN_IF_ERROR(
            ReadValues<int32_t>(types, edge, count, response.mutable_edge_types()));
      }
      if (weighted) {
        CLEAVE_RETURN_IF_ERROR(ReadValues<float>(weights, edge, count, response.mutable_weights()));
      }
      edge += count;
      CLEAVE_RETURN_IF_ERROR(fill(count));
    }
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(selected.ForEach(add_vertex));
  return used == 0 ? absl::OkStatus() : sink(response);
}

absl::Status ReadFeatures(const Database& database, const v1::Selection& selection,
                          Sink<v1::ReadFeaturesResponse> sink) {
  const Snapshot snapshot(database);
  const int32_t type = selection.vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(SelectedVertices selected, Select(snapshot, selection));
  const v1::VertexType& stored = selected.dataset.description.vertex_types(type);
  const int64_t row_bytes =
      stored.feature_width() * BytesOf(static_cast<Precision>(stored.feature_precision()));
  ArrayReader features = snapshot.Open(selected.dataset.object, {Array::kFeatures, type});

  v1::ReadFeaturesResponse response;
  std::string* rows = response.mutable_features();
  const auto add_row = [&](int64_t vertex) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(features.Read(vertex * row_bytes, row_bytes, *rows));
    if (rows->size() + row_bytes <= kChunkBytes) return absl::OkStatus();
    absl::Status sent = sink(response);
    rows->clear();
    return sent;
  };
  CLEAVE_RETURN_IF_ERROR(selected.ForEach(add_row));
  return rows->empty() ? absl::OkStatus() : sink(response);
}

}  // namespace cleave::store
