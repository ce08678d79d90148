#pragma once

// What a job predicts.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// Fills in the defaults of `task`, `link` and `eval`. INVALID_ARGUMENT names a bad key.
absl::Status CompleteTask(v1::JobConfig& config);

// Gives a job that runs a trained model those of the trainer's keys that describe it, unless it has
// them.
void InheritModel(const v1::JobConfig& trained, v1::JobConfig& config);

// Gives a job that starts from an earlier one's weights the keys that decide their shapes, unless
// it has them.
void InheritShapes(const v1::JobConfig& earlier, v1::JobConfig& config);

// The rest take a complete job.

v1::Classes::Kind OutputKind(const v1::JobConfig& config);
inline bool PredictsLinks(const v1::JobConfig& config) {
  return OutputKind(config) == v1::Classes::KIND_EMBEDDINGS;
}
inline bool TrainsLinks(const v1::JobConfig& config) {
  return PredictsLinks(config) && !config.has_infer();
}

// What picks the best validation.
std::string MetricOf(const v1::JobConfig& config);

// The type of the vertices to predict. It is -1 for links, and if the job leaves it unclear.
int TargetType(const v1::JobConfig& config, const v1::Dataset& dataset);

// These need a dataset that the job can use.

// Those that the dataset comes with, or else those that training on it gives.
v1::Classes OutputsOf(const v1::JobConfig& config, const v1::Dataset& dataset);
int64_t OutputWidth(const v1::JobConfig& config, const v1::Dataset& dataset);
v1::Dataset WithOutputs(v1::Dataset dataset, const v1::Classes& outputs);
// Unless it has others, its first vertex type's classes.
v1::Dataset WithDefaultOutputs(v1::Dataset dataset);

// The numbers of the vertices that such outputs are for.
struct VertexRange {
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};
VertexRange PredictedVertices(const v1::Classes& outputs, const v1::Dataset& dataset);

// A class as a quantity, unless it is no finite number.
std::optional<float> NumberNamed(const std::string& name);

}  // namespace cleave
