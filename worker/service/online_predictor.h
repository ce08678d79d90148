#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cleave/v1/worker.pb.h"
#include "common/job/job_plan.h"
#include "worker/service/loaded_edges.h"
#include "worker/service/online_links.h"
#include "worker/service/trained_model.h"
#include "worker/torch/python_modules.h"

namespace cleave {

// The model and the graph that an idle worker keeps between calls of Compute, to answer for a few
// vertices or edges at a time. One thread at a time uses it.
class OnlinePredictor {
 public:
  // `job` is the assignment's plan, and `weights` a model.safetensors. The graph is in one part.
  OnlinePredictor(const v1::Assignment& assignment, const JobPlan& job, const std::string& weights,
                  const Processor& processor, const PythonOptions& python,
                  std::shared_ptr<BatchSource> batches, std::shared_ptr<LoadedPart> part,
                  const std::stop_token& stop);

  // The coordinator makes the attempt's job id stand for the model and the graph.
  bool Serves(const v1::Assignment& assignment) const {
    return assignment.attempt().job_id() == assignment_.attempt().job_id();
  }
  // A module that has failed, or was stopped halfway, cannot be asked again.
  bool SurvivesFailure() const { return modules_ == nullptr; }

  // Reads neither the request's assignment nor its model. Throws std::invalid_argument if even a
  // single vertex's neighbourhood is over the memory budget, or if a vertex is asked about
  // before its own time.
  void Answer(const v1::ComputeRequest& request, v1::ComputeResponse& response,
              const std::stop_token& stop);

 private:
  // Appends a packed float32 row for each vertex to `rows`. `times` is empty, or has one for each.
  void Predict(std::span<const int32_t> vertices, std::span<const int64_t> times,
               std::string& rows);
  // Throws std::invalid_argument if the vertex is later than `time`.
  void CheckExistsAt(int32_t vertex, int64_t time) const;
  // For a temporal model: what a vertex may see if it is given no time, and if it is given one.
  int64_t OwnCutoff(int32_t vertex) const;
  int64_t CutoffAt(int64_t time) const;
  // For an edge task, in place of Predict.
  void PredictEdges(const v1::ComputeRequest& request, v1::ComputeResponse& response);
  // The embeddings of these rows' ends, as EdgeDecoder::PredictRows takes them.
  std::vector<float> EmbedEnds(std::span<const int32_t> rows);
  v1::LinkAnswer AnswerLinks(const v1::LinkQuery& query, const std::stop_token& stop);
  void ComputeWithinBudget(std::span<const int32_t> vertices, const TakeOutputs& take);

  const v1::Assignment assignment_;
  const JobPlan job_;
  const std::shared_ptr<BatchSource> batches_;
  const std::shared_ptr<LoadedPart> part_;
  const std::unique_ptr<Device> device_;
  Collectives alone_;
  const LoadedEdges edges_;
  const std::unique_ptr<PythonModules> modules_;  // Null unless the model names any.
  TrainedModel model_;
  // With a table of targets, in which a vertex has many times or none: the cut-off that shows all.
  const int64_t present_;
  const std::vector<int64_t> vertex_times_;  // Empty unless some have times that the model follows.
  std::optional<OnlineLinks> links_;         // From the first query about links.
};

}  // namespace cleave
