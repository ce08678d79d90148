#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "worker/collectives/collectives.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The embeddings that one worker has computed in an evaluation of links or edges, on the host.
class HeldEmbeddings {
 public:
  void Add(const Batch& batch, Matrix embeddings, Stream& stream) {
    const size_t earlier = values_.size();
    const size_t added = embeddings.rows * embeddings.columns;
    width_ = embeddings.columns;
    values_.resize(earlier + added);
    stream.CopyOut(values_.data() + earlier, embeddings.data, added * sizeof(float));
    for (const int64_t vertex : batch.vertex_ids.ToHost(0, embeddings.rows)) {
      places_.emplace_back(vertex, places_.size());
    }
  }
  // Comes between the last Add and the calls below.
  void Sort() { std::ranges::sort(places_); }
  void Clear() {
    values_.clear();
    places_.clear();
  }

  std::span<const float> values() const { return values_; }
  // Ascending.
  auto vertices() const { return std::views::keys(places_); }
  // Null unless this worker has it.
  const float* Of(int32_t vertex) const {
    const auto place = std::ranges::lower_bound(places_, std::pair(vertex, 0));
    const bool found = place != places_.end() && place->first == vertex;
    return found ? &values_[place->second * width_] : nullptr;
  }

  // A row for each of `wanted`, whichever worker has it, or zeros if none has. All must call it.
  std::vector<float> Gather(std::span<const int32_t> wanted, int64_t width,
                            Collectives& collectives) const {
    std::vector<int32_t> own_rows;
    std::vector<float> own_values;
    for (int32_t row = 0; row < std::ssize(wanted); ++row) {
      const float* values = Of(wanted[row]);
      if (values == nullptr) continue;
      own_rows.push_back(row);
      own_values.insert(own_values.end(), values, values + width);
    }
    return collectives.AllGatherRows(std::ssize(wanted), width, own_rows, own_values);
  }

 private:
  int64_t width_ = 0;
  std::vector<float> values_;
  std::vector<std::pair<int32_t, int32_t>> places_;  // A vertex, and its row among those.
};

}  // namespace cleave
