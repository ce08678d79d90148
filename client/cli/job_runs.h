#pragma once

// Running a job to its end and saving its results, on a server or on private daemons.
//
// A job that runs without a server is recorded in CLEAVE_HOME until its results have been saved. If
// it is interrupted, or saving fails, the same command takes it up again.

#include <string>

#include "absl/functional/function_ref.h"
#include "client/cli/job_calls.h"

namespace cleave {

absl::Status RunJob(const Invocation& call, Job job);
// Queues the job on a server, and prints its id.
absl::Status QueueJob(const Invocation& call, Job job);
// Finishes a job that an earlier command left unfinished on private daemons.
absl::Status ResumeLocalJob(const Invocation& call, const v1::Job& job);

// Shows a job's progress, and returns the job once it has ended.
absl::StatusOr<v1::Job> Follow(const Client& client, const std::string& id);
// Saves the job's results to --out, and prints the scores.
absl::Status SaveResults(const Invocation& call, const Client& client, const v1::Job& job);

// Whether a command without a server submitted it.
bool IsLocal(const v1::Job& job);
// Does `work` on the server. If none is named and none answers, then it is done on the jobs that
// commands without a server have left, if the job asked for is among them.
absl::Status OnJob(const Invocation& call, absl::FunctionRef<absl::Status(const Client&)> work);

}  // namespace cleave
