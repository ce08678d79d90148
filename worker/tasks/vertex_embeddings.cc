#include "worker/tasks/vertex_embeddings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace cleave {

void VertexEmbeddings::Add(int32_t vertex, std::span<const float> embedding) {
  vertices_.push_back(vertex);
  values_.insert(values_.end(), embedding.begin(), embedding.end());
  Added(values_.size() - embedding.size());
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
  Added(earlier);
}

void VertexEmbeddings::Added(size_t earlier) {
  constexpr size_t kFloatsPerWrite = size_t{1} << 16;
  not_finite_ += std::ranges::count_if(std::span(values_).subspan(earlier),
                                       [](float value) { return !std::isfinite(value); });
  if (values_.size() >= kFloatsPerWrite) WriteOut();
}

void VertexEmbeddings::WriteOut() {
  if (!paged_ || values_.empty()) return;
  if (file_ == nullptr) {
    file_ = std::make_unique<ScratchFile>(std::filesystem::temp_directory_path());
  }
  const auto bytes = static_cast<int64_t>(values_.size() * sizeof(float));
  file_->Write(file_bytes_, values_.data(), bytes);
  file_bytes_ += bytes;
  values_.clear();
}

void VertexEmbeddings::Sort() {
  WriteOut();
  if (std::ranges::is_sorted(vertices_)) return;
  std::vector<int32_t> order(vertices_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t row) { return vertices_[row]; });
  VertexEmbeddings sorted(width_, paged_);
  sorted.vertices_.reserve(vertices_.size());
  sorted.values_.reserve(values_.size());
  for (const int32_t row : order) sorted.Add(vertices_[row], Rows(row, 1));
  sorted.WriteOut();
  *this = std::move(sorted);
}

std::span<const float> VertexEmbeddings::Rows(int64_t first, int64_t count) const {
  if (file_ == nullptr) return std::span(values_).subspan(first * width_, count * width_);
  const int64_t row_bytes = width_ * int64_t{sizeof(float)};
  read_.resize(count * width_);
  file_->Read(first * row_bytes, read_.data(), count * row_bytes);
  return read_;
}

int64_t VertexEmbeddings::LowerBound(int32_t vertex) const {
  return std::ranges::lower_bound(vertices_, vertex) - vertices_.begin();
}

std::span<const float> VertexEmbeddings::Of(int32_t vertex) const {
  const int64_t row = LowerBound(vertex);
  if (row == std::ssize(vertices_) || vertices_[row] != vertex) return {};
  return Rows(row, 1);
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
