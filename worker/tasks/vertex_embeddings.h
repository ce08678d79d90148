#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace cleave {

// The embeddings that one worker has computed, on its host. Add them all, Sort, and then read.
class VertexEmbeddings {
 public:
  explicit VertexEmbeddings(int64_t width) : width_(width) {}

  // Each vertex comes once. Throws std::invalid_argument if a value is not finite.
  void Add(int32_t vertex, std::span<const float> embedding);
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

 private:
  int64_t width_;
  std::vector<int32_t> vertices_;
  std::vector<float> values_;
};

}  // namespace cleave
