#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/graph/batch.h"
#include "worker/device.h"
#include "worker/models/parameters.h"

namespace cleave {

enum class Pass { kTraining, kEvaluation };

// What follows a layer's product, for some rows of its output and the destination of the first.
using Epilogue = std::function<Operation(int64_t first, Matrix out)>;

// One graph convolution over one fragment, knowing nothing of other workers. Every layer sums its
// sources' rows first and multiplies after, since a fragment has far fewer destinations than
// sources. The bias is left for the model to add, together with the activation.
class Layer {
 public:
  virtual ~Layer() = default;

  // Writes a row of `out` for each destination. A training pass keeps what Backward needs, which
  // may include `in`.
  virtual void Forward(const Fragment& fragment, SourceRows in, Pass pass, Matrix out,
                       const Epilogue& epilogue) = 0;

  // Adds to the weights' gradients and, unless it is null, writes a row of `in_gradient` for each
  // source. It first runs `chain`, which completes `out_gradient`.
  virtual void Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                        const Matrix* in_gradient) = 0;

  Parameters::Block bias() const { return bias_; }

 protected:
  // Calls `body(first, sums)` for runs of destinations, where `sums` is scratch for their summed
  // rows. Training keeps all the sums; evaluation, which may span the graph, reuses one tile.
  template <typename Body>
  static void ForEachTile(const Fragment& fragment, Pass pass, Array<float>& buffer, int64_t width,
                          Body body) {
    constexpr int64_t kTileFloats = int64_t{1} << 23;
    const int64_t rows = fragment.destinations;
    const int64_t tile_rows =
        pass == Pass::kTraining ? rows : std::min(rows, kTileFloats / width + 1);
    const Matrix tile = Shape(buffer, tile_rows, width);
    for (int64_t first = 0; first < rows; first += tile_rows) {
      body(first, tile.Rows(0, std::min(tile_rows, rows - first)));
    }
  }

  static double GlorotBound(int64_t rows, int64_t columns) {
    return std::sqrt(6.0 / static_cast<double>(rows + columns));
  }

  Parameters::Block bias_;
};

// `device` and `parameters` outlive the layer.
struct LayerSetup {
  Device& device;
  Parameters& parameters;
  std::string prefix;  // Of its weights' names, such as "convs.0.".
  int64_t in_width;
  int64_t out_width;
};

std::unique_ptr<Layer> MakeSageLayer(const LayerSetup& setup);
std::unique_ptr<Layer> MakeGcnLayer(const LayerSetup& setup);

enum class Heads { kConcatenated, kAveraged };
std::unique_ptr<Layer> MakeGatLayer(const LayerSetup& setup, int64_t heads, Heads combination);

}  // namespace cleave
