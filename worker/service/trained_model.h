#pragma once

#include <string>

#include "common/job/job_plan.h"
#include "worker/inference.h"
#include "worker/service/loaded_part.h"

namespace cleave {

// A trained model on a device, with its graph, for an inference job or for online predictions. One
// thread at a time uses it.
class TrainedModel {
 public:
  // The references after `weights` must outlive this.
  TrainedModel(const v1::Assignment& assignment, const JobPlan& job, const ModelFile& weights,
               Device& device, Collectives& collectives, LoadedPart& part, BatchSource& batches,
               ModelResources resources, const Timeline* timeline)
      : hidden_width_(job.links ? 0 : job.embedding_width),
        model_(job.model, device, collectives, resources),
        loader_(device),
        inference_(device, model_, loader_, part.features, batches, ActivationBudget(assignment)) {
    model_.parameters().Import(InstallEmbeddings(weights, LearnedRows::Missing::kZero, part));
    if (timeline != nullptr) inference_.FollowTimeline(*timeline, collectives);
  }

  Model& model() { return model_; }
  Inference& inference() { return inference_; }
  // The length of a vertex's row in ToHost: its outputs, and then any hidden embedding.
  int64_t row_width() const { return model_.options().classes + hidden_width_; }
  void ToHost(const TargetOutputs& outputs, const TakeRows& take) {
    inference_.ToHost(outputs, hidden_width_ > 0, take);
  }
  // For a temporal model on one worker: such a row for each of `wanted`, in their order.
  std::vector<float> RowsAtTimes(std::span<const TimedVertex> wanted) {
    std::vector<float> rows(wanted.size() * row_width());
    const auto place = [&](std::span<const int64_t> indices, std::span<const float> values) {
      for (size_t i = 0; i < indices.size(); ++i) {
        std::copy_n(&values[i * row_width()], row_width(), &rows[indices[i] * row_width()]);
      }
    };
    inference_.AtTimes(wanted, [&](const TargetOutputs& outputs) {
      inference_.ToHost(outputs, hidden_width_ > 0, place, /*by_number=*/true);
    });
    return rows;
  }

 private:
  // 0 unless the job asks for hidden embeddings. A link model's outputs are its embeddings already.
  const int64_t hidden_width_;
  Model model_;
  RowLoader loader_;
  Inference inference_;
};

}  // namespace cleave
