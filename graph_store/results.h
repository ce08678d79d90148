#pragma once

// Stores what jobs produce: the model, the report and the predictions. The calls' contracts are in
// graph_store.proto and catalog.proto.

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/finished_parts.h"
#include "graph_store/held_attempts.h"
#include "graph_store/stream.h"

namespace cleave::store {

// Each worker, or rank, writes its share of the results, and then the coordinator commits them all
// at once. Until then the shares are drafts, so a restart frees those of attempts that never
// committed. Only the attempt that is held (see HeldAttempts) may write or commit. The
// constructor's arguments must outlive it. Thread-safe.
class Results {
 public:
  Results(Database& database, HeldAttempts& attempts)
      : database_(database), attempts_(attempts), parts_(database) {}

  const FinishedParts& parts() const { return parts_; }

  // A rank that writes again replaces its share.
  absl::Status Write(Source<v1::WriteResultsRequest> source);
  // Replaces an earlier attempt's results; repeating it changes nothing. FAILED_PRECONDITION unless
  // rank 0 has written, and the shares predict either every vertex or none.
  absl::Status Commit(const v1::CommitResultsRequest& request);
  // Frees the shares that the attempt has not committed. It need not have any.
  void Discard(const v1::Attempt& attempt);

  // Where several ranks predicted a vertex, the lowest one counts.
  absl::Status Download(const std::string& job_id, Sink<v1::DownloadResultsResponse> sink) const;
  absl::Status ReadLogits(const v1::ReadLogitsRequest& request, Sink<v1::ReadLogitsResponse> sink);
  absl::Status Delete(const std::string& job_id);

 private:
  using AttemptKey = std::pair<std::string, int64_t>;
  struct Share {
    std::unique_ptr<Draft> draft;
    VersionId dataset;
  };

  absl::Status CommitShares(const v1::CommitResultsRequest& request);
  absl::StatusOr<bool> IsCommitted(const v1::Attempt& attempt) const;

  Database& database_;
  HeldAttempts& attempts_;
  FinishedParts parts_;
  std::mutex mutex_;
  std::map<AttemptKey, std::map<int32_t, Share>> shares_;  // By attempt and rank.
};

}  // namespace cleave::store
