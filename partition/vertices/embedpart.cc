#include "partition/vertices/embedpart.h"

#include <array>
#include <cmath>
#include <numeric>

#include "common/graph/cpu_clones.h"
#include "common/graph/parallel.h"
#include "partition/refine.h"

namespace cleave {
namespace {

constexpr int64_t kSamplesPerCluster = 512;
constexpr int kIterations = 6;
constexpr int kLanes = 32;
// Refinement visits about this many adjacency entries in all, so small graphs get more rounds.
constexpr int64_t kRefinedEntries = 1 << 25;

// Neither clone uses fused multiply-add, so both give the same bits.
CLEAVE_CPU_CLONES("avx2")
std::array<float, kLanes> Dots(std::span<const float> row, const float* mean,
                               const float* columns) {
  std::array<float, kLanes> dots = {};
  for (size_t i = 0; i < row.size(); ++i, columns += kLanes) {
    const float value = row[i] - mean[i];
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) dots[lane] += value * columns[lane];
  }
  return dots;
}

// The k-means centres, as unit vectors from the samples' mean. The mean is subtracted because
// logits share an offset that says nothing.
class Centers {
 public:
  Centers(const Embeddings& embeddings, std::span<const int32_t> samples, int count)
      : embeddings_(embeddings),
        count_(count),
        mean_(embeddings.width),
        columns_(embeddings.width * kLanes * ((count + kLanes - 1) / kLanes)) {
    for (const int32_t vertex : samples) {
      for (int64_t i = 0; i < embeddings.width; ++i)
        mean_[i] += embeddings[vertex][i] / samples.size();
    }
  }

  int32_t Nearest(int32_t vertex) const {
    const std::span<const float> row = embeddings_[vertex];
    float most = -INFINITY;
    int32_t nearest = 0;
    for (int first = 0; first < count_; first += kLanes) {
      const std::array<float, kLanes> dots = Dots(row, mean_.data(), &columns_[first * row.size()]);
      for (int lane = 0; lane < std::min(kLanes, count_ - first); ++lane) {
        // As arithmetic, since a branch here is mispredicted several times a vertex.
        nearest += (first + lane - nearest) * static_cast<int>(dots[lane] > most);
        most = std::max(most, dots[lane]);
      }
    }
    return nearest;
  }

  // Turns each centre towards its samples. One without any stays.
  void Fit(std::span<const int32_t> samples, std::span<const int32_t> centers) {
    const int64_t width = embeddings_.width;
    std::vector<float> sums(count_ * width);
    std::vector<float> direction(width);
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      std::ranges::transform(embeddings_[samples[sample]], mean_, direction.begin(), std::minus());
      if (!Normalize(direction)) continue;
      for (int64_t i = 0; i < width; ++i) sums[centers[sample] * width + i] += direction[i];
    }
    for (int center = 0; center < count_; ++center) {
      const std::span sum = std::span(sums).subspan(center * width, width);
      if (!Normalize(sum)) continue;
      float* column = &columns_[(center - center % kLanes) * width + center % kLanes];
      for (int64_t i = 0; i < width; ++i) column[i * kLanes] = sum[i];
    }
  }

 private:
  static bool Normalize(std::span<float> row) {
    const float length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.F));
    if (!std::isnormal(length)) return false;
    for (float& value : row) value /= length;
    return true;
  }

  const Embeddings& embeddings_;
  const int count_;
  std::vector<float> mean_;
  std::vector<float> columns_;  // For each kLanes centres, their values side by side.
};

std::vector<int32_t> HighestDegrees(const Adjacency& graph, std::span<const int32_t> seeds,
                                    int64_t count) {
  std::vector<int32_t> chosen(seeds.begin(), seeds.end());
  const auto end = chosen.begin() + std::min(count, std::ssize(chosen));
  std::ranges::nth_element(
      chosen, end, {}, [&](int32_t vertex) { return std::pair(-graph.Degree(vertex), vertex); });
  chosen.erase(end, chosen.end());
  std::ranges::sort(chosen, {}, [](int32_t vertex) { return LayoutRandom().With(vertex).key(); });
  return chosen;
}

}  // namespace

std::vector<int32_t> ClusterEmbeddings(const Adjacency& graph, const Embeddings& embeddings,
                                       std::span<const int32_t> seeds, int clusters,
                                       const Effort& effort) {
  const std::vector<int32_t> samples = HighestDegrees(graph, seeds, kSamplesPerCluster * clusters);
  clusters = std::clamp<int64_t>(std::ssize(samples), 1, clusters);
  Centers centers(embeddings, samples, clusters);
  std::vector<int32_t> nearest(samples.size());
  std::iota(nearest.begin(), nearest.end(), 0);
  centers.Fit(std::span(samples).first(std::min<size_t>(clusters, samples.size())), nearest);
  const auto assign = [&](const auto& vertex_at) {
    constexpr int64_t kVerticesPerTask = 1024;
    ParallelFor(effort.threads, std::ssize(nearest), kVerticesPerTask,
                [&](int64_t begin, int64_t end) {
                  effort.CheckStop();
                  for (int64_t i = begin; i < end; ++i) nearest[i] = centers.Nearest(vertex_at(i));
                });
  };
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    assign([&](int64_t i) { return samples[i]; });
    centers.Fit(samples, nearest);
  }
  nearest.resize(graph.size());
  assign(std::identity());
  return nearest;
}

Owners EmbedPartition(const PartitionProblem& problem, const Embeddings& embeddings,
                      std::span<const int32_t> seeds) {
  const auto& [graph, weights, parts, effort] = problem;
  Owners owners = ClusterEmbeddings(graph, embeddings, seeds, parts, effort);
  Rebalance(graph, weights, parts, effort, owners);
  constexpr int kMostRounds = 16;
  const int rounds = std::clamp<int64_t>(kRefinedEntries / (graph.entries() + 1), 1, kMostRounds);
  Refine(graph, weights, parts, rounds, effort, owners);
  return owners;
}

}  // namespace cleave
