#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "worker/models/model.h"
#include "worker/row_store.h"

namespace cleave {

// Some targets' values, on the device. The targets are the batch's first vertices.
struct Computed {
  const Batch& batch;
  Matrix logits;
  SourceRows embeddings;  // The last layer's input, or the logits if it is the only layer.
};

using TakeComputed = std::function<void(const Computed&)>;

// Takes some vertices, by stable id, and a row of values for each.
using TakeRows =
    std::function<void(std::span<const int64_t> vertices, std::span<const float> rows)>;

// The next part's vertices, by stable id, or nothing once all are taken.
using NextPart = std::function<std::optional<std::vector<int32_t>>()>;

struct InferenceSeconds {
  double computing = 0;      // All but the time in `take`, with exchanges and waits for batches.
  double loading_parts = 0;  // Of halos, on the thread that does so.
  double waiting_for_parts = 0;
};

// Runs a model with every neighbour, and computes only what its targets need. Every worker of a
// replica makes the same calls, with its device idle.
class Inference {
 public:
  // The references must outlive it. With `activation_budget`, the layers' outputs have that many bytes on
  // the device, and the rest overflow.
  Inference(Device& device, Model& model, RowLoader& loader, const RowStore& features,
            BatchSource& batches, std::optional<int64_t> activation_budget);

  // A layer at a time, with workers exchanging the rows at their rims. Takes kValidation, as often
  // as wanted, or kPrediction, once.
  void Layerwise(BatchKind targets, const TakeComputed& take);

  // A part with its halo at a time, exchanging nothing, while another thread loads the next.
  void ByHalos(const NextPart& next, const TakeComputed& take);
  // One such part, whose buffers stay for the next call. While `fits` refuses a part's halo, the
  // part is halved.
  void Around(std::span<const int32_t> vertices, const TakeComputed& take,
              const std::function<bool(const Batch&)>& fits = nullptr);

  // Hands over the logits, each row followed by its embedding if that is wanted, a MiB at a time.
  // They come by ascending stable id, which spares the store a sort.
  void ToHost(const Computed& computed, bool with_embeddings, const TakeRows& take);

  const InferenceSeconds& seconds() const { return seconds_; }

 private:
  // A layer's input for the whole part. With `messages`, only destinations read `own`.
  struct Stored {
    std::optional<RowStore> own;
    std::optional<RowStore> messages;
  };

  void Resident(const Batch& batch, SourceRows features, const TakeComputed& take);
  void Sweep(BatchKind kind, const TakeComputed& take);
  Stored RoomForInputOf(int layer) const;
  void Store(const Batch& batch, Matrix rows, RowStore& store);
  void Hand(const Batch& batch, Matrix logits, SourceRows hidden, const TakeComputed& take);

  Device& device_;
  Model& model_;
  RowLoader& loader_;
  const RowStore& features_;
  BatchSource& batches_;
  const std::optional<int64_t> activation_budget_;
  std::optional<Batch> kept_;  // The validation batch, or the latest of Around.
  Array<float> staged_;
  Array<int32_t> places_;
  std::vector<float> host_;
  InferenceSeconds seconds_;
};

}  // namespace cleave
