#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/stream.h"

namespace cleave::store {

// Jobs' results. Each rank's share is a draft until its attempt commits, so a restart frees the
// shares of attempts that never did. Thread-safe.
class Results {
 public:
  explicit Results(Database& database) : database_(database) {}

  // A rank that writes again replaces its share. ABORTED if the attempt has been discarded.
  absl::Status Write(Source<v1::WriteResultsRequest> source);
  // Replaces an earlier attempt's results; repeating it changes nothing. FAILED_PRECONDITION unless
  // rank 0 has written, and the shares predict either every vertex or none.
  absl::Status Commit(const v1::CommitResultsRequest& request);
  // Frees the attempt's results, committed or not. It need not have any.
  absl::Status Discard(const v1::Attempt& attempt);

  // Where several ranks predicted a vertex, the lowest one counts.
  absl::Status Download(const std::string& job_id, Sink<v1::DownloadResultsResponse> sink) const;
  absl::Status Delete(const std::string& job_id);

 private:
  using AttemptKey = std::pair<std::string, int64_t>;
  struct Share {
    std::unique_ptr<Draft> draft;
    int64_t dataset_object = 0;
  };

  absl::StatusOr<bool> IsCommitted(const v1::Attempt& attempt) const;

  Database& database_;
  std::mutex mutex_;
  std::map<AttemptKey, std::map<int32_t, Share>> shares_;  // By attempt and rank.
  std::set<AttemptKey> discarded_;                         // A slow rank may still write to these.
};

}  // namespace cleave::store
