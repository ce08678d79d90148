#pragma once

// What a file's weights say of their model, and whether they are those that a job needs.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/job/job_plan.h"
#include "common/model/named_tensor.h"

namespace cleave {

// The `model` section for a state_dict of PyG's GraphSAGE, GCN, GAT or GIN, by its names and
// shapes. `tensors` must not be empty.
absl::StatusOr<v1::ModelConfig> RecognizeModel(const std::vector<NamedTensor>& tensors);

// How many outputs the weights of such a model give for each target, or 0 if they do not say.
int64_t CountLogits(const std::vector<NamedTensor>& tensors, const ModelOptions& model);

// Some weights have a row for each vertex, or a matrix for each type. This notes on them which
// vertices and types those are, so that CheckModelFits can refuse another dataset.
void NoteDataset(std::vector<NamedTensor>& tensors, const JobPlan& job, const v1::Dataset& dataset);

// INVALID_ARGUMENT names a weight that is missing, left over, not finite, or of another shape than
// the job needs. Embeddings may lack the vertices of later appends.
absl::Status CheckModelFits(const std::vector<NamedTensor>& tensors, const JobPlan& job,
                            const v1::Dataset& dataset);

}  // namespace cleave
