#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/job/job_plan.h"
#include "worker/service/loaded_edges.h"
#include "worker/service/trained_model.h"
#include "worker/torch/python_modules.h"

namespace cleave {

// The model and the graph that an idle worker keeps between calls of Compute, to answer for a few
// vertices at a time. One thread at a time uses it.
class OnlinePredictor {
 public:
  // `weights` is a model.safetensors. The graph is in one part.
  OnlinePredictor(const v1::Assignment& assignment, const JobPlan& job, const std::string& weights,
                  const Processor& processor, const PythonOptions& python,
                  std::shared_ptr<BatchSource> batches, std::shared_ptr<LoadedPart> part,
                  const std::stop_token& stop);

  // The coordinator makes the attempt's job id stand for the model and the graph.
  bool Serves(const v1::Assignment& assignment) const {
    return assignment.attempt().job_id() == job_id_;
  }

  // Appends a packed float32 row for each vertex to `rows`. Throws std::invalid_argument if even a
  // single vertex's neighbourhood is over the assignment's memory budget.
  void Predict(const v1::Assignment& assignment, const JobPlan& job,
               std::span<const int32_t> vertices, std::string& rows, const std::stop_token& stop);

 private:
  const std::string job_id_;
  const std::shared_ptr<BatchSource> batches_;
  const std::shared_ptr<LoadedPart> part_;
  const std::unique_ptr<Device> device_;
  Collectives alone_;
  const LoadedEdges edges_;
  const std::unique_ptr<PythonModules> modules_;  // Null unless the model names any.
  TrainedModel model_;
};

}  // namespace cleave
