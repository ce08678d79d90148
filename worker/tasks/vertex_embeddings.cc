#include "worker/tasks/vertex_embeddings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace cleave {

void VertexEmbeddings::Add(int32_t vertex, std::span<const float> embedding) {
  if (!std::ranges::all_of(embedding, [](float value) { return std::isfinite(value); })) {
    throw std::invalid_argument("the model's embeddings are not finite on these features");
  }
  vertices_.push_back(vertex);
  values_.insert(values_.end(), embedding.begin(), embedding.end());
}

void VertexEmbeddings::Sort() {
  if (std::ranges::is_sorted(vertices_)) return;
  std::vector<int32_t> order(vertices_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t row) { return vertices_[row]; });
  std::vector<float> sorted;
  sorted.reserve(values_.size());
  for (const int32_t row : order) {
    const std::span values = Rows(row, 1);
    sorted.insert(sorted.end(), values.begin(), values.end());
  }
  values_ = std::move(sorted);
  std::ranges::sort(vertices_);
}

int64_t VertexEmbeddings::LowerBound(int32_t vertex) const {
  return std::ranges::lower_bound(vertices_, vertex) - vertices_.begin();
}

std::span<const float> VertexEmbeddings::Of(int32_t vertex) const {
  const int64_t row = LowerBound(vertex);
  if (row == std::ssize(vertices_) || vertices_[row] != vertex) return {};
  return Rows(row, 1);
}

}  // namespace cleave
