#pragma once

// What a file's weights say of their model, and whether they are those that a job needs.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/safetensors.h"
#include "common/model/named_tensor.h"

namespace cleave {

// The `model` section for a state_dict of PyG's GraphSAGE, GCN, GAT or GIN, by its names and
// shapes. `tensors` must not be empty.
absl::StatusOr<v1::ModelConfig> RecognizeModel(const std::vector<NamedTensor>& tensors);

// How many outputs the weights of such a model give for each target, or 0 if they do not say.
int64_t CountLogits(const std::vector<NamedTensor>& tensors, const ModelOptions& model);

// Readies trained weights for EncodeSafetensors. It appends the job's tables of learned embeddings,
// without values, in the order of their vertices. Those have a row for each vertex, and some other
// weights a matrix for each type, so it notes which vertices and types these are. CheckModelFits
// can then refuse another dataset.
void CompleteModel(std::vector<NamedTensor>& tensors, const JobPlan& job,
                   const v1::Dataset& dataset);

// INVALID_ARGUMENT names a weight that is missing, left over, not finite, or of another shape than
// the job needs. Embeddings may lack the vertices of later appends. `decoded` is from `file`.
absl::Status CheckModelFits(const ModelFile& file, const DecodedModel& decoded, const JobPlan& job,
                            const v1::Dataset& dataset);

}  // namespace cleave
