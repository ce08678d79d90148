#include "worker/tasks/vertex_embeddings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace cleave {

void VertexEmbeddings::Add(int32_t vertex, std::span<const float> embedding) {
  vertices_.push_back(vertex);
  values_.insert(values_.end(), embedding.begin(), embedding.end());
}

void VertexEmbeddings::Add(const Batch& batch, Matrix embeddings, Stream& stream) {
  const size_t earlier = values_.size();
  const size_t added = embeddings.rows * embeddings.columns;
  width_ = embeddings.columns;
  values_.resize(earlier + added);
  stream.CopyOut(values_.data() + earlier, embeddings.data, added * sizeof(float));
  for (const int64_t vertex : batch.vertex_ids.ToHost(0, embeddings.rows)) {
    vertices_.push_back(static_cast<int32_t>(vertex));
  }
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

int64_t VertexEmbeddings::CountNotFinite() const {
  return std::ranges::count_if(values_, [](float value) { return !std::isfinite(value); });
}

std::vector<float> VertexEmbeddings::Gather(std::span<const int32_t> wanted, int64_t width,
                                            Collectives& collectives) const {
  std::vector<int32_t> own_rows;
  std::vector<float> own_values;
  for (int32_t row = 0; row < std::ssize(wanted); ++row) {
    const std::span values = Of(wanted[row]);
    if (values.empty()) continue;
    own_rows.push_back(row);
    own_values.insert(own_values.end(), values.begin(), values.end());
  }
  return collectives.AllGatherRows(std::ssize(wanted), width, own_rows, own_values);
}

}  // namespace cleave
