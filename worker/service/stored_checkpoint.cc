#include "worker/service/stored_checkpoint.h"

#include <stdexcept>
#include <utility>

#include "common/checkpoint/checkpoint_format.h"
#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/store_client.h"
#include "common/rpc/whole_records.h"
#include "worker/service/result_files.h"

namespace cleave {
namespace {

// Unlike ThrowIfFailed, this does not blame the user's input.
template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

// Adds what a user downloads if the job does not succeed. The report lacks the steps, which would
// take long to format for every checkpoint: the coordinator adds them at the download.
void AddResultsSoFar(const Checkpoint& checkpoint, const v1::Assignment& assignment,
                     const JobPlan& job, v1::Checkpoint& message) {
  message.set_best_model(EncodeModel(checkpoint.best_model, assignment.dataset()));
  TrainingResult so_far;
  so_far.validations = checkpoint.validations;
  so_far.counters = checkpoint.counters;
  so_far.stages = checkpoint.stages;
  so_far.best_step =
      checkpoint.validations.empty() ? std::ssize(checkpoint.steps) : checkpoint.best_step;
  message.set_report(EncodeReport(so_far, assignment, job, std::nullopt));
}

Checkpoint DecodeCheckpoint(const std::string& bytes) {
  const v1::Checkpoint message = ValueOrThrow(ParseCheckpoint(bytes));
  Checkpoint checkpoint;
  for (const v1::StateTensor& tensor : message.tensors()) {
    ThrowIfFailed(AppendBytes(tensor.values(), checkpoint.tensors[tensor.name()]));
  }
  ThrowIfFailed(AppendBytes(message.steps(), checkpoint.steps));
  ThrowIfFailed(AppendBytes(message.validations(), checkpoint.validations));
  for (const StageSeconds& stages : ValuesIn<StageSeconds>(message.stages())) {
    checkpoint.stages = stages;
  }
  checkpoint.best_step = message.best_step();
  checkpoint.counters = {message.sampled_edges(), message.feature_rows_loaded(),
                         message.bytes_exchanged()};
  return checkpoint;
}

}  // namespace

std::string EncodeCheckpoint(const Checkpoint& checkpoint, const v1::Assignment& assignment,
                             const JobPlan& job) {
  v1::Checkpoint message;
  for (const auto& [name, values] : checkpoint.tensors) {
    v1::StateTensor& tensor = *message.add_tensors();
    tensor.set_name(name);
    tensor.set_values(AsBytes(values));
  }
  message.set_best_step(checkpoint.best_step);
  message.set_steps(AsBytes(checkpoint.steps));
  message.set_validations(AsBytes(checkpoint.validations));
  message.set_sampled_edges(checkpoint.counters.sampled_edges);
  message.set_feature_rows_loaded(checkpoint.counters.feature_rows_loaded);
  message.set_bytes_exchanged(checkpoint.counters.bytes_exchanged);
  message.set_stages(AsBytes(std::span(&checkpoint.stages, 1)));
  if (!checkpoint.best_model.empty()) AddResultsSoFar(checkpoint, assignment, job, message);
  return ValueOrThrow(SerializeCheckpoint(std::move(message)));
}

std::optional<Checkpoint> LoadCheckpoint(const v1::Assignment& assignment,
                                         const std::stop_token& stop) {
  if (assignment.first_step() == 0) return std::nullopt;
  Checkpoint checkpoint = DecodeCheckpoint(
      StoreClient(assignment.store(), stop).ReadCheckpoint(assignment.attempt().job_id()));
  if (std::ssize(checkpoint.steps) != assignment.first_step()) {
    throw Aborted("a later attempt has replaced the checkpoint");
  }
  return checkpoint;
}

void RestoreEmbeddings(const v1::Assignment& assignment, const Checkpoint& checkpoint,
                       const std::stop_token& stop, Embeddings& embeddings) {
  const auto read = [&](const Embeddings::TakeRecords& take) {
    WholeRecords records(embeddings.record_floats());
    StoreClient(assignment.store(), stop)
        .ReadEmbeddings(assignment.attempt().job_id(), assignment.first_step(),
                        [&](std::string_view bytes) { take(records.Add(bytes)); });
  };
  embeddings.Restore(read, checkpoint.tensors.contains(Checkpoint::kBestWeights));
}

}  // namespace cleave
