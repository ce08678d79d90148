#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "worker/models/model.h"
#include "worker/row_store.h"
#include "worker/tasks/task.h"
#include "worker/timed_evaluation.h"

namespace cleave {

// What the model computed for some targets, which are the batch's first vertices. It lies on the
// device, and is valid only during the call that hands it over.
struct TargetOutputs {
  const Batch& batch;
  Matrix logits;
  SourceRows embeddings;  // The last layer's input, or the logits if it is the only layer.
};

using TakeOutputs = std::function<void(const TargetOutputs&)>;

// The next part's vertices, by stable id, or nothing once all are taken.
using NextPart = std::function<std::optional<std::vector<int32_t>>()>;

bool AllFinite(std::span<const float> values);

struct InferenceSeconds {
  double computing = 0;  // Includes exchanges and waits for batches, but not the time in `take`.
  double loading_parts = 0;  // Of halos, on the thread that does so.
  double waiting_for_parts = 0;
};

// Runs a model with every neighbour and no sampling, and computes only what its targets need. There
// are two strategies: layer-wise, or by halos. The halo of some vertices is their k-hop subgraph,
// for a model of k layers. A temporal model has a third, of TimedEvaluation's batches, which both
// Layerwise and ComputeWithHalo then take. Every worker of a replica makes the same calls, with its
// device idle.
class Inference {
 public:
  // The references must outlive it. With `activation_budget`, layer-wise inference goes through
  // each layer in chunks, and keeps only that many bytes of the layers' outputs on the device.
  // Without it, all targets are one batch.
  Inference(Device& device, Model& model, RowLoader& loader, const RowStore& features,
            BatchSource& batches, std::optional<int64_t> activation_budget);

  // Lets layer-wise inference under a budget go by slices of columns, where the model allows it.
  // Then every worker of the job makes the same calls. `collectives` must outlive it.
  void AllowSlices(Collectives& collectives) { slicing_group_ = &collectives; }

  // For a temporal model, before any other call. The references must outlive it.
  void FollowTimeline(const Timeline& timeline, Collectives& collectives) {
    timed_.emplace(timeline, batches_, collectives, device_.stream(), model_.options().layers);
  }
  // Computes each vertex as it was at its cut-off, on one of the workers. A batch's
  // `target_numbers` are from `numbers`, which has one for each, or else are indices of `wanted`.
  void AtTimes(std::span<const TimedVertex> wanted, const TakeOutputs& take,
               std::span<const int32_t> numbers = {}, bool hides_held_out = false);
  // The same, as a table on every worker's host.
  std::vector<float> GatherAtTimes(std::span<const TimedVertex> wanted);
  // The timeline's targets for which `is_wanted` holds, given a target's number.
  void OfTimeline(const std::function<bool(int32_t)>& is_wanted, const TakeOutputs& take);

  // Computes each layer for all vertices before the next, with workers exchanging the rows of their
  // boundary vertices. `targets` is kValidation, as often as wanted, or kPrediction, once.
  void Layerwise(BatchKind targets, const TakeOutputs& take);

  // Training's last validation and its prediction often have the same weights. After this, the next
  // validation computes all that the prediction does, and hands it all over. It has no effect under
  // a budget or in time.
  void ValidateOnAllTargets() { validates_all_ = !activation_budget_ && !timed_; }
  // Says that the weights are those of the latest validation, and that no pass has come since. If
  // that computed all targets, the prediction hands its outputs over again, and this returns true.
  bool ReuseValidation() {
    reuses_outputs_ = validates_all_;
    return reuses_outputs_;
  }

  // Computes all layers for one part and its halo at a time, exchanging nothing. Meanwhile another
  // thread calls `next` and loads that part.
  void ByHalos(const NextPart& next, const TakeOutputs& take);
  // The same for one part, whose buffers stay for the next call. While `fits` refuses a part's
  // halo, the part is halved. Throws std::invalid_argument if a vertex is unknown or repeated.
  void ComputeWithHalo(std::span<const int32_t> vertices, const TakeOutputs& take,
                       const std::function<bool(const Batch&)>& fits = nullptr);

  // Hands over the logits, each row followed by its embedding if that is wanted, a MiB at a time.
  // They come by ascending stable id, which spares the store a sort.
  // With `by_number`, or where the timeline says so, they are named by their `target_numbers`.
  void ToHost(const TargetOutputs& outputs, bool with_embeddings, const TakeRows& take,
              bool by_number = false);

  const InferenceSeconds& seconds() const { return seconds_; }

 private:
  // A layer's input for the whole part. `messages` is there if that layer transforms first, and
  // then only destinations read `own`.
  struct StoredInput {
    std::optional<RowStore> own;
    std::optional<RowStore> messages;
  };

  void ComputeBatch(const Batch& batch, SourceRows features, const TakeOutputs& take);
  void LayerwiseInOneBatch(BatchKind kind, const TakeOutputs& take);
  // False, with nothing done, if slices cannot be used.
  bool LayerwiseInSlices(BatchKind kind, const TakeOutputs& take);
  void LayerwiseInChunks(BatchKind kind, const TakeOutputs& take);
  StoredInput MakeInputOf(int layer) const;
  void Store(const Batch& batch, Matrix rows, RowStore& store);
  void HandOver(const Batch& batch, Matrix logits, SourceRows hidden, const TakeOutputs& take);

  Device& device_;
  Model& model_;
  RowLoader& loader_;
  const RowStore& features_;
  BatchSource& batches_;
  const std::optional<int64_t> activation_budget_;
  Collectives* slicing_group_ = nullptr;
  std::optional<Batch> kept_;  // The latest of Layerwise or of ComputeWithHalo.
  BatchKind kept_kind_ = BatchKind::kHalo;
  Matrix kept_logits_;
  bool validates_all_ = false;
  bool reuses_outputs_ = false;
  std::optional<TimedEvaluation> timed_;
  // Gathers rows for ToHost. On a CPU it has one thread, which leaves the others to the store.
  const std::unique_ptr<Device> host_gatherer_;
  Array<float> staged_;
  Array<int32_t> order_;  // The targets' rows, by ascending stable id.
  std::vector<float> host_;
  InferenceSeconds seconds_;
};

}  // namespace cleave
