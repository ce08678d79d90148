#include "graph_store/edge_predictions.h"

#include <array>

#include "common/job/dataset_view.h"
#include "graph_store/id_reader.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/predictions.h"

namespace cleave::store {
namespace {

// These very bytes lie in Array::kPredictedEdges, each record followed by the edge's id.
struct PredictedEdge {
  int64_t key;
  uint32_t source;
  uint32_t id_bytes;
};

// Finds the edges of one type by their keys, which must ascend.
class EdgeFinder {
 public:
  static absl::StatusOr<EdgeFinder> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                         int32_t type) {
    const int32_t to = dataset.description.edge_types(type).to();
    EdgeFinder finder;
    finder.type_ = type;
    finder.first_vertex_ = FirstVertex(dataset.description, to);
    finder.vertices_ = dataset.description.vertex_types(to).count();
    for (const bool held_out : {false, true}) {
      CLEAVE_ASSIGN_OR_RETURN(auto reader, InEdgeReader::Open(snapshot, dataset, to, held_out));
      finder.readers_.push_back(std::move(reader));
    }
    return finder;
  }

  // The result is valid until the next call.
  absl::StatusOr<const AttributedEdge*> Find(EdgeKey key) {
    const int64_t vertex = key.destination() - first_vertex_;
    if (vertex < 0 || vertex >= vertices_) return Unknown(key);
    if (const int64_t list = key.number - key.place(); std::exchange(list_, list) != list) {
      CLEAVE_RETURN_IF_ERROR(ReaderOf(key).Read(vertex, edges_));
    }
    if (key.place() >= std::ssize(edges_) || edges_[key.place()].type != type_) return Unknown(key);
    return &edges_[key.place()];
  }

  InEdgeReader& ReaderOf(EdgeKey key) { return readers_[key.held_out() ? 1 : 0]; }

 private:
  static absl::Status Unknown(EdgeKey key) {
    return absl::FailedPreconditionError(absl::StrCat("vertex ", key.destination(), " has no ",
                                                      key.held_out() ? "held-out " : "", "in-edge ",
                                                      key.place(), " of the predicted type"));
  }

  int32_t type_ = 0;
  int64_t first_vertex_ = 0;
  int64_t vertices_ = 0;
  std::vector<InEdgeReader> readers_;
  int64_t list_ = -1;  // The key of the first of `edges_`.
  std::vector<AttributedEdge> edges_;
};

// One vertex type's ids in memory. An IdReader would load a block for each edge's source.
class IdTable {
 public:
  static absl::StatusOr<IdTable> Load(const Snapshot& snapshot, const StoredDataset& dataset,
                                      int32_t type) {
    CLEAVE_ASSIGN_OR_RETURN(IdReader reader, IdReader::Open(snapshot, dataset, type));
    IdTable table;
    table.text_ = dataset.description.vertex_types(type).text_ids();
    v1::ValueColumn id;
    for (int64_t vertex = 0; vertex < dataset.description.vertex_types(type).count(); ++vertex) {
      id.Clear();
      CLEAVE_RETURN_IF_ERROR(reader.AppendId(vertex, id));
      table.bytes_ += id.data();
      if (table.text_) table.offsets_.push_back(table.bytes_.size());
    }
    return table;
  }

  void AppendId(int64_t vertex, v1::ValueColumn& column) const {
    column.set_kind(text_ ? v1::ValueColumn::KIND_TEXT : v1::ValueColumn::KIND_INTEGER);
    std::string& data = *column.mutable_data();
    if (!text_) {
      data.append(bytes_, vertex * sizeof(int64_t), sizeof(int64_t));
      return;
    }
    data.append(bytes_, offsets_[vertex], offsets_[vertex + 1] - offsets_[vertex]);
    column.mutable_ends()->append(AsBytes(std::array{static_cast<uint32_t>(data.size())}));
  }

 private:
  bool text_ = false;
  std::string bytes_;
  std::vector<size_t> offsets_ = {0};
};

// Reads Array::kPredictedEdges, and names its edges by the user's ids.
class EdgeNamer {
 public:
  static absl::StatusOr<EdgeNamer> Open(const Snapshot& snapshot, const StoredDataset& copy) {
    const v1::EdgeType& type = copy.description.edge_types(copy.description.outputs().edge_type());
    CLEAVE_ASSIGN_OR_RETURN(IdTable sources, IdTable::Load(snapshot, copy, type.from()));
    CLEAVE_ASSIGN_OR_RETURN(IdReader destinations, IdReader::Open(snapshot, copy, type.to()));
    return EdgeNamer(type, FirstVertex(copy.description, type.to()), std::move(sources),
                     std::move(destinations), snapshot.Open(copy.object, {Array::kPredictedEdges}));
  }

  // Adds the edge's ids to the chunk. False if it is an added reverse. Keys must ascend.
  absl::StatusOr<bool> Name(EdgeKey key, v1::PredictionChunk& chunk) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest, edges_.RestOfBlock(offset_));
    if (rest.empty()) return false;
    bytes_.clear();
    CLEAVE_RETURN_IF_ERROR(edges_.Read(offset_, sizeof(PredictedEdge), bytes_));
    const auto edge = ValueAt<PredictedEdge>(bytes_, 0);
    if (edge.key != key.number) return false;
    bytes_.clear();
    CLEAVE_RETURN_IF_ERROR(edges_.Read(offset_ + sizeof(edge), edge.id_bytes, bytes_));
    offset_ += sizeof(edge) + edge.id_bytes;
    sources_.AppendId(edge.source, *chunk.mutable_sources());
    CLEAVE_RETURN_IF_ERROR(
        destinations_.AppendId(key.destination() - first_vertex_, *chunk.mutable_destinations()));
    if (!type_->has_ids()) return true;
    chunk.mutable_ids()->set_kind(type_->rows().text_ids() ? v1::ValueColumn::KIND_TEXT
                                                           : v1::ValueColumn::KIND_INTEGER);
    AppendEdgeId(bytes_, *chunk.mutable_ids());
    return true;
  }

 private:
  EdgeNamer(const v1::EdgeType& type, int64_t first_vertex, IdTable sources, IdReader destinations,
            ArrayReader edges)
      : type_(&type),
        first_vertex_(first_vertex),
        sources_(std::move(sources)),
        destinations_(std::move(destinations)),
        edges_(std::move(edges)) {}

  const v1::EdgeType* type_;
  int64_t first_vertex_;
  IdTable sources_;
  IdReader destinations_;
  ArrayReader edges_;
  int64_t offset_ = 0;
  std::string bytes_;
};

}  // namespace

absl::Status CopyPredictedEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                                int32_t type, const std::vector<int64_t>& shares, Draft& copy) {
  const v1::EdgeType& edges = dataset.description.edge_types(type);
  CLEAVE_ASSIGN_OR_RETURN(EdgeFinder finder, EdgeFinder::Open(snapshot, dataset, type));
  ArrayWriter written(copy, {Array::kPredictedEdges});
  EdgeRow row;
  int64_t predicted = 0;
  const auto add = [&](int64_t key, size_t, int64_t) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const AttributedEdge* edge, finder.Find({key}));
    if (edge->reverse) return absl::OkStatus();
    if (edges.has_ids()) CLEAVE_RETURN_IF_ERROR(finder.ReaderOf({key}).ReadRow(*edge, row));
    ++predicted;
    const PredictedEdge record = {key, edge->source, static_cast<uint32_t>(row.id.size())};
    CLEAVE_RETURN_IF_ERROR(written.Append(AsBytes(std::array{record})));
    return written.Append(row.id);
  };
  CLEAVE_RETURN_IF_ERROR(MergeShares(snapshot, shares, add));
  // Only attributes say which edges are added reverses.
  const int64_t given =
      edges.count() - (HasEdgeAttributes(dataset.description) ? edges.reverses_added() : 0);
  if (predicted == 0 || predicted == given) return written.Finish();
  return absl::FailedPreconditionError(
      absl::StrCat("the ranks predicted only ", predicted, " of ", given, " edges"));
}

absl::Status SendEdgePredictions(const Snapshot& snapshot, const StoredDataset& copy,
                                 const std::vector<int64_t>& shares,
                                 Sink<v1::DownloadResultsResponse> sink) {
  CLEAVE_ASSIGN_OR_RETURN(EdgeNamer namer, EdgeNamer::Open(snapshot, copy));
  std::vector<ArrayReader> logits;
  logits.reserve(shares.size());
  for (const int64_t share : shares) logits.push_back(snapshot.Open(share, {Array::kLogits}));
  const int64_t row_bytes = copy.description.outputs().names_size() * sizeof(float);
  v1::DownloadResultsResponse response;
  v1::PredictionChunk& chunk = *response.mutable_predictions();
  const auto add = [&](int64_t key, size_t share, int64_t row) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const bool given, namer.Name({key}, chunk));
    if (!given) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(logits[share].Read(row * row_bytes, row_bytes, *chunk.mutable_logits()));
    chunk.set_rows(chunk.rows() + 1);
    if (chunk.ByteSizeLong() < kChunkBytes) return absl::OkStatus();
    absl::Status sent = sink(response);
    chunk.Clear();
    return sent;
  };
  CLEAVE_RETURN_IF_ERROR(MergeShares(snapshot, shares, add));
  return chunk.rows() == 0 ? absl::OkStatus() : sink(response);
}

}  // namespace cleave::store
