#pragma once

// What a job takes over from the job that made its weights. Keys that it states are kept.

#include "cleave/v1/job.pb.h"

namespace cleave {

// Gives `config` the keys of `sampler` that decide what a model sees outside training too.
void KeepTimeKeys(const v1::SamplerConfig& sampler, v1::JobConfig& config);

// For a job that runs a trained model: the trainer's keys that describe that model.
v1::JobConfig InheritModel(const v1::JobConfig& trained, v1::JobConfig config);

// For a job that goes on training from earlier weights: the keys that decide their shapes.
v1::JobConfig InheritShapes(const v1::JobConfig& earlier, v1::JobConfig config);

}  // namespace cleave
