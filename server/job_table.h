#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/coordinator.pb.h"
#include "server/job_state.h"
#include "server/job_store.h"
#include "server/wait.h"

namespace cleave {

std::string NewJobId();

// Every job, in memory. A change of state is on disk before anyone sees it; activity and progress
// are saved only along with one. Thread-safe. An unknown id is NOT_FOUND.
class JobTable {
 public:
  // Loads the jobs of `store`, which must outlive the table.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(JobStore& store);

  // Queues a job under a new id.
  absl::StatusOr<v1::Job> Add(v1::Job job, const JobInputs& inputs = {});
  // If the change cannot be saved, nothing changes. `workers` goes with the start of an attempt.
  absl::StatusOr<v1::Job> Apply(const std::string& id, JobEvent event, int workers = 0);
  // The same for what an attempt has found out, which leaves the state as it is.
  absl::Status Note(const std::string& id, const std::function<void(v1::Job&)>& change);
  // These two ignore a job that has ended, and take effect even if they cannot be saved.
  void Fail(const std::string& id, std::string_view error);
  void NoteFault(const std::string& id, std::string_view fault);
  // Keeps the progress so far if `progress` is null. Ignores a job that has ended, but for the
  // progress of a cancelled one, whose last checkpoint comes later.
  void Report(const std::string& id, const std::string& activity,
              const v1::Progress* progress = nullptr);
  absl::Status Erase(const std::string& id);

  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  // What the job was added with.
  absl::StatusOr<JobInputs> Inputs(const std::string& id) const;
  // For a job that will not run again. Its model can then still be compared, but not read.
  absl::Status DropModelBlocks(const std::string& id);
  std::optional<v1::Job> FindRequest(const std::string& request_id) const;
  // Oldest first.
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request = {}) const;
  // By jobs that may yet run, and if asked by those that have succeeded too.
  std::set<int64_t> VersionsUsed(const std::string& dataset, bool with_succeeded) const;
  // By turn.
  std::vector<v1::Job> InState(v1::JobState state) const;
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

  void Force(const std::string& id, JobEvent event, std::string_view cause);

  // These need the lock.
  absl::StatusOr<uint64_t> Find(const std::string& id) const;
  // The time in Unix milliseconds, raised if need be to follow every earlier turn.
  int64_t NextTurn() const;
  void Set(uint64_t number, v1::Job job);

  JobStore& store_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::map<uint64_t, Entry> entries_;  // By number.
  std::map<std::string, uint64_t> by_id_;
  std::map<std::string, uint64_t> by_request_;
  // Turns and numbers.
  std::array<std::set<std::pair<int64_t, uint64_t>>, v1::JobState_ARRAYSIZE> by_state_;
  int64_t last_turn_ = 0;
};

}  // namespace cleave
