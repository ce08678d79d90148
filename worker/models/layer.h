#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/models/convolution.h"

namespace cleave {

// The dropout of one layer in one step.
struct Masks {
  Dropout dropout = Dropout::Of(0);
  KeyedRandom random = {};
  const int64_t* vertex_ids = nullptr;  // By destination.
};

// The stages that a LayerSpec chooses, over one fragment, knowing nothing of other workers:
//
//   projection, convolution, second map, residual, layer norm, ReLU and dropout
//
// The last layer ends before the residual. All that follows the convolution joins its chain.
class Layer {
 public:
  // `device` and `parameters` outlive the layer.
  Layer(const ModelOptions& options, int index, Device& device, Parameters& parameters);

  // Writes a row of `out` for each destination. A training pass keeps what Backward needs, which
  // may include `in` and `out`.
  void Forward(const Fragment& fragment, LayerInput in, Pass pass, const Masks& masks, Matrix out);

  // Overwrites `gradient`, that of the output, and adds to the weights' gradients. Unless it is
  // null, writes a row of `in_gradient` for each source.
  void Backward(const Fragment& fragment, Matrix gradient, const Matrix* in_gradient);

  // Whether an evaluation should multiply first, so that narrower rows cross the edges.
  bool narrows() const;
  // Writes the messages of the first rows of `in`, which are as wide as the layer's output.
  void Narrow(SourceRows in, Matrix out);

 private:
  struct Linear {
    Parameters::Block weights;
    Parameters::Block bias;
  };

  Linear AddLinear(const std::string& prefix, int64_t in_width, int64_t out_width);
  void AddSkip(const std::string& name);
  SourceRows Project(SourceRows in, int64_t count);
  void Complete(SourceRows own, const Masks& masks, int64_t first, Matrix rows, Chain& chain);
  // Returns the gradient of the convolution's output.
  Matrix UndoCompletion(Matrix gradient, Chain& chain);
  Activate Rectify(Parameters::Block bias, Matrix rows);
  Parameters::Block OutBias() const { return second_ ? second_->bias : convolution_->bias(); }

  const LayerSetup setup_;
  Device& device_;
  Parameters& parameters_;
  const bool last_;
  const std::unique_ptr<Convolution> convolution_;
  std::optional<Linear> projection_;
  std::optional<Linear> second_;
  std::vector<Parameters::Block> skips_;  // Linear maps from a destination's own row to its output.
  bool adds_input_ = false;
  std::optional<Linear> norm_;  // The gain and the shift.

  struct Buffers {
    explicit Buffers(const std::shared_ptr<Stream>& stream)
        : in(stream),
          projected(stream),
          projected_gradient(stream),
          own(stream),
          middle(stream),
          middle_gradient(stream),
          statistics(stream),
          standardized(stream) {}

    Array<float> in, projected, projected_gradient, own, middle, middle_gradient, statistics,
        standardized;
  };

  // Of the latest forward pass.
  Buffers buffers_;
  Matrix in_, projected_, own_, middle_, out_;
  NormState normalized_ = {};
  Dropout dropout_ = {};
};

}  // namespace cleave
