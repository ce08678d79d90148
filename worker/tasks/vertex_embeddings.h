#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/collectives/collectives.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The embeddings that one worker has computed, on its host. Add them all, Sort, and then read.
class VertexEmbeddings {
 public:
  explicit VertexEmbeddings(int64_t width = 0) : width_(width) {}

  // Each vertex comes once.
  void Add(int32_t vertex, std::span<const float> embedding);
  // A batch's targets, whose rows lie on the device of `stream`. They set the width.
  void Add(const Batch& batch, Matrix embeddings, Stream& stream);
  // Orders the rows by vertex.
  void Sort();

  int64_t width() const { return width_; }
  std::span<const int32_t> vertices() const { return vertices_; }
  // The first row whose vertex is at least this one.
  int64_t LowerBound(int32_t vertex) const;
  std::span<const float> Rows(int64_t first, int64_t count) const {
    return std::span(values_).subspan(first * width_, count * width_);
  }
  // Empty if this worker does not have it.
  std::span<const float> Of(int32_t vertex) const;
  int64_t CountNotFinite() const;
  // A row for each of `wanted`, whichever worker has it, or zeros if none has. All must call it.
  std::vector<float> Gather(std::span<const int32_t> wanted, int64_t width,
                            Collectives& collectives) const;

 private:
  int64_t width_;
  std::vector<int32_t> vertices_;
  std::vector<float> values_;
};

}  // namespace cleave
