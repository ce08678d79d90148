#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/graph/batch.h"
#include "common/model/model_options.h"
#include "worker/devices/device.h"
#include "worker/edge_table.h"

namespace cleave {

// Finds the inputs of each layer's edges: their stored ones, their ages, or both side by side.
class EdgeLookup {
 public:
  // `stored` is null if the model reads nothing that the dataset has of edges. It and `device` must
  // outlive this.
  EdgeLookup(const ModelOptions& model, Device& device, const EdgeTable* stored);

  // Valid while the fragment is, until the next call for that layer.
  EdgeInputs Of(int layer, const Fragment& fragment);

 private:
  struct OfLayer {
    explicit OfLayer(const std::shared_ptr<Stream>& stream)
        : stored_rows(stream), joined(stream), joined_rows(stream) {}

    Array<int32_t> stored_rows;
    EdgeTable joined;            // A row for each of the fragment's edges.
    Array<int32_t> joined_rows;  // 0, 1, 2... for at least as many.
  };

  EdgeInputs Join(EdgeInputs stored, EdgeInputs ages, int64_t count, OfLayer& own);

  Device& device_;
  const EdgeTable* const stored_;
  std::optional<EdgeTable> ages_;  // By code.
  std::vector<OfLayer> layers_;
};

}  // namespace cleave
