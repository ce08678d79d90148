#pragma once

// Learned input embeddings, like a torch.nn.Embedding with a row for each vertex. A row lies only
// on the worker that owns its vertex, in the same RowStore as the features, so a forward pass reads
// both alike. A worker numbers its learned rows by ascending vertex, and calls that number a slot.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/vertex_table.h"
#include "common/model/embedding_options.h"
#include "common/model/named_tensor.h"
#include "worker/collectives/collectives.h"
#include "worker/optimizer.h"
#include "worker/row_store.h"

namespace cleave {

// Which of a part's input rows are learned. Immutable.
class LearnedRows {
 public:
  // What a vertex starts with if the model has no embedding for it.
  enum class Missing { kRandom, kZero };

  LearnedRows(EmbeddingOptions options, const VertexTable& vertices, int part);

  // Writes each one's first value into `inputs`, from a model's tensors. There may be none.
  void Initialize(std::span<const NamedTensor> model, Missing missing, RowStore& inputs) const;
  // `values` has a row for each slot.
  void Write(std::span<const float> values, RowStore& inputs) const;

  const EmbeddingOptions& options() const { return options_; }
  // Each slot's vertex, and its row in the part.
  const std::vector<int32_t>& vertices() const { return vertices_; }
  const std::vector<int32_t>& rows() const { return rows_; }
  // The first slot whose vertex is at least this, or else the number of slots.
  int64_t SlotFrom(int32_t vertex) const;

 private:
  EmbeddingOptions options_;
  std::vector<int32_t> vertices_;
  std::vector<int32_t> rows_;
};

// Trains one worker's learned rows in place, with an optimiser of their own. The backward pass has
// returned each row's whole gradient to its owner, so they need no all-reduce. For use by the
// device's thread.
class Embeddings {
 public:
  // Takes some whole records. A record is how a checkpoint holds one vertex: its number as an
  // int32, its embedding, a row for each of the optimiser's states, and its best embedding.
  using TakeRecords = std::function<void(std::span<const float>)>;

  // The first three must outlive it, and `inputs` must lie on the device as float32.
  Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs,
             const OptimizerOptions& optimizer);

  // Picks the learned rows' share of `gradient`, which has a row for each of the batch's inputs.
  SparseGradient GradientOf(const Batch& batch, Matrix gradient);
  // One optimiser step for those rows.
  void Update(const SparseGradient& gradient, int64_t step) {
    optimizer_->SparseStep(step, gradient, table_);
  }

  // Copies the rows to the host as those of the best validation, and back.
  void KeepAsBest() { best_ = Read(); }
  void UseBest() { learned_.Write(best_, inputs_); }

  int64_t record_floats() const { return 1 + (2 + states_) * width_; }
  void Save(const TakeRecords& take);
  // `read` hands over every worker's records. Throws unless they include all of this one's.
  void Restore(const std::function<void(const TakeRecords&)>& read);

  // The best rows of all workers, as a tensor for each vertex type. All must call it, after
  // KeepAsBest or Restore, and only rank 0 gets them.
  std::vector<NamedTensor> Export(Collectives& collectives) const;

 private:
  std::vector<float> Read();
  // The best rows of the vertices from `begin` up to `end`, whoever owns them.
  std::vector<float> GatherBest(int32_t begin, int32_t end, Collectives& collectives) const;

  Device& device_;
  const LearnedRows& learned_;
  RowStore& inputs_;
  const int64_t width_;
  const Matrix table_;
  Array<int32_t> rows_;   // By slot.
  Array<int32_t> slots_;  // By row, and -1 where it is not learned.
  Array<float> staged_;
  Array<float> summed_{device_.stream()};
  const std::unique_ptr<Optimizer> optimizer_;
  const int states_;
  std::vector<float> best_;  // By slot. Empty before the first validation.
};

}  // namespace cleave
