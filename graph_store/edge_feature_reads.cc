#include "graph_store/edge_feature_reads.h"

#include <optional>

#include "common/columns/encoders.h"
#include "common/columns/row_encoder.h"
#include "graph_store/in_edge_reader.h"
#include "graph_store/layouts.h"
#include "graph_store/placement.h"

namespace cleave::store {
namespace {

// Cuts edges' rows into messages of about kChunkBytes.
class EdgeRowSender {
 public:
  // Without an encoder it sends the stored numbers.
  EdgeRowSender(const v1::ReadEdgeFeaturesRequest& request, const v1::Dataset& dataset,
                std::optional<RowEncoder> encoder, Sink<v1::ReadEdgeFeaturesResponse> sink)
      : encoder_(std::move(encoder)), sink_(sink) {
    if (encoder_) inputs_.resize(EncodedWidth(request.encoders().edge_features()));
    empty_.set_width(encoder_ ? std::ssize(inputs_) : dataset.edge_features().feature_width());
    if (request.with_ids() && HasEdgeIds(dataset)) {
      const bool text = std::ranges::any_of(
          dataset.edge_types(), [](const v1::EdgeType& type) { return type.rows().text_ids(); });
      empty_.mutable_ids()->set_kind(text ? v1::ValueColumn::KIND_TEXT
                                          : v1::ValueColumn::KIND_INTEGER);
    }
    response_ = empty_;
  }

  // Whether an edge adds anything to a message.
  bool needs_rows() const { return empty_.width() > 0 || empty_.has_ids(); }

  // Few enough for a turn of a lane.
  int64_t EdgesPerStripe() const {
    const int64_t row_bytes = std::max<int64_t>(1, empty_.width() * sizeof(float));
    return std::clamp<int64_t>(kMostTurnBytes / row_bytes, 1, kStripeValues);
  }

  absl::Status Add(const EdgeRow& row) {
    // Sending first means that a stripe's last message has rows, unless the stripe has none.
    const v1::ValueColumn& ids = response_.ids();
    const size_t row_bytes = empty_.width() * sizeof(float);
    const size_t used = response_.features().size() + ids.data().size() + ids.ends().size();
    if (used > 0 && used + row_bytes > kChunkBytes) CLEAVE_RETURN_IF_ERROR(Flush());
    if (encoder_) encoder_->Encode(row.features, row.cells, inputs_);
    response_.mutable_features()->append(encoder_ ? AsBytes(inputs_) : AsBytes(row.features));
    if (empty_.has_ids()) AppendEdgeId(row.id, *response_.mutable_ids());
    return absl::OkStatus();
  }

  absl::Status Flush() {
    absl::Status sent = sink_(response_);
    response_ = empty_;
    return sent;
  }

 private:
  std::optional<RowEncoder> encoder_;
  const Sink<v1::ReadEdgeFeaturesResponse> sink_;
  std::vector<float> inputs_;
  v1::ReadEdgeFeaturesResponse empty_;
  v1::ReadEdgeFeaturesResponse response_;
};

}  // namespace

absl::Status ReadEdgeFeatures(const Snapshot& snapshot, const Lane& lane,
                              const v1::ReadEdgeFeaturesRequest& request,
                              Sink<v1::ReadEdgeFeaturesResponse> sink) {
  CLEAVE_ASSIGN_OR_RETURN(SelectedVertices selected, Select(snapshot, request.selection()));
  const v1::Dataset& dataset = selected.dataset.description;
  std::optional<RowEncoder> encoder;
  if (request.has_encoders()) {
    const v1::Encoders& encoders = request.encoders();
    CLEAVE_RETURN_IF_ERROR(CheckEdgeEncoders(encoders, dataset));
    CLEAVE_ASSIGN_OR_RETURN(
        encoder,
        RowEncoder::For(encoders.edge_features(), dataset.edge_features(), !encoders.as_stored()));
  }
  EdgeRowSender sender(request, dataset, std::move(encoder), sink);
  if (!sender.needs_rows()) return lane.SendOnce([&] { return sender.Flush(); });
  CLEAVE_ASSIGN_OR_RETURN(
      InEdgeReader reader,
      InEdgeReader::Open(snapshot, selected.dataset, selected.vertex_type, request.held_out()));
  std::vector<AttributedEdge> edges;
  EdgeRow row;
  const auto add_edges = [&](int64_t vertex) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(reader.Read(vertex, edges));
    for (const AttributedEdge& edge : edges) {
      CLEAVE_RETURN_IF_ERROR(reader.ReadRow(edge, row));
      CLEAVE_RETURN_IF_ERROR(sender.Add(row));
    }
    return absl::OkStatus();
  };
  const auto send = [&](int64_t first, int64_t end) -> absl::Status {
    CLEAVE_RETURN_IF_ERROR(selected.ForEach(first, end, add_edges));
    return sender.Flush();
  };
  return lane.ForEachRangeOfEdges(snapshot, selected.dataset, selected.vertex_type,
                                  request.held_out(), sender.EdgesPerStripe(), send);
}

}  // namespace cleave::store
