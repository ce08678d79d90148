#include "client/files/formats/chunk_senders.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "common/graph/limits.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

constexpr int64_t kChunkRows = kChunkBytes / (2 * sizeof(int64_t));

void SetIntegers(const std::vector<int64_t>& integers, v1::ValueColumn& column) {
  column.set_kind(v1::ValueColumn::KIND_INTEGER);
  column.set_data(AsBytes(integers));
}

}  // namespace

absl::Status CheckVertexCount(const std::string& file, int64_t count, const Sending& sending) {
  // A vertex without edges or features takes no space in a file, but does in the store.
  constexpr int64_t kUnbackedVertices = int64_t{1} << 20;
  if (count < 0 || count > kMaxVertices) {
    return BadInput(file, ": claims ", count, " vertices; the limit is ", kMaxVertices);
  }
  if (count <= kUnbackedVertices + sending.file_bytes) return absl::OkStatus();
  return BadInput(file, ": claims ", count, " vertices, but the graph's files have only ",
                  sending.file_bytes, " bytes; the limit is a vertex a byte, and ",
                  kUnbackedVertices, " more");
}

v1::VertexChunk& StartVertices(v1::ImportDatasetRequest& request, const std::string& type,
                               int64_t first_id, int64_t rows) {
  v1::VertexChunk& chunk = *request.mutable_vertices();
  chunk.set_type(type);
  chunk.set_rows(rows);
  std::vector<int64_t> ids(rows);
  std::iota(ids.begin(), ids.end(), first_id);
  SetIntegers(ids, *chunk.mutable_ids());
  return chunk;
}

absl::Status SendBareVertices(const std::string& file, const std::string& type, int64_t count,
                              const Sending& sending) {
  if (!sending.with_vertices) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(CheckVertexCount(file, count, sending));
  for (int64_t sent = 0; sent < count; sent += kChunkRows) {
    v1::ImportDatasetRequest request;
    StartVertices(request, type, sent + 1, std::min(kChunkRows, count - sent))
        .mutable_origin()
        ->set_file(file);
    CLEAVE_RETURN_IF_ERROR(sending.sink(request));
  }
  return absl::OkStatus();
}

void SetClasses(std::span<const double> labels, double least, v1::VertexChunk& chunk) {
  v1::ValueColumn& column = *chunk.mutable_labels();
  std::vector<int64_t> classes;
  for (const double label : labels) {
    const bool present = label >= least;
    classes.push_back(present ? static_cast<int64_t>(label) : 0);
    column.mutable_missing()->push_back(present ? 0 : 1);
  }
  SetIntegers(classes, column);
}

absl::Status EdgeSender::Add(int64_t row, int64_t source, int64_t destination,
                             std::optional<float> weight, std::optional<int64_t> time,
                             std::optional<int64_t> type) {
  const int64_t held = std::ssize(sources_);
  const bool full =
      held == kChunkRows || std::cmp_greater_equal(features_.size() * sizeof(float), kChunkBytes);
  if (full || (held > 0 && row != first_row_ + held)) CLEAVE_RETURN_IF_ERROR(Send());
  if (sources_.empty()) first_row_ = row;
  sources_.push_back(source);
  destinations_.push_back(destination);
  if (weight) weights_.push_back(*weight);
  if (time) times_.push_back(*time);
  if (type) types_.push_back(*type);
  return absl::OkStatus();
}

// A chunk of no rows declares the type.
absl::Status EdgeSender::Finish() {
  return sources_.empty() && sent_any_ ? absl::OkStatus() : Send();
}

void EdgeSender::SetAttributes(v1::VertexChunk& attributes) const {
  attributes.set_rows(std::ssize(sources_));
  attributes.set_features(AsBytes(features_));
  if (!attributes.value_names().empty()) {
    attributes.set_values(AsBytes(std::vector<float>(labels_.begin(), labels_.end())));
  } else if (!labels_.empty()) {
    SetClasses(labels_, -INFINITY, attributes);
  }
}

absl::Status EdgeSender::Send() {
  v1::ImportDatasetRequest request;
  v1::EdgeChunk& chunk = *request.mutable_edges() = common_;
  chunk.mutable_origin()->set_first_row(first_row_);
  chunk.set_rows(std::ssize(sources_));
  SetIntegers(sources_, *chunk.mutable_sources());
  SetIntegers(destinations_, *chunk.mutable_destinations());
  chunk.set_weights(AsBytes(weights_));
  chunk.set_times(AsBytes(times_));
  if (!types_.empty()) SetIntegers(types_, *chunk.mutable_types());
  chunk.set_splits(splits_);
  if (chunk.has_attributes() || !labels_.empty()) SetAttributes(*chunk.mutable_attributes());
  sources_.clear();
  destinations_.clear();
  weights_.clear();
  times_.clear();
  types_.clear();
  features_.clear();
  labels_.clear();
  splits_.clear();
  sent_any_ = true;
  return sink_(request);
}

}  // namespace cleave
