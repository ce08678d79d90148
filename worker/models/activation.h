#pragma once

#include "worker/models/layer.h"
#include "worker/models/operation_recorder.h"

namespace cleave {

// The model's activation and then dropout, in place. It only records operations.
class Activation {
 public:
  // `recorder` must outlive it.
  Activation(const LayerSetup& setup, OperationRecorder& recorder)
      : recorder_(recorder),
        is_gelu_(setup.model.recipe.activation == LayerRecipe::Activation::kGelu),
        no_bias_(setup.device.stream(), std::vector<float>(setup.model.hidden)),
        slopes_buffer_(setup.device.stream()) {}

  bool is_relu() const { return !is_gelu_; }

  // `rows` are those from `first` on, and in training all of them. `bias` is added first, unless it
  // is null.
  void Forward(const float* bias, const DropoutMasks& masks, Pass pass, int64_t first,
               Matrix rows) {
    out_ = rows;
    dropout_ = masks.dropout;
    const Activate relu{bias != nullptr ? bias : no_bias_.data(), masks.dropout, masks.random,
                        masks.vertex_ids + first, rows};
    if (!is_gelu_) {
      recorder_.Add(relu);
      return;
    }
    slopes_ = pass == Pass::kTraining ? Shape(slopes_buffer_, rows.rows, rows.columns) : Matrix();
    recorder_.Add(Gelu{relu, slopes_});
  }

  void Backward(Matrix gradient) {
    if (is_gelu_) {
      recorder_.Add(MultiplyElements{gradient, slopes_, gradient});
    } else {
      recorder_.Add(ActivateBackward{dropout_, out_, gradient});
    }
  }

 private:
  OperationRecorder& recorder_;
  const bool is_gelu_;
  const Array<float> no_bias_;
  Array<float> slopes_buffer_;
  Matrix out_, slopes_;  // Of the latest forward pass.
  Dropout dropout_ = {};
};

}  // namespace cleave
