#include "common/checkpoint/checkpoint_format.h"

#include <limits>

namespace cleave {
namespace {

// Moves the four fixed fields into named tensors, without copying their values. An empty field,
// such as the best weights before the first validation, gives no tensor.
void MigrateFromFormat1(v1::Checkpoint& checkpoint) {
  const auto move_to_tensor = [&](const char* name, std::string* values) {
    if (values->empty()) return;
    v1::StateTensor& tensor = *checkpoint.add_tensors();
    tensor.set_name(name);
    tensor.mutable_values()->swap(*values);
  };
  move_to_tensor("weights", checkpoint.mutable_format1_weights());
  move_to_tensor("best_weights", checkpoint.mutable_format1_best_weights());
  move_to_tensor("optimizer.exp_avg", checkpoint.mutable_format1_exp_avg());
  move_to_tensor("optimizer.exp_avg_sq", checkpoint.mutable_format1_exp_avg_sq());
  checkpoint.set_format(2);
}

}  // namespace

absl::StatusOr<std::string> SerializeCheckpoint(v1::Checkpoint checkpoint) {
  checkpoint.set_format(kCheckpointFormat);
  if (checkpoint.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    return absl::ResourceExhaustedError(
        "a checkpoint would be over 2 GiB; use a smaller model, or train.checkpoint_seconds: 0");
  }
  return checkpoint.SerializeAsString();
}

absl::StatusOr<v1::Checkpoint> ParseCheckpoint(std::string_view bytes) {
  v1::Checkpoint checkpoint;
  const bool parsed = checkpoint.ParseFromString(bytes);
  if (parsed && checkpoint.format() == 1) MigrateFromFormat1(checkpoint);
  if (!parsed || checkpoint.format() != kCheckpointFormat) {
    return absl::DataLossError(
        "the job's checkpoint is damaged, or from a later version of Cleave");
  }
  return checkpoint;
}

}  // namespace cleave
