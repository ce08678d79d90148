#pragma once

// What a model's outputs stand for, and which vertices have them. v1::Classes describes the outputs
// of every task, and a dataset's description carries a trained model's in `outputs`.

#include <cstdint>
#include <optional>
#include <string>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/job/tasks.h"

namespace cleave {

// The type of the vertices to predict. It is -1 for links and edges, and if the job leaves it
// unclear. Unlike JobPlan::target_type, it needs no check to have passed.
int TargetType(const v1::JobConfig& config, const v1::Dataset& dataset);
// The same for the edges whose labels an edge task predicts.
int TargetEdgeType(const v1::JobConfig& config, const v1::Dataset& dataset);
// What describes the labels of a task's targets. `target` is one of those two, as the task has it.
const v1::VertexType& LabelsOf(TaskKind task, int target, const v1::Dataset& dataset);

// The outputs that the dataset comes with, or else those that training on it gives. `target` is
// the plan's.
v1::Classes OutputsOf(TaskKind task, int target, const v1::Dataset& dataset);
// How many those are, without copying what may be a million names. Not for links.
int64_t CountOutputs(TaskKind task, int target, const v1::Dataset& dataset);

v1::Dataset WithOutputs(v1::Dataset dataset, const v1::Classes& outputs);
// Unless the dataset has outputs, they are its first vertex type's classes.
v1::Dataset WithDefaultOutputs(v1::Dataset dataset);

// Vertex numbers from `begin` to below `end`.
struct VertexRange {
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};
// The vertices that get such outputs: those of one type, or for links and edges all.
VertexRange PredictedVertices(const v1::Classes& outputs, const v1::Dataset& dataset);

// A class's name as a regression target. Nothing unless it is a finite number.
std::optional<float> NumberNamed(const std::string& name);

}  // namespace cleave
