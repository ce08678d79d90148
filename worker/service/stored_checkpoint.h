#pragma once

// Converts between the trainer's Checkpoint and what the store keeps. Failures throw.

#include <optional>
#include <stop_token>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/job/job_plan.h"
#include "worker/embeddings.h"
#include "worker/training_state.h"

namespace cleave {

std::string EncodeCheckpoint(const Checkpoint& checkpoint, const v1::Assignment& assignment,
                             const JobPlan& job);

// The checkpoint that an attempt resumes from. Nothing if it starts at step 0.
std::optional<Checkpoint> LoadCheckpoint(const v1::Assignment& assignment,
                                         const std::stop_token& stop);

// Gives this rank its learned embeddings from that checkpoint, whichever ranks had them then.
void RestoreEmbeddings(const v1::Assignment& assignment, const Checkpoint& checkpoint,
                       const std::stop_token& stop, Embeddings& embeddings);

}  // namespace cleave
