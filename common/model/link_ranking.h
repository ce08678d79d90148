#pragma once

// How a link model's embeddings become scores and rankings. Workers and the client share this, so
// that the same embeddings give the same answers in both.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace cleave {

// Turns a source's embedding into a query, whose dot product with a destination's is their score.
// `relation` is DistMult's vector, or empty for the plain dot product.
inline void ApplyRelation(std::span<const float> relation, std::span<float> source) {
  for (size_t i = 0; i < relation.size(); ++i) source[i] *= relation[i];
}

// The dot product. Its sums are independent of each other, so the compiler can use vectors.
inline float LinkScore(std::span<const float> query, std::span<const float> destination) {
  constexpr size_t kLanes = 8;
  std::array<float, kLanes> sums = {};
  const size_t whole = query.size() / kLanes * kLanes;
  for (size_t i = 0; i < whole; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      sums[lane] += query[i + lane] * destination[i + lane];
    }
  }
  float score = std::accumulate(sums.begin(), sums.end(), 0.0F);
  for (size_t i = whole; i < query.size(); ++i) score += query[i] * destination[i];
  return score;
}

// A candidate destination. A job's results store these as they are.
struct ScoredVertex {
  static constexpr int32_t kNone = -1;

  float score = 0;
  int32_t vertex = kNone;
};

// The best candidates so far: by score, and among equals the lowest vertex.
class TopK {
 public:
  // `count` is at least 1.
  explicit TopK(size_t count) : count_(count) {}

  // If candidates come by ascending vertex, only one that scores above this can get in.
  float threshold() const {
    return heap_.size() < count_ ? -std::numeric_limits<float>::infinity() : heap_.front().score;
  }

  void Offer(ScoredVertex candidate) {
    if (heap_.size() == count_) {
      if (!Better()(candidate, heap_.front())) return;
      std::ranges::pop_heap(heap_, Better());
      heap_.pop_back();
    }
    heap_.push_back(candidate);
    std::ranges::push_heap(heap_, Better());
  }

  // Empties it. The best come first.
  std::vector<ScoredVertex> Take() {
    std::ranges::sort_heap(heap_, Better());
    return std::exchange(heap_, {});
  }

 private:
  struct Better {
    bool operator()(ScoredVertex one, ScoredVertex other) const {
      return one.score != other.score ? one.score > other.score : one.vertex < other.vertex;
    }
  };

  size_t count_;
  std::vector<ScoredVertex> heap_;  // The worst is on top.
};

}  // namespace cleave
