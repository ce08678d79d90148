#pragma once

// What a worker holds of the graph: the features and labels of the vertices that its part owns. The
// edges are its sampler's. A worker keeps one part between jobs, in a LastLoaded cache.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/model_file.h"
#include "common/model/named_tensor.h"
#include "worker/learned_rows.h"
#include "worker/row_store.h"
#include "worker/tasks/labels.h"

namespace cleave {

// It refers to none of LoadPart's arguments. Training writes to it, so it has one user at a time.
struct LoadedPart {
  Labels labels;
  RowStore features;
  // Which rows of `features` start with a learned embedding. They hold an earlier job's values
  // until InstallEmbeddings is called.
  LearnedRows learned;
};

// Streams the assigned part from the store to the processor. Failures throw.
LoadedPart LoadPart(const v1::Assignment& assignment, const JobPlan& job,
                    const Processor& processor, const std::stop_token& stop);

// All that LoadPart depends on beyond the dataset, the layout and the part. Two jobs with equal
// variants can share a LoadedPart.
struct PartVariant {
  static PartVariant Of(const v1::Assignment& assignment, const JobPlan& job);
  bool operator==(const PartVariant&) const = default;

  int64_t feature_budget = 0;  // Bytes on the device, or DeviceBudget::kUnlimited.
  bool keeps_hotness = false;
  bool has_target_values = false;
  int target_type = -1;  // -1 for links.
  // These three are zero unless some vertices learn embeddings.
  int64_t embedding_width = 0;
  int64_t embedding_seed = 0;
  bool embeddings_beside_features = false;
  std::vector<int64_t> first_feature_columns = {};
  std::string encoders = {};  // Serialized. Empty if they change no column.
};

// The device's bytes for layers' outputs in chunked layer-wise inference. Nothing if the assignment
// evaluates its whole part at once.
std::optional<int64_t> ActivationBudget(const v1::Assignment& assignment);

// Streams the part's learned embeddings from `model`, which may be empty, and returns the model's
// other tensors. `missing` is for the vertices that the model lacks.
std::vector<NamedTensor> InstallEmbeddings(const ModelFile& model, LearnedRows::Missing missing,
                                           LoadedPart& part);

}  // namespace cleave
