#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "worker/learned_rows.h"
#include "worker/optimizer.h"
#include "worker/row_store.h"

namespace cleave {

// Trains one worker's learned rows. The backward pass has returned each row's whole gradient to its
// owner, so they need no all-reduce, and no worker ever sees another's rows.
//
// It keeps two more RowStores, by slot: the optimiser's state, and the rows as they were at the
// best validation. If the inputs and the state lie on the device, a step updates them in place.
// Otherwise it loads the batch's rows of both, updates those with the same kernel, and writes them
// back, so paging changes no bit. For use by the device's thread.
class Embeddings {
 public:
  // Takes some whole records, by ascending vertex. A record starts with the vertex's int32 number.
  using TakeRecords = std::function<void(std::span<const float>)>;

  // The first three must outlive it, and `inputs` must be float32. `budget_bytes` is for the state
  // and the best rows, in that order.
  Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs,
             const OptimizerOptions& optimizer, int64_t budget_bytes = DeviceBudget::kUnlimited);

  // Picks the learned rows' share of `gradient`, which has a row for each of the batch's inputs.
  SparseGradient GradientOf(const Batch& batch, Matrix gradient);
  // One optimiser step for those rows.
  void Update(const SparseGradient& gradient, int64_t step);

  // Makes the present rows those of the best validation. They are copied only if an update follows.
  void KeepAsBest() { is_best_ = true; }
  // Puts those back.
  void UseBest();

  // In a checkpoint, a record has the embedding, a row for each of the optimiser's states, and the
  // best embedding.
  int64_t record_floats() const { return 1 + (2 + states_) * width_; }
  void Save(const TakeRecords& take);
  // `read` hands over every worker's records. Throws unless they include all of this one's.
  // `has_best` is whether a validation came before the checkpoint.
  void Restore(const std::function<void(const TakeRecords&)>& read, bool has_best);

  // For the model's file: records that have only the best embedding.
  void Export(const TakeRecords& take);

 private:
  // Queues the gathering of `rows` into `buffer`.
  Matrix Load(const RowStore& store, std::span<const int32_t> rows, Array<float>& buffer);
  // Waits for contiguous `rows`, and returns the first `width` values of each.
  std::vector<float> ToHost(Matrix rows, int64_t width);
  // The embeddings of these slots, now and at the best validation.
  std::vector<float> ReadPresent(std::span<const int32_t> slots);
  std::vector<float> ReadBest(std::span<const int32_t> slots);
  RowStore& MakeBest();
  void UpdatePaged(const SparseGradient& gradient, int64_t step);

  Device& device_;
  const LearnedRows& learned_;
  RowStore& inputs_;
  const OptimizerOptions optimizer_;
  const int64_t width_;
  const int32_t states_;
  const int32_t state_rows_;  // In a slot of `state_`. At least 1, even if there is no state.
  RowStore state_;
  const int64_t best_budget_;
  std::optional<RowStore> best_;  // Absent until an update follows a validation.
  bool is_best_ = false;          // Whether the inputs have the best rows, and `best_` older ones.
  const bool in_place_;
  // By row: its slot times `state_rows_`, as SparseStep takes it, or -1 if it is not learned.
  Array<int32_t> slots_{device_.stream()};
  // A copy of that for UpdatePaged, if the host cannot read the device's memory.
  std::vector<int32_t> host_slots_;

  Array<float> summed_{device_.stream()};
  Array<float> loaded_inputs_{device_.stream()};
  Array<float> loaded_state_{device_.stream()};
  Array<int32_t> list_{device_.stream()};
  Array<int32_t> loaded_rows_{device_.stream()};
  Array<int32_t> loaded_slots_{device_.stream()};
};

}  // namespace cleave
