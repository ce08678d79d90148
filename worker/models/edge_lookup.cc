#include "worker/models/edge_lookup.h"

#include <numeric>

#include "common/graph/edge_ages.h"

namespace cleave {

EdgeLookup::EdgeLookup(const ModelOptions& model, Device& device, const EdgeTable* stored)
    : device_(device), stored_(stored) {
  for (int layer = 0; layer < model.layers; ++layer) layers_.emplace_back(device.stream());
  if (model.time_span == 0) return;
  EdgeTable& ages = ages_.emplace(device.stream());
  ages.inputs.Assign(edge_ages::Table(model.time_span));
  ages.width = edge_ages::kWidth;
  ages.rows = ages.inputs.size() / ages.width;
}

EdgeInputs EdgeLookup::Of(int layer, const Fragment& fragment) {
  const EdgeInputs ages = ages_ ? EdgeInputs{&*ages_, fragment.edge_ages.data()} : EdgeInputs();
  if (stored_ == nullptr) return ages;
  OfLayer& own = layers_[layer];
  const int64_t count = fragment.edge_ids.size();
  int32_t* rows = own.stored_rows.Resize(count);
  device_.Run(LookUpEdges{fragment.edge_ids.data(), count, stored_->first_rows.data(), rows});
  return ages_ ? Join({stored_, rows}, ages, count, own) : EdgeInputs{stored_, rows};
}

EdgeInputs EdgeLookup::Join(EdgeInputs stored, EdgeInputs ages, int64_t count, OfLayer& own) {
  if (own.joined_rows.size() < count) {
    std::vector<int32_t> rows(2 * count);
    std::iota(rows.begin(), rows.end(), 0);
    own.joined_rows.Assign(rows);
  }
  own.joined.rows = count;
  own.joined.width = stored_->width + edge_ages::kWidth;
  const Matrix inputs = Shape(own.joined.inputs, count, own.joined.width);
  FusedOperations gathers = {
      GatherRows{ages.Inputs(), ages.rows, 0, inputs.Columns(stored_->width, edge_ages::kWidth)}};
  if (stored_->width > 0) {
    gathers.emplace_back(
        GatherRows{stored.Inputs(), stored.rows, 0, inputs.Columns(0, stored_->width)});
  }
  if (stored_->types.size() > 0) {
    gathers.emplace_back(
        GatherRows{stored.Types(), stored.rows, 0, Shape(own.joined.types, count, 1)});
  }
  device_.RunFused(gathers);
  return {&own.joined, own.joined_rows.data()};
}

}  // namespace cleave
