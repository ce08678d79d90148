#include "graph_store/predictions.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "common/job/dataset_view.h"
#include "common/job/outputs.h"
#include "graph_store/array_writer.h"
#include "graph_store/edge_predictions.h"
#include "graph_store/id_reader.h"
#include "graph_store/scratch/row_order.h"
#include "graph_store/scratch/spool_sorter.h"

namespace cleave::store {
namespace {

// The call has no budget of its own, so it must fit the smallest that a user can set.
constexpr int64_t kSortBytes = 4 << 20;
// Small, since a download holds a block of each array of every share.
constexpr size_t kShareBlockBytes = 64 << 10;

// How many vertices or targets a share could name.
int64_t MostNumbered(const v1::Dataset& dataset) {
  int64_t most = VertexCount(dataset);
  for (const v1::VertexType& type : dataset.vertex_types()) most = std::max(most, type.targets());
  return most;
}

// Collects rows of the shares into messages.
class PredictionSender {
 public:
  PredictionSender(const Snapshot& snapshot, const v1::Dataset& dataset,
                   const std::vector<int64_t>& shares, int64_t embedding_width,
                   Sink<v1::DownloadResultsResponse> sink)
      : logit_bytes_(dataset.outputs().names_size() * int64_t{sizeof(float)}),
        embedding_bytes_(embedding_width * int64_t{sizeof(float)}),
        sink_(sink) {
    logits_.reserve(shares.size());
    for (const int64_t share : shares) logits_.push_back(snapshot.Open(share, {Array::kLogits}));
  }

  v1::PredictionChunk& chunk() { return *response_.mutable_predictions(); }

  // Call it once the row's id, and any time, are in chunk().
  absl::Status Add(int32_t type, size_t share, int64_t row) {
    const int64_t start = row * (logit_bytes_ + embedding_bytes_);
    CLEAVE_RETURN_IF_ERROR(logits_[share].Read(start, logit_bytes_, *chunk().mutable_logits()));
    CLEAVE_RETURN_IF_ERROR(
        logits_[share].Read(start + logit_bytes_, embedding_bytes_, *chunk().mutable_embeddings()));
    chunk().set_vertex_type(type);
    chunk().set_rows(chunk().rows() + 1);
    return chunk().ByteSizeLong() < kChunkBytes ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    absl::Status sent = chunk().rows() == 0 ? absl::OkStatus() : sink_(response_);
    chunk().Clear();
    return sent;
  }

 private:
  const int64_t logit_bytes_;
  const int64_t embedding_bytes_;
  const Sink<v1::DownloadResultsResponse> sink_;
  std::vector<ArrayReader> logits_;
  v1::DownloadResultsResponse response_;
};

absl::Status SendTargetRows(const Snapshot& snapshot, const StoredDataset& dataset,
                            const std::vector<int64_t>& shares, PredictionSender& sender) {
  const int32_t type = dataset.description.outputs().vertex_type();
  CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot, dataset, type));
  ArrayReader vertices = snapshot.Open(dataset.object, {Array::kTargetVertices, type});
  ArrayReader times = snapshot.Open(dataset.object, {Array::kTargetTimes, type});
  const auto add_row = [&](int64_t target, size_t share, int64_t row) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex, vertices.At<int64_t>(target));
    CLEAVE_RETURN_IF_ERROR(ids.AppendId(vertex, *sender.chunk().mutable_ids()));
    CLEAVE_RETURN_IF_ERROR(
        times.Read(target * sizeof(int64_t), sizeof(int64_t), *sender.chunk().mutable_times()));
    return sender.Add(type, share, row);
  };
  CLEAVE_RETURN_IF_ERROR(MergeShares(snapshot, shares, add_row));
  return sender.Flush();
}

}  // namespace

absl::Status MergeShares(const Snapshot& snapshot, const std::vector<int64_t>& shares,
                         absl::FunctionRef<absl::Status(int64_t, size_t, int64_t)> visit) {
  using Head = std::pair<int64_t, size_t>;  // A share's next vertex, and the share.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  std::vector<ArrayReader> vertices;
  vertices.reserve(shares.size());
  std::vector<int64_t> rows(shares.size());
  const auto push_head = [&](size_t share) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest,
                            vertices[share].RestOfBlock(rows[share] * sizeof(int64_t)));
    if (!rest.empty()) heads.emplace(ValueAt<int64_t>(rest, 0), share);
    return absl::OkStatus();
  };
  for (size_t share = 0; share < shares.size(); ++share) {
    vertices.push_back(snapshot.Open(shares[share], {Array::kPredicted}));
    CLEAVE_RETURN_IF_ERROR(push_head(share));
  }
  for (int64_t last = -1; !heads.empty();) {
    const auto [vertex, share] = heads.top();
    heads.pop();
    if (vertex != last) CLEAVE_RETURN_IF_ERROR(visit(vertex, share, rows[share]));
    last = vertex;
    ++rows[share];
    CLEAVE_RETURN_IF_ERROR(push_head(share));
  }
  return absl::OkStatus();
}

PredictionWriter::PredictionWriter(const v1::Dataset& dataset, const ScratchDisk& disk,
                                   Draft& draft, int64_t width, bool ascending)
    : width_(width > 0 ? width : dataset.vertex_types(0).classes_size()),
      ascending_(ascending),
      stored_numbers_(draft, {Array::kPredicted}, kShareBlockBytes),
      stored_logits_(draft, {Array::kLogits}, kShareBlockBytes),
      disk_(disk),
      named_(MostNumbered(dataset)),
      logits_(disk) {
  for (const v1::EdgeType& type : dataset.edge_types()) edge_count_ += type.count();
}

absl::Status PredictionWriter::AddNumber(int64_t number) {
  const int64_t count = std::ssize(named_);
  const bool may_be_edge =
      EdgeKey{number}.destination() < count && EdgeKey{number}.place() < edge_count_;
  if (number < 0 || (number >= count && !may_be_edge)) {
    return BadInput("the results name vertex ", number, " of ", count);
  }
  if (ascending_) {
    if (number <= last_number_) {
      return BadInput("the results were to ascend, but name ", number, " after ", last_number_);
    }
    stored_numbers_.Add(last_number_ = number);
    ++rows_;
    return absl::OkStatus();
  }
  if (number >= count && !edge_keys_) {
    edge_keys_.emplace(disk_);
    for (int64_t row = 0; row < rows_; ++row) edge_keys_->Add(KeyedRow{vertices_[row], row});
  }
  if (edge_keys_) {
    edge_keys_->Add(KeyedRow{number, rows_++});
    return absl::OkStatus();
  }
  if (named_[number]) return BadInput("the results name vertex ", number, " twice");
  named_[number] = true;
  vertices_.push_back(number);
  ++rows_;
  return absl::OkStatus();
}

absl::Status PredictionWriter::Add(std::string_view vertices, std::string_view logits) {
  std::vector<int64_t> added;
  CLEAVE_RETURN_IF_ERROR(AppendBytes(vertices, added));
  return CatchScratchErrors([&]() -> absl::Status {
    for (const int64_t number : added) CLEAVE_RETURN_IF_ERROR(AddNumber(number));
    const int64_t most = std::max(std::ssize(named_), edge_count_);
    logit_bytes_ += std::ssize(logits);
    if (std::max<int64_t>(rows_, logit_bytes_ / sizeof(float) / std::max<int64_t>(1, width_)) >
        most) {
      return BadInput("the results have more rows than the dataset's ", named_.size(),
                      " vertices or ", edge_count_, " edges");
    }
    if (ascending_) return stored_logits_.Append(logits);
    logits_.Append(logits);
    return absl::OkStatus();
  });
}

absl::Status PredictionWriter::WriteByVertex() {
  for (int64_t vertex = 0; vertex < std::ssize(named_); ++vertex) {
    if (named_[vertex]) stored_numbers_.Add(vertex);
  }
  return ReadRowsByKey(std::move(logits_), vertices_, disk_, kSortBytes,
                       [&](std::string_view bytes) { return stored_logits_.Append(bytes); });
}

absl::Status PredictionWriter::WriteByEdge() {
  absl::Status status;
  std::string row(width_ * sizeof(float), '\0');
  int64_t last = -1;
  SpoolSorter<KeyedRow>(disk_, kSortBytes).Sort(*edge_keys_, [&](std::span<const KeyedRow> sorted) {
    for (const KeyedRow& edge : sorted) {
      if (std::exchange(last, edge.number) == edge.number) {
        status.Update(BadInput("the results name edge ", edge.number, " twice"));
      }
      stored_numbers_.Add(edge.number);
      logits_.Read(edge.row * std::ssize(row), row.data(), std::ssize(row));
      status.Update(stored_logits_.Append(row));
    }
  });
  return status;
}

absl::Status PredictionWriter::Finish() {
  if (logit_bytes_ != rows_ * width_ * int64_t{sizeof(float)}) {
    return BadInput("the results have ", logit_bytes_, " bytes of logits for ", rows_,
                    edge_keys_ ? " edges of " : " vertices of ", width_, " classes");
  }
  if (!ascending_) {
    CLEAVE_RETURN_IF_ERROR(
        CatchScratchErrors([&] { return edge_keys_ ? WriteByEdge() : WriteByVertex(); }));
  }
  CLEAVE_RETURN_IF_ERROR(stored_logits_.Finish());
  return stored_numbers_.Finish();
}

bool PredictsTargets(const v1::Dataset& dataset) {
  const v1::Classes& outputs = dataset.outputs();
  return !outputs.has_edge_type() && outputs.kind() != v1::Classes::KIND_EMBEDDINGS &&
         dataset.vertex_types(outputs.vertex_type()).targets() > 0;
}

absl::Status CheckPredictions(const Snapshot& snapshot, const v1::Dataset& dataset,
                              const std::vector<int64_t>& shares) {
  const bool of_targets = PredictsTargets(dataset);
  const VertexRange targets =
      of_targets ? VertexRange{0, dataset.vertex_types(dataset.outputs().vertex_type()).targets()}
                 : PredictedVertices(dataset.outputs(), dataset);
  int64_t predicted = 0;
  CLEAVE_RETURN_IF_ERROR(MergeShares(snapshot, shares, [&](int64_t vertex, size_t, int64_t) {
    ++predicted;
    if (vertex >= targets.begin && vertex < targets.end) return absl::OkStatus();
    return absl::FailedPreconditionError(
        of_targets ? absl::StrCat("there is no target ", vertex)
                   : absl::StrCat("vertex ", vertex, " is of another type"));
  }));
  const int64_t count = targets.size();
  if (predicted == 0 || predicted == count) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the ranks predicted only ", predicted, " of ",
                                                    count, of_targets ? " targets" : " vertices"));
}

absl::Status SendPredictions(const Snapshot& snapshot, const StoredDataset& dataset,
                             const std::vector<int64_t>& shares, int64_t embedding_width,
                             Removed removed, Sink<v1::DownloadResultsResponse> sink) {
  const v1::Dataset& description = dataset.description;
  PredictionSender sender(snapshot, description, shares, embedding_width, sink);
  if (PredictsTargets(description)) return SendTargetRows(snapshot, dataset, shares, sender);
  std::optional<IdReader> ids;
  int32_t type = -1;
  VertexRange of_type = {0, 0};
  const auto add_row = [&](int64_t vertex, size_t share, int64_t row) -> absl::Status {
    while (vertex >= of_type.end) {
      CLEAVE_RETURN_IF_ERROR(sender.Flush());
      CLEAVE_ASSIGN_OR_RETURN(ids, IdReader::Open(snapshot, dataset, ++type));
      of_type = {of_type.end, of_type.end + description.vertex_types(type).count()};
    }
    if (removed == Removed::kLeftOut && ids->IsRemoved(vertex - of_type.begin))
      return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(ids->AppendId(vertex - of_type.begin, *sender.chunk().mutable_ids()));
    return sender.Add(type, share, row);
  };
  CLEAVE_RETURN_IF_ERROR(MergeShares(snapshot, shares, add_row));
  return sender.Flush();
}

}  // namespace cleave::store
