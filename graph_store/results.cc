#include "graph_store/results.h"

#include <algorithm>

#include "common/graph/limits.h"
#include "common/job/outputs.h"
#include "graph_store/datasets.h"
#include "graph_store/edge_predictions.h"
#include "graph_store/embedding_records.h"
#include "graph_store/id_reader.h"
#include "graph_store/ids.h"
#include "graph_store/names.h"
#include "graph_store/predictions.h"

namespace cleave::store {
namespace {

absl::Status NoResults(const std::string& job_id) {
  return absl::NotFoundError("job " + Quoted(job_id) + " has no results");
}

struct CommittedResults {
  v1::CommitResultsRequest commit;
  std::vector<int64_t> shares;  // Objects, by ascending rank.
  int64_t dataset_copy = 0;
};

absl::StatusOr<CommittedResults> FindResults(const Snapshot& snapshot, const std::string& job_id) {
  const absl::StatusOr<Record> record = snapshot.Get(ResultsKey(job_id));
  if (absl::IsNotFound(record.status())) return NoResults(job_id);
  CLEAVE_RETURN_IF_ERROR(record.status());
  CommittedResults results{{}, record->objects};
  results.dataset_copy = results.shares.back();
  results.shares.pop_back();
  if (!results.commit.ParseFromString(record->payload)) {
    return absl::DataLossError("the results of job " + Quoted(job_id) + " are damaged");
  }
  return results;
}

// Copies the ids, the targets' keys and the description, so that results can be downloaded after
// the dataset is deleted.
absl::Status CopyIds(const Snapshot& snapshot, const StoredDataset& dataset, Draft& copy) {
  for (int32_t type = 0; type < dataset.description.vertex_types_size(); ++type) {
    CLEAVE_ASSIGN_OR_RETURN(IdReader ids, IdReader::Open(snapshot, dataset, type));
    CLEAVE_RETURN_IF_ERROR(ids.CopyTo(copy));
    for (const Array array : {Array::kTargetVertices, Array::kTargetTimes}) {
      CLEAVE_RETURN_IF_ERROR(
          snapshot.Open(dataset.object, {array, type}).ForEachBlock([&](std::string_view block) {
            return copy.Append({array, type}, block);
          }));
    }
  }
  return copy.Append({Array::kDescription}, dataset.description.SerializeAsString());
}

absl::StatusOr<StoredDataset> ReadCopy(const Snapshot& snapshot, int64_t object) {
  CLEAVE_ASSIGN_OR_RETURN(const auto bytes,
                          snapshot.Open(object, {Array::kDescription}).ReadAll<char>());
  StoredDataset copy{{}, object};
  if (bytes.empty() || !copy.description.ParseFromString(AsBytes(bytes))) {
    return absl::DataLossError("the results' description of their dataset is damaged");
  }
  copy.layers = {StoredDataset::Layer::Of(object, copy.description)};
  return copy;
}

// Sets the dataset's `outputs`. For a classifier, the model's classes also replace those of the
// vertex or edge type.
absl::Status SetOutputs(const v1::CommitResultsRequest& commit, v1::Dataset& dataset) {
  dataset =
      commit.has_classes() ? WithOutputs(dataset, commit.classes()) : WithDefaultOutputs(dataset);
  const v1::Classes& outputs = dataset.outputs();
  CLEAVE_RETURN_IF_ERROR(outputs.has_edge_type() ? CheckEdgeType(dataset, outputs.edge_type())
                                                 : CheckVertexType(dataset, outputs.vertex_type()));
  if (outputs.kind() != v1::Classes::KIND_UNSPECIFIED) return absl::OkStatus();
  v1::VertexType& type = outputs.has_edge_type()
                             ? *dataset.mutable_edge_types(outputs.edge_type())->mutable_rows()
                             : *dataset.mutable_vertex_types(outputs.vertex_type());
  *type.mutable_classes() = outputs.names();
  type.set_text_classes(outputs.text());
  return absl::OkStatus();
}

absl::Status SendModelAndReport(const Snapshot& snapshot, std::span<const int64_t> shares,
                                Sink<v1::DownloadResultsResponse> sink) {
  v1::DownloadResultsResponse response;
  const auto send_model = [&](std::string_view bytes) {
    response.set_model(bytes);
    return sink(response);
  };
  CLEAVE_RETURN_IF_ERROR(snapshot.Open(shares.front(), {Array::kModel}).ForEachBlock(send_model));
  CLEAVE_RETURN_IF_ERROR(SendLearnedEmbeddings(snapshot, shares, send_model));
  return snapshot.Open(shares.front(), {Array::kReport}).ForEachBlock([&](std::string_view bytes) {
    response.set_report(bytes);
    return sink(response);
  });
}

// Recommendations name their destinations by stable id, so the user's ids of those go first.
absl::Status SendCandidates(const Snapshot& snapshot, const StoredDataset& dataset,
                            Sink<v1::DownloadResultsResponse> sink) {
  const int32_t type = dataset.description.outputs().destination_type();
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, type));
  v1::DownloadResultsResponse response;
  return StreamIds(snapshot, dataset, type, *response.mutable_candidates(),
                   [&] { return sink(response); });
}

// A draft for the share that `first` begins.
absl::StatusOr<std::unique_ptr<Draft>> NewShare(Database& database,
                                                const v1::WriteResultsRequest& first) {
  // Each flush costs several syncs, so memtables are as large as the job's budget easily allows.
  constexpr int64_t kAmpleMemtableBytes = 16 << 20;
  constexpr int64_t kBudgetDivisor = 16;
  const int64_t memtable_bytes = first.memory_bytes() == 0
                                     ? kAmpleMemtableBytes
                                     : std::clamp(first.memory_bytes() / kBudgetDivisor,
                                                  kLeanMemtableBytes, kAmpleMemtableBytes);
  CLEAVE_ASSIGN_OR_RETURN(auto draft,
                          database.NewDraft(Database::Placement::kThisShard, memtable_bytes));
  // Parts outlive their attempt, and other shares do not.
  const std::string& job_id = first.attempt().job_id();
  draft->JoinFileGroup(first.part_width() > 0
                           ? PartsPrefix(job_id)
                           : ResultsKey(job_id) + KeyNumber(first.attempt().number()));
  return draft;
}

}  // namespace

absl::Status Results::Write(Source<v1::WriteResultsRequest> source) {
  v1::WriteResultsRequest request;
  CLEAVE_ASSIGN_OR_RETURN(bool more, source(request));
  if (!more) return BadInput("the results' stream is empty");
  const v1::Attempt attempt = request.attempt();
  const int32_t rank = request.rank();
  CLEAVE_RETURN_IF_ERROR(CheckName("job id", attempt.job_id()));
  if (rank < 0 || rank >= kMaxWorkers) return BadInput("there is no rank ", rank);
  const int64_t part_width = request.part_width();
  const int64_t width = part_width != 0 ? part_width : request.width();
  if (width < 0 || width > kMaxMessageBytes) return BadInput("a row cannot be ", width, " wide");
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset,
                          FindDataset(Snapshot(database_), request.dataset()));
  CLEAVE_ASSIGN_OR_RETURN(auto draft, NewShare(database_, request));

  PredictionWriter predictions(dataset.description, database_.scratch_disk(), *draft, width,
                               request.ascending());
  int64_t row_bytes = 0;  // Of a learned embedding.
  while (more) {
    row_bytes = std::max(row_bytes, request.embedding_row_bytes());
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kEmbeddingRecords}, request.embedding_records()));
    if (rank != 0 && !(request.model().empty() && request.report().empty())) {
      return BadInput("rank ", rank, " sent a model or a report, which only rank 0 may");
    }
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kModel}, request.model()));
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kReport}, request.report()));
    CLEAVE_RETURN_IF_ERROR(predictions.Add(request.vertices(), request.logits()));
    CLEAVE_ASSIGN_OR_RETURN(more, source(request));
  }
  CLEAVE_RETURN_IF_ERROR(predictions.Finish());
  if (row_bytes > kMaxMessageBytes) return BadInput("an embedding cannot be so wide");
  if (row_bytes > 0) {
    CLEAVE_RETURN_IF_ERROR(
        draft->Append({Array::kEmbeddingRowBytes}, AsBytes(std::span(&row_bytes, 1))));
  }

  return attempts_.WhileHeld(attempt, [&] {
    if (part_width > 0) return parts_.Add(attempt.job_id(), *draft, predictions.rows());
    const std::scoped_lock lock(mutex_);
    shares_[{attempt.job_id(), attempt.number()}][rank] = {std::move(draft),
                                                           VersionId::Of(dataset.description)};
    return absl::OkStatus();
  });
}

absl::Status Results::Commit(const v1::CommitResultsRequest& request) {
  return attempts_.WhileHeld(request.attempt(), [&] { return CommitShares(request); });
}

absl::Status Results::CommitShares(const v1::CommitResultsRequest& request) {
  const v1::Attempt& attempt = request.attempt();
  const std::scoped_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const bool committed, IsCommitted(attempt));
  if (committed) return absl::OkStatus();
  const Snapshot snapshot(database_);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  const auto shares = shares_.find({attempt.job_id(), attempt.number()});
  if (shares == shares_.end() || !shares->second.contains(0)) {
    return absl::FailedPreconditionError(absl::StrCat("attempt ", attempt.number(), " of job ",
                                                      Quoted(attempt.job_id()),
                                                      " has no results from rank 0"));
  }
  std::vector<Draft*> drafts;
  std::vector<int64_t> objects;
  for (const auto& [rank, share] : shares->second) {
    if (share.dataset != VersionId::Of(dataset.description)) {
      return BadInput("rank ", rank, " wrote results for another dataset version");
    }
    drafts.push_back(share.draft.get());
    objects.push_back(share.draft->object());
  }
  CLEAVE_RETURN_IF_ERROR(FinishedParts::AppendShares(snapshot, attempt.job_id(), objects));
  v1::Dataset predicted = dataset.description;
  CLEAVE_RETURN_IF_ERROR(SetOutputs(request, predicted));
  const v1::Classes& outputs = predicted.outputs();
  CLEAVE_ASSIGN_OR_RETURN(const auto copy, database_.NewDraft());
  CLEAVE_RETURN_IF_ERROR(
      outputs.has_edge_type()
          ? CopyPredictedEdges(snapshot, dataset, outputs.edge_type(), objects, *copy)
          : CheckPredictions(snapshot, predicted, objects));
  CLEAVE_RETURN_IF_ERROR(CopyIds(snapshot, dataset, *copy));
  drafts.push_back(copy.get());

  v1::CommitResultsRequest pinned = request;
  *pinned.mutable_dataset() = dataset.description.ref();
  CLEAVE_RETURN_IF_ERROR(database_.Publish(ResultsKey(attempt.job_id()), pinned.SerializeAsString(),
                                           drafts, Database::IfPresent::kReplace));
  shares_.erase(shares);
  return absl::OkStatus();
}

void Results::Discard(const v1::Attempt& attempt) {
  const std::scoped_lock lock(mutex_);
  shares_.erase({attempt.job_id(), attempt.number()});
}

absl::Status Results::Download(const std::string& job_id,
                               Sink<v1::DownloadResultsResponse> sink) const {
  const Snapshot snapshot(database_);
  CommittedResults results;
  CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(results, FindResults(snapshot, job_id));
    return FinishedParts::AppendShares(snapshot, job_id, results.shares);
  }));
  CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, ReadCopy(snapshot, results.dataset_copy));
  CLEAVE_RETURN_IF_ERROR(SetOutputs(results.commit, dataset.description));
  v1::DownloadResultsResponse response;
  *response.mutable_dataset() = dataset.description;
  CLEAVE_RETURN_IF_ERROR(sink(response));
  CLEAVE_RETURN_IF_ERROR(SendModelAndReport(snapshot, results.shares, sink));
  if (dataset.description.outputs().has_edge_type()) {
    return SendEdgePredictions(snapshot, dataset, results.shares, sink);
  }
  if (dataset.description.outputs().kind() == v1::Classes::KIND_RECOMMENDATIONS) {
    CLEAVE_RETURN_IF_ERROR(SendCandidates(snapshot, dataset, sink));
  }
  return SendPredictions(snapshot, dataset, results.shares, results.commit.embedding_width(),
                         Removed::kLeftOut, sink);
}

absl::Status Results::ReadLogits(const v1::ReadLogitsRequest& request,
                                 Sink<v1::ReadLogitsResponse> sink) {
  const v1::Attempt& attempt = request.attempt();
  std::unique_lock lock(mutex_);
  const Snapshot snapshot(database_);
  CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, FindDataset(snapshot, request.dataset()));
  std::vector<int64_t> objects;
  bool same_dataset = true;
  if (const auto shares = shares_.find({attempt.job_id(), attempt.number()});
      shares != shares_.end()) {
    for (const auto& [rank, share] : shares->second) {
      objects.push_back(share.draft->object());
      snapshot.Hold(objects.back());
      same_dataset = same_dataset && share.dataset == VersionId::Of(dataset.description);
    }
  }
  lock.unlock();
  if (objects.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const CommittedResults results,
                            FindResults(snapshot, attempt.job_id()));
    CLEAVE_ASSIGN_OR_RETURN(const StoredDataset copy, ReadCopy(snapshot, results.dataset_copy));
    if (results.commit.classes().kind() != v1::Classes::KIND_UNSPECIFIED ||
        results.commit.classes().has_edge_type() || results.commit.embedding_width() > 0) {
      return BadInput("job ", Quoted(attempt.job_id()), " has other results than classes' logits");
    }
    objects = results.shares;
    same_dataset = VersionId::Of(copy.description) == VersionId::Of(dataset.description);
  }
  if (!same_dataset) return BadInput("job ", Quoted(attempt.job_id()), " is for another dataset");
  dataset.description = WithDefaultOutputs(dataset.description);
  if (PredictsTargets(dataset.description)) {
    return BadInput("job ", Quoted(attempt.job_id()), " has logits for targets, not for vertices");
  }
  CLEAVE_RETURN_IF_ERROR(CheckPredictions(snapshot, dataset.description, objects));
  v1::ReadLogitsResponse response;
  return SendPredictions(snapshot, dataset, objects, 0, Removed::kSent,
                         [&](const v1::DownloadResultsResponse& piece) {
                           response.set_logits(piece.predictions().logits());
                           return sink(response);
                         });
}

absl::Status Results::Delete(const std::string& job_id) {
  const std::scoped_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(auto keys, Snapshot(database_).Keys(PartsPrefix(job_id)));
  if (!absl::IsNotFound(Snapshot(database_).Get(ResultsKey(job_id)).status())) {
    keys.push_back(ResultsKey(job_id));
  }
  return keys.empty() ? NoResults(job_id) : database_.Remove(keys);
}

absl::StatusOr<bool> Results::IsCommitted(const v1::Attempt& attempt) const {
  const auto results = FindResults(Snapshot(database_), attempt.job_id());
  if (absl::IsNotFound(results.status())) return false;
  CLEAVE_RETURN_IF_ERROR(results.status());
  return results->commit.attempt().number() == attempt.number();
}

}  // namespace cleave::store
