#pragma once

// A job's life:
//
//   queued --start--> running --succeed--> succeeded
//     |                  |
//     +------------------+------fail-----> failed -----resume--> queued
//     +------------------+------cancel---> cancelled --resume--> queued
//
// It stays running when an attempt is interrupted, when it recovers with another, and when it
// continues with another after a pause.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

enum class JobEvent { kStart, kSucceed, kFail, kCancel, kResume, kInterrupt, kRecover, kContinue };

bool IsFinal(v1::JobState state);

// "queued", "running" and so on.
std::string StateName(v1::JobState state);

// The job after `event`, or FAILED_PRECONDITION if its state has no such arrow. Cancelling a
// cancelled job changes nothing. `error` goes with kFail and kInterrupt.
absl::StatusOr<v1::Job> Advance(v1::Job job, JobEvent event, int64_t now_unix_ms,
                                std::string_view error = {});

}  // namespace cleave
