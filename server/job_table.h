#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "server/job_state.h"
#include "server/job_store.h"
#include "server/wait.h"

namespace cleave {

// Every job, in memory. A change of state is on disk before anyone sees it; activity and progress
// are saved only along with one. Thread-safe. An unknown id is NOT_FOUND.
class JobTable {
 public:
  // Loads the jobs of `store`, which must outlive the table, and fails those that were running.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(JobStore& store);

  // Queues a job under a new id.
  absl::StatusOr<v1::Job> Add(const v1::JobConfig& config, int64_t total_steps);
  // If the change cannot be saved, nothing changes.
  absl::StatusOr<v1::Job> Apply(const std::string& id, JobEvent event);
  // Ignores a job that has ended. This takes effect even if it cannot be saved.
  void Fail(const std::string& id, std::string_view error);
  // Keeps the progress so far if `progress` is null. Ignores a job that has ended.
  void Report(const std::string& id, const std::string& activity,
              const v1::Progress* progress = nullptr);

  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  // Both oldest first.
  std::vector<v1::Job> List() const;
  std::vector<v1::Job> Queued() const;
  int64_t Count(v1::JobState state) const;

  // Sends the job now and after changes, up to its final state. CANCELLED if the caller goes away
  // or `send` returns false.
  absl::Status Watch(const std::string& id, const Abandoned& abandoned,
                     const std::function<bool(const v1::Job&)>& send) const;

 private:
  struct Entry {
    v1::Job job;
    int64_t revision = 0;
  };

  explicit JobTable(JobStore& store) : store_(store) {}

  // These need the lock.
  absl::StatusOr<size_t> Find(const std::string& id) const;
  void Append(v1::Job job);
  void Replace(size_t number, v1::Job job);

  JobStore& store_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<Entry> entries_;  // By number.
  std::map<std::string, size_t> numbers_;
};

}  // namespace cleave
