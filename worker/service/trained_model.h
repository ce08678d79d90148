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
  // `weights` is a model.safetensors. The references after it must outlive this.
  TrainedModel(const v1::Assignment& assignment, const JobPlan& job, const std::string& weights,
               Device& device, Collectives& collectives, LoadedPart& part, BatchSource& batches,
               ModelResources resources)
      : hidden_width_(job.links ? 0 : job.embedding_width),
        model_(job.model, device, collectives, resources),
        loader_(device),
        inference_(device, model_, loader_, part.features, batches, ActivationBudget(assignment)) {
    model_.parameters().Import(InstallEmbeddings(weights, LearnedRows::Missing::kZero, part));
  }

  Model& model() { return model_; }
  Inference& inference() { return inference_; }
  // The length of a vertex's row in ToHost: its outputs, and then any hidden embedding.
  int64_t row_width() const { return model_.options().classes + hidden_width_; }
  void ToHost(const TargetOutputs& outputs, const TakeRows& take) {
    inference_.ToHost(outputs, hidden_width_ > 0, take);
  }

 private:
  // 0 unless the job asks for hidden embeddings. A link model's outputs are its embeddings already.
  const int64_t hidden_width_;
  Model model_;
  RowLoader loader_;
  Inference inference_;
};

}  // namespace cleave
