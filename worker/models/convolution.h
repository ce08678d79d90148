#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/graph/batch.h"
#include "common/model/model_options.h"
#include "worker/devices/device.h"
#include "worker/models/parameters.h"

namespace cleave {

enum class Pass { kTraining, kEvaluation };

struct LayerInput {
  SourceRows own;       // Has at least the destinations' rows.
  SourceRows messages;  // Has every source's: the same rows, or those of Narrow.
  bool narrowed = false;
};

// `device` and `parameters` outlive the layer.
struct LayerSetup {
  Device& device;
  Parameters& parameters;
  LayerSpec spec;
  std::string prefix;  // Of its weights' names, such as "convs.0.".
  int64_t in_width;
  int64_t out_width;
};

// Adds to a chain what follows a product, for some rows of output and the destination of the first.
using Epilogue = std::function<void(int64_t first, Matrix out, Chain& chain)>;

// The middle of a layer: it aggregates messages over one fragment, and multiplies the result. That
// order is the cheaper in training, where a fragment has far fewer destinations than sources. The
// bias is left for the layer to add.
class Convolution {
 public:
  virtual ~Convolution() = default;

  // Writes a row of `out` for each destination. A training pass keeps what Backward needs, which
  // may include `in`.
  virtual void Forward(const Fragment& fragment, const LayerInput& in, Pass pass, Matrix out,
                       const Epilogue& epilogue) = 0;

  // Runs `chain`, which completes `out_gradient`, and adds to the weights' gradients. Returns the
  // links that are left to write a row of `message_gradient` for each source, unless that is null.
  virtual Chain Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                         const Matrix* message_gradient) = 0;
  // After that, has `chain` add the gradient of the destinations' own rows.
  virtual void AddOwnGradient(Matrix /*destinations*/, Chain& /*chain*/) {}

  // The matrix that messages may be multiplied by before they are aggregated instead of after. It
  // has no rows if there is none.
  virtual Matrix MessageWeights() { return {}; }

  Parameters::Block bias() const { return bias_; }

 protected:
  Parameters::Block bias_;
};

// A mean, a sum or a maximum.
std::unique_ptr<Convolution> MakePooling(const LayerSetup& setup);

enum class Heads { kConcatenated, kAveraged };
std::unique_ptr<Convolution> MakeAttention(const LayerSetup& setup, int64_t heads,
                                           Heads combination);

// R-GCN, and with attention RGAT. Only the input layer's rows differ in width by vertex type.
std::unique_ptr<Convolution> MakeRelational(const LayerSetup& setup, const ModelOptions& model,
                                            bool is_input, Heads combination);

// How many rows of scratch an evaluation, which may span the graph, takes at a time.
inline int64_t TileRows(const Device& device, int64_t width) {
  const Processor& processor = device.processor();
  const int64_t mebifloats = processor.is_gpu() ? 8 : std::min(processor.threads, 8);
  return (mebifloats << 20) / width + 1;
}

// Calls `body(first, scratch)` for runs of `rows`. Training keeps all the scratch, in one run.
template <typename Body>
void ForEachTile(const Device& device, int64_t rows, Pass pass, Array<float>& buffer, int64_t width,
                 Body body) {
  const int64_t tile_rows =
      pass == Pass::kTraining ? rows : std::min(rows, TileRows(device, width));
  const Matrix tile = Shape(buffer, tile_rows, width);
  for (int64_t first = 0; first < rows; first += tile_rows) {
    body(first, tile.Rows(0, std::min(tile_rows, rows - first)));
  }
}

// A matrix product cannot read rows through an index. Returns `count` of them from `first` on,
// which `chain` gathers into `buffer` unless they lie together.
inline Matrix Together(SourceRows in, int64_t first, int64_t count, Array<float>& buffer,
                       Chain& chain) {
  if (in.index == nullptr && first + count <= in.local_count) {
    return Matrix{const_cast<float*>(in.local), in.local_count, in.width, in.width}.Rows(first,
                                                                                         count);
  }
  const Matrix gathered = Shape(buffer, count, in.width);
  chain.emplace_back(GatherRows{in, nullptr, first, gathered});
  return gathered;
}

// PyG's two ranges of initial weights.
inline double GlorotBound(int64_t rows, int64_t columns) {
  return std::sqrt(6.0 / static_cast<double>(rows + columns));
}
inline double LinearBound(int64_t in_width) { return 1 / std::sqrt(static_cast<double>(in_width)); }

}  // namespace cleave
