#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/model/embedding_options.h"
#include "common/model/named_tensor.h"
#include "worker/collectives/collectives.h"
#include "worker/row_store.h"

namespace cleave {

// Which of a part's input rows are learned. They lie among the features, so a pass reads both
// alike.
class LearnedRows {
 public:
  // What a vertex starts with if the model lacks it.
  enum class Fresh { kDrawn, kZero };

  LearnedRows(EmbeddingOptions options, const VertexTable& vertices, int part);

  void Initialize(std::span<const NamedTensor> model, Fresh fresh, RowStore& inputs) const;
  // `values` has a row for each slot.
  void Write(std::span<const float> values, RowStore& inputs) const;

  const EmbeddingOptions& options() const { return options_; }
  // Both by slot. The vertices ascend.
  const std::vector<int32_t>& vertices() const { return vertices_; }
  const std::vector<int32_t>& rows() const { return rows_; }
  // The first whose vertex is at least this.
  int64_t SlotFrom(int32_t vertex) const;

 private:
  EmbeddingOptions options_;
  std::vector<int32_t> vertices_;
  std::vector<int32_t> rows_;
};

// Trains them. Each is held, and updated, by its owner alone.
class Embeddings {
 public:
  // Takes some whole records, in the form that checkpoint.proto gives.
  using TakeRecords = std::function<void(std::span<const float>)>;

  // The references must outlive it, and `inputs` must lie on the device as float32.
  Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs);

  // `gradient` is that of the batch's input rows, and `step` has Adam's settings.
  void Update(const Batch& batch, Matrix gradient, AdamUpdate step);

  void KeepAsBest() { best_ = Read(); }
  void UseBest() { learned_.Write(best_, inputs_); }

  int64_t record_floats() const { return 1 + 4 * width_; }
  void Save(const TakeRecords& take);
  // `read` hands over every worker's records. Throws unless they include all of this one's.
  void Restore(const std::function<void(const TakeRecords&)>& read);

  // Every worker's best, by type. All must call it, and only rank 0 gets them.
  std::vector<NamedTensor> Export(Collectives& collectives) const;

 private:
  std::vector<float> Read();

  Device& device_;
  const LearnedRows& learned_;
  RowStore& inputs_;
  const int64_t width_;
  const Matrix table_;
  Array<int32_t> rows_;   // By slot.
  Array<int32_t> slots_;  // By row.
  Array<float> means_, squares_, staged_;
  std::vector<float> best_;
};

}  // namespace cleave
