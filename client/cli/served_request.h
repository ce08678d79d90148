#pragma once

#include "client/cli/job_calls.h"

namespace cleave {

// The inference job that the flags describe. Its dataset is by default the model's own.
absl::StatusOr<Job> JobOfModel(const Invocation& call);

// The request that asks a server's worker about the command's ids, with the model and the dataset
// of an inference job, and the changes of --with. It stores the job's dataset if need be, and takes
// its weights.
absl::StatusOr<v1::PredictRequest> ServedRequest(const Arguments& arguments, Job& job,
                                                 const Client& client);

}  // namespace cleave
