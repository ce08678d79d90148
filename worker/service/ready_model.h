#pragma once

#include <string>

#include "common/job/model_config.h"
#include "common/job/task_config.h"
#include "worker/inference.h"
#include "worker/service/loaded_part.h"

namespace cleave {

// A trained model on a device, with its graph. The references must outlive it.
class ReadyModel {
 public:
  ReadyModel(const v1::Assignment& assignment, const std::string& weights, Device& device,
             Collectives& collectives, LoadedPart& part, BatchSource& batches)
      : embedding_width_(PredictsLinks(assignment.config())
                             ? 0
                             : EmbeddingWidth(assignment.config(), assignment.dataset())),
        model_(ModelOptionsOf(assignment.config(), assignment.dataset()), device, collectives),
        loader_(device),
        inference_(device, model_, loader_, part.features, batches, SweepRoom(assignment)) {
    model_.parameters().Import(SetEmbeddings(weights, LearnedRows::Fresh::kZero, part));
  }

  Inference& inference() { return inference_; }
  // Of a vertex's logits and embedding.
  int64_t row_width() const { return model_.options().classes + embedding_width_; }
  void ToHost(const Computed& computed, const TakeRows& take) {
    inference_.ToHost(computed, embedding_width_ > 0, take);
  }

 private:
  const int64_t embedding_width_;  // Beyond the outputs.
  Model model_;
  RowLoader loader_;
  Inference inference_;
};

}  // namespace cleave
