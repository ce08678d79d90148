#pragma once

#include "common/job/planning/problem.h"

namespace cleave {

// Fills in the keys of `model` that the job leaves out.
void ChooseModel(const Problem& problem, v1::JobConfig& config);

// Then, for a temporal job, its sampler and whether the model reads edges' ages.
void ChooseTimeKeys(const Problem& problem, const v1::Dataset& dataset, v1::JobConfig& config);

}  // namespace cleave
