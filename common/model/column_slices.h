#pragma once

#include "common/model/fused_stages.h"
#include "common/model/model_options.h"

namespace cleave {

// Whether each column of a layer's aggregated messages depends only on the same column of the
// sources' rows, as with a plain mean, sum or maximum. Inference under a budget can then aggregate
// a slice of the columns at a time: see worker/sliced_inference.h.
inline bool AggregatesByColumn(const ModelOptions& model) {
  const FusedStages* stages = FusedStagesOf(*model.type);
  return stages != nullptr && !stages->projects() && !stages->attends() && !stages->relational &&
         !model.module && model.edge_width == 0 && !model.input_layer && !model.recipe.pre_norm &&
         !model.temporal;
}

}  // namespace cleave
