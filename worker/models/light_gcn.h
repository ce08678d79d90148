#pragma once

#include "worker/models/layer.h"

namespace cleave {

// LightGCN's propagation (He et al. 2020), which has no weights and no activation:
//
//   out = x + A x
//
// where A is GCN's normalized adjacency, or in a temporal job a mean. LightGCN sums A^k x over the
// layers k with equal factors. Stacking this layer gives that sum with binomial factors, and needs
// only the layer below.
class LightGcnLayer final : public Layer {
 public:
  explicit LightGcnLayer(Device& device) : device_(device) {}

  void Forward(const Fragment& fragment, const LayerInput& in, Pass /*pass*/,
               const DropoutMasks& /*masks*/, Matrix out) override {
    device_.RunFused(
        FusedOperations{Aggregate{Edges::Of(fragment), {fragment.weights.data()}, in.messages, out},
                        AddOwnRows{in.own, 0, nullptr, out}});
  }

  void Backward(const Fragment& fragment, Matrix out_gradient, const Matrix* in_gradient) override {
    if (in_gradient == nullptr) return;
    device_.Run(AggregateBackward{
        Edges::Of(fragment), {fragment.weights.data()}, out_gradient, *in_gradient});
    device_.Run(AddRows{out_gradient, nullptr, *in_gradient});
  }

 private:
  Device& device_;
};

}  // namespace cleave
