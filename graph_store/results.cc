#include "graph_store/results.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/graph/limits.h"
#include "graph_store/datasets.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

// Jobs train on graphs with one vertex type.
const v1::VertexType& Targets(const StoredDataset& dataset) {
  return dataset.description.vertex_types(0);
}

size_t LogitBytes(const StoredDataset& dataset) {
  return Targets(dataset).classes_size() * sizeof(float);
}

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

// What a download needs of the dataset, so that results outlive it.
absl::Status CopyIds(const Snapshot& snapshot, const StoredDataset& dataset, Draft& copy) {
  for (const Array array : {Array::kIds, Array::kIdOffsets}) {
    CLEAVE_RETURN_IF_ERROR(
        snapshot.Open(dataset.object, {array}).ForEachBlock([&](std::string_view block) {
          return copy.Append({array}, block);
        }));
  }
  return copy.Append({Array::kDescription}, dataset.description.SerializeAsString());
}

absl::StatusOr<StoredDataset> ReadCopy(const Snapshot& snapshot, int64_t object) {
  CLEAVE_ASSIGN_OR_RETURN(const auto bytes,
                          snapshot.Open(object, {Array::kDescription}).ReadAll<char>());
  StoredDataset copy{{}, object};
  if (copy.description.ParseFromString(AsBytes(bytes)) && !bytes.empty()) return copy;
  return absl::DataLossError("the results' description of their dataset is damaged");
}

// Stores a rank's rows by ascending stable id, so that a download reads each share once, in order.
absl::Status WritePredictions(const StoredDataset& dataset, const std::vector<int64_t>& vertices,
                              std::string_view logits, Draft& draft) {
  const size_t row_bytes = LogitBytes(dataset);
  if (logits.size() != vertices.size() * row_bytes) {
    return BadInput("the results have ", logits.size(), " bytes of logits for ", vertices.size(),
                    " vertices of ", Targets(dataset).classes_size(), " classes");
  }
  std::vector<size_t> order(vertices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t row) { return vertices[row]; });
  std::vector<int64_t> sorted;
  std::string block;
  for (const size_t row : order) {
    const int64_t vertex = vertices[row];
    if (vertex < 0 || vertex >= Targets(dataset).count()) {
      return BadInput("the results name vertex ", vertex, " of ", Targets(dataset).count());
    }
    if (!sorted.empty() && sorted.back() == vertex) {
      return BadInput("the results name vertex ", vertex, " twice");
    }
    sorted.push_back(vertex);
    block.append(logits.substr(row * row_bytes, row_bytes));
    if (block.size() + row_bytes > kChunkBytes) {
      CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kLogits}, block));
      block.clear();
    }
  }
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kLogits}, block));
  return draft.Append({Array::kPredicted}, AsBytes(sorted));
}

// Where a vertex's logits are.
struct Place {
  int32_t share = -1;
  int32_t row = 0;
};

// A place for each vertex, or none if the shares have no predictions.
absl::StatusOr<std::vector<Place>> MergeShares(const Snapshot& snapshot,
                                               const std::vector<int64_t>& shares, int64_t count) {
  std::vector<Place> places(count);
  int64_t predicted = 0;
  for (int32_t share = 0; share < std::ssize(shares); ++share) {
    CLEAVE_ASSIGN_OR_RETURN(const auto vertices,
                            snapshot.Open(shares[share], {Array::kPredicted}).ReadAll<int64_t>());
    for (int32_t row = 0; row < std::ssize(vertices); ++row) {
      if (places[vertices[row]].share >= 0) continue;
      places[vertices[row]] = {share, row};
      ++predicted;
    }
  }
  if (predicted == 0) return std::vector<Place>();
  if (predicted == count) return places;
  return absl::FailedPreconditionError(
      absl::StrCat("the ranks predicted only ", predicted, " of ", count, " vertices"));
}

absl::Status SendPredictions(const Snapshot& snapshot, const StoredDataset& dataset,
                             const std::vector<int64_t>& shares,
                             Sink<v1::DownloadResultsResponse> sink) {
  CLEAVE_ASSIGN_OR_RETURN(const auto places,
                          MergeShares(snapshot, shares, Targets(dataset).count()));
  std::vector<ArrayReader> logits;
  logits.reserve(shares.size());
  for (const int64_t share : shares) logits.push_back(snapshot.Open(share, {Array::kLogits}));
  const bool text = Targets(dataset).text_ids();
  ArrayReader ids = snapshot.Open(dataset.object, {Array::kIds});
  CLEAVE_ASSIGN_OR_RETURN(const auto id_offsets,
                          snapshot.Open(dataset.object, {Array::kIdOffsets}).ReadAll<int64_t>());
  const auto id_start = [&](size_t vertex) -> int64_t {
    return text ? id_offsets[vertex] : vertex * sizeof(int64_t);
  };
  const int64_t row_bytes = LogitBytes(dataset);

  for (size_t vertex = 0; vertex < places.size();) {
    v1::DownloadResultsResponse response;
    v1::PredictionChunk& chunk = *response.mutable_predictions();
    v1::ValueColumn& column = *chunk.mutable_ids();
    column.set_kind(text ? v1::ValueColumn::KIND_TEXT : v1::ValueColumn::KIND_INTEGER);
    for (; vertex < places.size() &&
           column.data().size() + column.ends().size() + chunk.logits().size() < kChunkBytes;
         ++vertex) {
      CLEAVE_RETURN_IF_ERROR(ids.Read(id_start(vertex), id_start(vertex + 1) - id_start(vertex),
                                      *column.mutable_data()));
      if (text) {
        const auto end = static_cast<uint32_t>(column.data().size());
        column.mutable_ends()->append(AsBytes(std::array{end}));
      }
      const auto [share, row] = places[vertex];
      CLEAVE_RETURN_IF_ERROR(
          logits[share].Read(row * row_bytes, row_bytes, *chunk.mutable_logits()));
      chunk.set_rows(chunk.rows() + 1);
    }
    CLEAVE_RETURN_IF_ERROR(sink(response));
  }
  return absl::OkStatus();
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
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset,
                          FindDataset(Snapshot(database_), request.dataset()));
  CLEAVE_ASSIGN_OR_RETURN(auto draft, database_.NewDraft());

  std::vector<int64_t> vertices;
  std::string logits;
  while (more) {
    if (rank != 0 && !(request.model().empty() && request.report().empty())) {
      return BadInput("rank ", rank, " sent a model or a report, which only rank 0 may");
    }
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kModel}, request.model()));
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kReport}, request.report()));
    CLEAVE_RETURN_IF_ERROR(AppendBytes(request.vertices(), vertices));
    logits.append(request.logits());
    const size_t count = Targets(dataset).count();
    if (vertices.size() > count || logits.size() > count * LogitBytes(dataset)) {
      return BadInput("the results have more rows than the dataset's ", count, " vertices");
    }
    CLEAVE_ASSIGN_OR_RETURN(more, source(request));
  }
  CLEAVE_RETURN_IF_ERROR(WritePredictions(dataset, vertices, logits, *draft));

  return attempts_.WhileHeld(attempt, [&] {
    const std::scoped_lock lock(mutex_);
    shares_[{attempt.job_id(), attempt.number()}][rank] = {std::move(draft), dataset.object};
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
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset,
                          FindDataset(Snapshot(database_), request.dataset()));
  const auto shares = shares_.find({attempt.job_id(), attempt.number()});
  if (shares == shares_.end() || !shares->second.contains(0)) {
    return absl::FailedPreconditionError(absl::StrCat("attempt ", attempt.number(), " of job ",
                                                      Quoted(attempt.job_id()),
                                                      " has no results from rank 0"));
  }
  std::vector<Draft*> drafts;
  std::vector<int64_t> objects;
  for (const auto& [rank, share] : shares->second) {
    if (share.dataset_object != dataset.object) {
      return BadInput("rank ", rank, " wrote results for another dataset version");
    }
    drafts.push_back(share.draft.get());
    objects.push_back(share.draft->object());
  }
  CLEAVE_RETURN_IF_ERROR(
      MergeShares(Snapshot(database_), objects, Targets(dataset).count()).status());
  CLEAVE_ASSIGN_OR_RETURN(const auto copy, database_.NewDraft());
  CLEAVE_RETURN_IF_ERROR(CopyIds(Snapshot(database_), dataset, *copy));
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
  CLEAVE_ASSIGN_OR_RETURN(const CommittedResults results, FindResults(snapshot, job_id));
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, ReadCopy(snapshot, results.dataset_copy));
  v1::DownloadResultsResponse response;
  *response.mutable_dataset() = dataset.description;
  CLEAVE_RETURN_IF_ERROR(sink(response));
  for (const Array file : {Array::kModel, Array::kReport}) {
    CLEAVE_RETURN_IF_ERROR(
        snapshot.Open(results.shares.front(), {file}).ForEachBlock([&](std::string_view block) {
          *(file == Array::kModel ? response.mutable_model() : response.mutable_report()) = block;
          return sink(response);
        }));
  }
  return SendPredictions(snapshot, dataset, results.shares, sink);
}

absl::Status Results::Delete(const std::string& job_id) {
  const std::scoped_lock lock(mutex_);
  const absl::Status removed = database_.Remove({ResultsKey(job_id)});
  return absl::IsNotFound(removed) ? NoResults(job_id) : removed;
}

absl::StatusOr<bool> Results::IsCommitted(const v1::Attempt& attempt) const {
  const auto results = FindResults(Snapshot(database_), attempt.job_id());
  if (absl::IsNotFound(results.status())) return false;
  CLEAVE_RETURN_IF_ERROR(results.status());
  return results->commit.attempt().number() == attempt.number();
}

}  // namespace cleave::store
