#pragma once

// Turns the logits that the server sends into the probabilities that saved predictions show.

#include <span>
#include <vector>

#include "cleave/v1/dataset.pb.h"

namespace cleave {

// Whether a model's outputs are logits, as opposed to quantities or embeddings.
inline bool HasProbabilities(const v1::Classes& outputs) {
  return outputs.kind() == v1::Classes::KIND_UNSPECIFIED ||
         outputs.kind() == v1::Classes::KIND_LABELS;
}

// `logits` is whole rows, each with a value for every name in `outputs`. Returns the softmax of
// each row, or with several labels a vertex, the sigmoid of each logit.
std::vector<float> Probabilities(const v1::Classes& outputs, std::span<const float> logits);

}  // namespace cleave
