#include "common/model/model_options.h"

namespace cleave {

ParameterLayout LayoutOf(const ModelOptions& model) {
  ParameterLayout layout;
  for (int index = 0; index < model.layers; ++index) {
    model.type->DeclareParameters(model, index, layout);
  }
  if (model.scores_relations) {
    const ParameterBlock vectors = layout.Allocate(std::ssize(model.source_types), model.classes);
    layout.Declare(
        {kDecoderWeights, {vectors.rows, vectors.columns}, vectors, LinearBound(vectors.columns)});
  }
  return layout;
}

}  // namespace cleave
