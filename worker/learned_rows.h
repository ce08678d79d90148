#pragma once

// Learned input embeddings, like a torch.nn.Embedding with a row for each vertex. A row lies only
// on the worker that owns its vertex, in the same RowStore as the features, so a forward pass reads
// both alike and both are paged alike. A worker numbers its learned rows by ascending vertex, and
// calls that number a slot.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/graph/vertex_table.h"
#include "common/model/embedding_options.h"
#include "common/model/named_tensor.h"
#include "worker/row_store.h"

namespace cleave {

// Which of a part's input rows are learned. Immutable.
class LearnedRows {
 public:
  // What a vertex starts with if the model has no embedding for it.
  enum class Missing { kRandom, kZero };

  LearnedRows(EmbeddingOptions options, const VertexTable& vertices, int part);

  // Writes the first value of each row that a model's tables lack. Only their shapes are read, and
  // there may be none.
  void Initialize(std::span<const NamedTensor> model, Missing missing, RowStore& inputs) const;
  // `values` has the embeddings of the vertices from `first` on. It writes those of this part.
  void WriteOwn(int32_t first, std::span<const float> values, RowStore& inputs) const;
  // `values` has an embedding for each of `slots`.
  void Write(std::span<const int32_t> slots, std::span<const float> values, RowStore& inputs) const;

  const EmbeddingOptions& options() const { return options_; }
  int64_t size() const { return std::ssize(rows_); }
  // Each slot's vertex, and its row in the part.
  const std::vector<int32_t>& vertices() const { return vertices_; }
  const std::vector<int32_t>& rows() const { return rows_; }
  std::vector<int32_t> RowsOf(std::span<const int32_t> slots) const;
  // The first slot whose vertex is at least this, or else the number of slots.
  int64_t SlotFrom(int32_t vertex) const;

 private:
  EmbeddingOptions options_;
  std::vector<int32_t> vertices_;
  std::vector<int32_t> rows_;
};

// Calls `take` with the slots from `begin` up to `end`, in chunks whose rows of `width` floats come
// to about a MiB. That is all that ever passes through the host at once.
void ForEachChunkOfSlots(int64_t begin, int64_t end, int64_t width,
                         const std::function<void(std::span<const int32_t>)>& take);

}  // namespace cleave
