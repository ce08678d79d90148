#pragma once

// One message-passing layer, as the model sees it. The model moves rows between workers, so a layer
// computes on one fragment. Only batch norm involves other workers.
//
// To add a type of layer, describe it with a LayerType in common/model/layer_types.cc, write a
// Layer that computes it, and name that in layers.cc.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/graph/batch.h"
#include "common/graph/keyed_random.h"
#include "common/model/model_options.h"
#include "worker/collectives/collectives.h"
#include "worker/devices/device.h"
#include "worker/edge_table.h"
#include "worker/models/parameters.h"

namespace cleave {

// As model.train() and model.eval(): only a training pass has dropout and can be run backward.
enum class Pass { kTraining, kEvaluation };

struct LayerInput {
  SourceRows own;       // Has at least the destinations' rows.
  SourceRows messages;  // Has every source's. In training they are the same rows as `own`.
  // Whether `messages` are instead the output of the layer's TransformMessages.
  bool transformed = false;
  EdgeInputs edges = {};
};

// The dropout of one layer in one step, as the operation Activate takes it.
struct DropoutMasks {
  Dropout dropout = Dropout::Of(0);
  KeyedRandom random = {};
  const int64_t* vertex_ids = nullptr;  // By destination, or as Batch::vertex_ids has them.
};

class Modules;

// What a layer is made from. The references outlive the layer, and the weights already have their
// initial values and their final addresses.
struct LayerSetup {
  int64_t in_width() const { return model.InWidth(index); }
  int64_t out_width() const { return model.OutWidth(index); }
  bool is_bare() const { return model.IsBare(index); }
  // Where this layer's "convs.INDEX.`name`" lies. Throws std::logic_error if it was not declared.
  ParameterBlock BlockOf(const std::string& name) const {
    return parameters.BlockOf(ConvPrefix(index) + name);
  }

  const ModelOptions& model;
  int index;  // From the input.
  Device& device;
  Parameters& parameters;
  Collectives& collectives;  // For batch norm.
  Modules* modules;          // Null unless the model names any.
};

// All matrices lie on the device. A call queues its work on the device's stream, and need not wait
// for it. A fragment may have no destinations, or no sources. One thread at a time may use a layer.
class Layer {
 public:
  virtual ~Layer() = default;

  // Writes a row of `out` for each destination. Unless the layer is bare, it ends with its
  // activation and dropout. After a training pass, `in` and `out` stay unchanged until Backward.
  virtual void Forward(const Fragment& fragment, const LayerInput& in, Pass pass,
                       const DropoutMasks& masks, Matrix out) = 0;

  // Follows a training pass on the same fragment. Takes the gradient of `out`, which it may
  // overwrite, and adds to the gradients of its parameters. Writes a row of `in_gradient` for each
  // source, unless that is null because the inputs are fixed features.
  virtual void Backward(const Fragment& fragment, Matrix out_gradient,
                        const Matrix* in_gradient) = 0;

  // Whether the gradient of an output has no effect where that output was 0, as after a ReLU.
  virtual bool ends_with_relu() const { return false; }

  // Whether an evaluation should apply the layer's weights before aggregating, and not after. Over
  // a whole graph that pays when the output is narrower than the input, since fewer floats then
  // cross the edges and the network.
  virtual bool transforms_first() const { return false; }
  // Called only if so. Writes the message of each of the first `out.rows` rows of `in`, which is as
  // wide as the layer's output.
  virtual void TransformMessages(SourceRows /*in*/, Matrix /*out*/) {}
};

using LayerFactory = std::function<std::unique_ptr<Layer>(const LayerSetup&)>;

// The factory for every type that a job can name. Throws std::invalid_argument for any other.
std::unique_ptr<Layer> MakeLayer(const LayerSetup& setup);

}  // namespace cleave
