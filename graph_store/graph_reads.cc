#include "graph_store/graph_reads.h"

#include <algorithm>
#include <array>
#include <functional>

#include "common/columns/encoders.h"
#include "common/columns/row_encoder.h"
#include "common/graph/precision.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/layouts.h"
#include "graph_store/placement.h"
#include "graph_store/raw_row_reader.h"
#include "graph_store/row_reader.h"
#include "graph_store/tables/stored_targets.h"

namespace cleave::store {
namespace {

// Appends `count` values, from value number `first`.
template <typename T>
absl::Status ReadValues(ArrayReader& reader, int64_t first, int64_t count, std::string* out) {
  return reader.Read(first * sizeof(T), count * sizeof(T), *out);
}

// Gives `response` a split for each of its labels, from vertex `first` on.
absl::Status ReadSplitsOfLabelled(ArrayReader& splits, int64_t first,
                                  v1::ReadVerticesResponse& response) {
  const std::span labels = ValuesIn<int32_t>(response.labels());
  std::string& own = *response.mutable_splits();
  CLEAVE_RETURN_IF_ERROR(ReadValues<uint8_t>(splits, first, std::ssize(labels), &own));
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] < 0) own[row] = v1::SPLIT_UNSPECIFIED;
  }
  return absl::OkStatus();
}

absl::Status SendRemoved(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
                         Sink<v1::ReadVerticesResponse> sink) {
  return snapshot.Open(dataset.object, {Array::kRemoved, type})
      .ForEachBlock([&](std::string_view block) {
        v1::ReadVerticesResponse response;
        response.set_removed(block);
        return sink(response);
      });
}

// The type is sent if the dataset has several, and the split with held-out edges. A value column is
// sent if it is asked for and the dataset has it.
ColumnSet ColumnsToSend(const v1::ReadTopologyRequest& request, const v1::Dataset& dataset) {
  ColumnSet sent = ColumnsUsedBy(dataset);
  sent[kSplitColumn.kIndex] = request.held_out();
  ForEachColumn(kValueColumns, [&](const auto& column) {
    if (!(request.*column.is_requested)()) sent.reset(column.kIndex);
  });
  return sent;
}

// What an edge takes in a message: its source, and a value of each of these columns.
int64_t SentEdgeBytes(ColumnSet sent, bool with_labels) {
  size_t bytes = sizeof(int64_t) + (with_labels ? sizeof(float) + sizeof(uint8_t) : 0);
  ForEachColumn(kStoredColumns, [&]<typename Column>(const Column&) {
    if (sent[Column::kIndex]) bytes += sizeof(typename Column::Value);
  });
  return static_cast<int64_t>(bytes);
}

// Cuts vertices' edges into messages of about kChunkBytes. A message has `places_` slots, and a
// vertex's count of edges takes one, as does each edge.
class TopologySender {
 public:
  TopologySender(ColumnSet sent, bool with_labels, Sink<v1::ReadTopologyResponse> sink)
      : sent_(sent), sink_(sink), places_(kChunkBytes / SentEdgeBytes(sent, with_labels)) {}

  // Whether the CSC has an array for every column that is sent, so that bytes can be copied as they
  // are stored.
  bool CanCopy(const Csc& csc) const {
    for (size_t column = 0; column < kStoredColumnCount; ++column) {
      if (sent_[column] && !csc.columns[column]) return false;
    }
    return true;
  }

  absl::Status Copy(Csc& csc, int64_t vertex) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t begin, csc.offsets->At<int64_t>(vertex));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t end, csc.offsets->At<int64_t>(vertex + 1));
    return AddVertex(end - begin, [&](int64_t first, int64_t count) {
      first += begin;
      absl::Status read =
          ReadValues<int64_t>(*csc.sources, first, count, response_.mutable_sources());
      ForEachColumn(kStoredColumns, [&]<typename Column>(const Column& column) {
        if (!sent_[Column::kIndex]) return;
        read.Update(ReadValues<typename Column::Value>(*csc.columns[Column::kIndex], first, count,
                                                       (response_.*column.response_bytes)()));
      });
      return read;
    });
  }

  absl::Status Add(std::span<const InEdge> edges) {
    return AddVertex(std::ssize(edges), [&](int64_t first, int64_t count) {
      PackColumns(edges.subspan(first, count));
      return absl::OkStatus();
    });
  }

  // The same with labels, for edges from `reader`.
  absl::Status Add(std::span<const AttributedEdge> edges, const InEdgeReader& reader) {
    return AddVertex(std::ssize(edges), [&](int64_t first, int64_t count) {
      const std::span some = edges.subspan(first, count);
      PackColumns(some);
      Pack<uint8_t>(some, &InEdge::reverse, *response_.mutable_added());
      Pack<float>(some, std::bind_front(&InEdgeReader::LabelForJobs, &reader),
                  *response_.mutable_labels());
      return absl::OkStatus();
    });
  }

  absl::Status Flush() {
    if (std::exchange(used_, 0) == 0) return absl::OkStatus();
    absl::Status sent = sink_(response_);
    response_.Clear();
    return sent;
  }

 private:
  template <typename Edge>
  void PackColumns(std::span<const Edge> edges) {
    Pack<int64_t>(edges, &InEdge::source, *response_.mutable_sources());
    ForEachColumn(kStoredColumns, [&]<typename Column>(const Column& column) {
      if (!sent_[Column::kIndex]) return;
      Pack<typename Column::Value>(edges, column.field, *(response_.*column.response_bytes)());
    });
  }

  // `field` is a member of the edge, or a function of it.
  template <typename T, typename Edge, typename Field>
  static void Pack(std::span<const Edge> edges, const Field& field, std::string& out) {
    size_t next = out.size();
    out.resize(next + edges.size() * sizeof(T));
    for (const Edge& edge : edges) {
      const T value = std::invoke(field, edge);
      std::memcpy(&out[next], &value, sizeof(T));
      next += sizeof(T);
    }
  }

  // `add(first, count)` puts some of the vertex's edges in the message.
  template <typename AddEdges>
  absl::Status AddVertex(int64_t edges, const AddEdges& add) {
    response_.mutable_edge_counts()->append(AsBytes(std::array{edges}));
    if (++used_ == places_) CLEAVE_RETURN_IF_ERROR(Flush());
    for (int64_t first = 0; first < edges;) {
      const int64_t count = std::min(edges - first, places_ - used_);
      CLEAVE_RETURN_IF_ERROR(add(first, count));
      first += count;
      used_ += count;
      if (used_ == places_) CLEAVE_RETURN_IF_ERROR(Flush());
    }
    return absl::OkStatus();
  }

  const ColumnSet sent_;
  const Sink<v1::ReadTopologyResponse> sink_;
  const int64_t places_;
  int64_t used_ = 0;
  v1::ReadTopologyResponse response_;
};

absl::Status ForEachListed(const v1::ReadFeaturesRequest& request, int64_t count,
                           Sink<int64_t> sink) {
  if (request.selection().layout().parts() != 1) {
    return BadInput("a list of vertices needs a layout of one part");
  }
  std::vector<int64_t> vertices;
  CLEAVE_RETURN_IF_ERROR(AppendBytes(request.vertices(), vertices));
  if (!std::ranges::is_sorted(vertices) || vertices.front() < 0 || vertices.back() >= count) {
    return BadInput("the vertices must be ascending stable ids below ", count);
  }
  for (const int64_t vertex : vertices) CLEAVE_RETURN_IF_ERROR(sink(vertex));
  return absl::OkStatus();
}

int64_t StoredRowBytes(const v1::VertexType& type, bool values) {
  return values ? type.value_names_size() * int64_t{sizeof(float)}
                : type.feature_width() * BytesOf(static_cast<Precision>(type.feature_precision()));
}

// Fills messages like `response` with the rows that `append(vertex, bytes)` gives.
absl::Status SendRows(const Lane& lane, const v1::ReadFeaturesRequest& request,
                      SelectedVertices& selected, int64_t row_bytes,
                      v1::ReadFeaturesResponse response,
                      absl::FunctionRef<absl::Status(int64_t, std::string&)> append,
                      Sink<v1::ReadFeaturesResponse> sink) {
  std::string* rows = response.mutable_features();
  const auto add_row = [&](int64_t vertex) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(append(vertex, *rows));
    if (rows->size() + row_bytes <= kChunkBytes) return absl::OkStatus();
    absl::Status sent = sink(response);
    rows->clear();
    return sent;
  };
  const v1::VertexType& type = selected.dataset.description.vertex_types(selected.vertex_type);
  const auto send = [&](int64_t first, int64_t end) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(request.vertices().empty()
                               ? selected.ForEach(first, end, add_row)
                               : ForEachListed(request, type.count(), add_row));
    if (rows->empty() && !request.has_encoders()) return absl::OkStatus();
    absl::Status sent = sink(response);
    rows->clear();
    return sent;
  };
  // Where encoding makes rows much longer, the stripes cannot be the stored ones. A shard then
  // fetches raw rows from the others, which are small beside what it sends.
  const int64_t per_stripe =
      std::clamp<int64_t>(kMostTurnBytes / std::max<int64_t>(1, row_bytes), 1,
                          RowsPerStripe(StoredRowBytes(type, request.values())));
  const int64_t import = selected.dataset.layers.front().object;
  return lane.ForEachRange(0, type.count(), per_stripe,
                           FirstStripeShard(import, selected.vertex_type), send);
}

absl::Status SendEncodedRows(const Snapshot& snapshot, const Lane& lane,
                             const v1::ReadFeaturesRequest& request, SelectedVertices& selected,
                             Sink<v1::ReadFeaturesResponse> sink) {
  const int32_t type = selected.vertex_type;
  const v1::Dataset& dataset = selected.dataset.description;
  CLEAVE_ASSIGN_OR_RETURN(const v1::Encoders matched, MatchEncoders(request.encoders(), dataset));
  const v1::VertexEncoders& own = matched.vertex_types(type);
  CLEAVE_ASSIGN_OR_RETURN(RowEncoder encoder,
                          RowEncoder::For(own, dataset.vertex_types(type), !matched.as_stored()));
  CLEAVE_ASSIGN_OR_RETURN(RawRowReader reader,
                          RawRowReader::Open(snapshot, selected.dataset, type));
  std::vector<float> inputs(EncodedWidth(own));
  const auto append = [&](int64_t vertex, std::string& rows) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(reader.Read(vertex));
    encoder.Encode(reader.features(), reader.cells(), inputs);
    rows += AsBytes(inputs);
    return absl::OkStatus();
  };
  v1::ReadFeaturesResponse response;
  response.set_width(std::ssize(inputs));
  return SendRows(lane, request, selected, std::ssize(AsBytes(inputs)), response, append, sink);
}

}  // namespace

absl::Status ReadVertices(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadVerticesRequest& request,
                          Sink<v1::ReadVerticesResponse> sink) {
  const int32_t type = request.vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, type));
  ArrayReader labels = snapshot.Open(dataset.object, {Array::kLabels, type});
  ArrayReader splits = snapshot.Open(dataset.object, dataset.SplitArray(type));
  ArrayReader degrees = snapshot.Open(dataset.object, {Array::kDegrees, type});
  ArrayReader times = snapshot.Open(dataset.object, {Array::kVertexTimes, type});
  const v1::VertexType& stored = dataset.description.vertex_types(type);
  const bool with_times = request.with_times() && stored.timed();
  std::vector<uint8_t> of_targets;
  if (stored.targets() > 0) {
    CLEAVE_ASSIGN_OR_RETURN(of_targets, SplitsOfTargetVertices(snapshot, dataset, type));
  }

  const int64_t most_rows =
      kChunkBytes / (sizeof(int32_t) + sizeof(uint8_t) + sizeof(int64_t) * (with_times ? 2 : 1));
  const auto send_message = [&](int64_t first, int64_t count) -> absl::Status {
    v1::ReadVerticesResponse response;
    CLEAVE_RETURN_IF_ERROR(ReadValues<int32_t>(labels, first, count, response.mutable_labels()));
    CLEAVE_RETURN_IF_ERROR(ReadValues<int64_t>(degrees, first, count, response.mutable_degrees()));
    if (with_times) {
      CLEAVE_RETURN_IF_ERROR(ReadValues<int64_t>(times, first, count, response.mutable_times()));
    }
    if (stored.targets() > 0) {
      response.set_splits(AsBytes(of_targets).substr(first, count));
    } else {
      CLEAVE_RETURN_IF_ERROR(ReadSplitsOfLabelled(splits, first, response));
    }
    return sink(response);
  };
  const auto send = [&](int64_t first, int64_t end) -> absl::Status {
    for (; first < end; first += most_rows) {
      CLEAVE_RETURN_IF_ERROR(send_message(first, std::min(most_rows, end - first)));
    }
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(lane.ForEachRange(0, stored.count(), kStripeValues,
                                           FirstStripeShard(dataset.object, type), send));
  return lane.SendOnce([&] { return SendRemoved(snapshot, dataset, type, sink); });
}

absl::Status ReadTopology(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadTopologyRequest& request,
                          Sink<v1::ReadTopologyResponse> sink) {
  CLEAVE_ASSIGN_OR_RETURN(SelectedVertices selected, Select(snapshot, request.selection()));
  CLEAVE_ASSIGN_OR_RETURN(
      InEdgeReader reader,
      InEdgeReader::Open(snapshot, selected.dataset, selected.vertex_type, request.held_out()));
  const v1::Dataset& dataset = selected.dataset.description;
  const bool with_labels = request.with_labels() && HasEdgeLabelsOrIds(dataset);
  TopologySender sender(ColumnsToSend(request, dataset), with_labels, sink);
  const bool copies = sender.CanCopy(reader.csc());
  std::vector<InEdge> edges;
  std::vector<AttributedEdge> labelled;
  const auto add_edges = [&](int64_t vertex) -> absl::Status {
    if (with_labels) {
      CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, labelled));
      return sender.Add(labelled, reader);
    }
    CLEAVE_ASSIGN_OR_RETURN(const bool as_imported, reader.IsAsImported(vertex));
    if (as_imported && copies) return sender.Copy(reader.csc(), vertex);
    CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
    return sender.Add(edges);
  };
  const auto send = [&](int64_t first, int64_t end) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(selected.ForEach(first, end, add_edges));
    return sender.Flush();
  };
  return lane.ForEachRangeOfEdges(snapshot, selected.dataset, selected.vertex_type,
                                  request.held_out(), kStripeValues, send);
}

absl::Status ReadFeatures(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadFeaturesRequest& request,
                          Sink<v1::ReadFeaturesResponse> sink) {
  const int32_t type = request.selection().vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(SelectedVertices selected, Select(snapshot, request.selection()));
  if (request.has_encoders() && !request.values()) {
    return SendEncodedRows(snapshot, lane, request, selected, sink);
  }
  const v1::VertexType& stored = selected.dataset.description.vertex_types(type);
  if (request.values() && stored.targets() > 0) {
    return BadInput("the values of this vertex type are its targets', which ReadTargets gives");
  }
  const int64_t row_bytes = StoredRowBytes(stored, request.values());
  const ArrayId array{request.values() ? Array::kValues : Array::kFeatures, type};
  CLEAVE_ASSIGN_OR_RETURN(RowReader reader,
                          RowReader::Open(snapshot, selected.dataset, array, row_bytes));
  return SendRows(lane, request, selected, row_bytes, {},
                  std::bind_front(&RowReader::Append, &reader), sink);
}

}  // namespace cleave::store
