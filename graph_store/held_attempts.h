#pragma once

// Fencing for jobs' writes. An attempt is one run of a job, and after a failure the coordinator
// starts another with a higher number. A worker of the earlier one may still be alive, and must not
// overwrite its successor's checkpoint or results.

#include <map>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "cleave/v1/assignment.pb.h"
#include "common/status.h"
#include "graph_store/names.h"

namespace cleave::store {

// The one attempt of each job that may write. It is kept in memory only, so after a restart no
// attempt is held. Thread-safe.
class HeldAttempts {
 public:
  // Makes this the attempt that may write. Once this returns, no earlier one is writing. ABORTED if
  // this or a later attempt is held already.
  absl::Status Hold(const v1::Attempt& attempt) {
    CLEAVE_RETURN_IF_ERROR(CheckName("job id", attempt.job_id()));
    const std::scoped_lock lock(mutex_);
    const auto [held, is_new] = numbers_.emplace(attempt.job_id(), attempt.number());
    if (!is_new && held->second >= attempt.number()) return Over(attempt);
    held->second = attempt.number();
    return absl::OkStatus();
  }

  // Does nothing unless this attempt is the one held.
  void Release(const v1::Attempt& attempt) {
    const std::scoped_lock lock(mutex_);
    if (IsHeld(attempt)) numbers_.erase(attempt.job_id());
  }

  // Runs `write`, during which no other attempt can take over. ABORTED, without running it, unless
  // the attempt is held.
  absl::Status WhileHeld(const v1::Attempt& attempt, absl::FunctionRef<absl::Status()> write) {
    const std::scoped_lock lock(mutex_);
    return IsHeld(attempt) ? write() : Over(attempt);
  }

 private:
  bool IsHeld(const v1::Attempt& attempt) const {
    const auto held = numbers_.find(attempt.job_id());
    return held != numbers_.end() && held->second == attempt.number();
  }

  static absl::Status Over(const v1::Attempt& attempt) {
    return absl::AbortedError(absl::StrCat("attempt ", attempt.number(), " of job ",
                                           Quoted(attempt.job_id()), " is over"));
  }

  std::mutex mutex_;
  std::map<std::string, int64_t> numbers_;  // By job.
};

}  // namespace cleave::store
