#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/scratch_file.h"
#include "worker/collectives/collectives.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The embeddings that one worker has computed, on its host. Add them all, Sort, and then read.
class VertexEmbeddings {
 public:
  // If they are `paged`, their values lie in a scratch file.
  explicit VertexEmbeddings(int64_t width = 0, bool paged = false) : width_(width), paged_(paged) {}

  void Clear() { *this = VertexEmbeddings(width_, paged_); }

  // Each vertex comes once.
  void Add(int32_t vertex, std::span<const float> embedding);
  // A batch's targets, whose rows lie on the device of `stream`. They set the width.
  void Add(const Batch& batch, Matrix embeddings, Stream& stream);
  // Orders the rows by vertex.
  void Sort();

  int64_t width() const { return width_; }
  bool paged() const { return paged_; }
  std::span<const int32_t> vertices() const { return vertices_; }
  // The first row whose vertex is at least this one.
  int64_t LowerBound(int32_t vertex) const;
  // If they are paged, what these two return is valid only until the next call of either.
  std::span<const float> Rows(int64_t first, int64_t count) const;
  // Empty if this worker does not have it.
  std::span<const float> Of(int32_t vertex) const;
  int64_t CountNotFinite() const { return not_finite_; }
  // A row for each of `wanted`, whichever worker has it, or zeros if none has. All must call it.
  std::vector<float> Gather(std::span<const int32_t> wanted, int64_t width,
                            Collectives& collectives) const;

 private:
  // Takes note of the values from `earlier` on in `values_`, and pages out if they are many.
  void Added(size_t earlier);
  void WriteOut();

  int64_t width_;
  bool paged_;
  int64_t not_finite_ = 0;
  std::vector<int32_t> vertices_;
  std::vector<float> values_;  // Those that follow the file's.
  std::unique_ptr<ScratchFile> file_;
  int64_t file_bytes_ = 0;
  mutable std::vector<float> read_;  // The rows that were last read from it.
};

}  // namespace cleave
