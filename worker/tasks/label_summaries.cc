#include "worker/tasks/label_summaries.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/graph/keyed_random.h"

namespace cleave {
namespace {

constexpr int64_t kLabelFolds = 32;

int64_t FoldOf(const LabelledEdge& edge) {
  const auto [low, high] = std::minmax(edge.source, edge.destination);
  return KeyedRandom(0, Purpose::kLabelFolds).With(low).Below(kLabelFolds, high);
}

// For each vertex and direction, a count of edges and the sums of their labels.
class LabelSums {
 public:
  explicit LabelSums(const LabelSummaryOptions& options)
      : classes_(options.classes),
        width_(1 + std::max<int64_t>(classes_, 1)),
        sums_(int64_t{options.vertices} * 2 * width_),
        // A class that no edge has still needs a logarithm.
        totals_(width_, classes_ > 0 ? 1 : 0) {}

  // Counts it towards the whole graph's mean.
  void AddToTotals(const LabelledEdge& edge) { AddTo(totals_.data(), edge, 1); }
  void Add(const LabelledEdge& edge, double sign) {
    AddTo(&sums_[Start(edge.source, kOut)], edge, sign);
    AddTo(&sums_[Start(edge.destination, kIn)], edge, sign);
  }

  void Describe(const LabelledEdge& edge, float* out) const {
    // The whole graph's mean counts as this many of a vertex's edges.
    constexpr double kPriorEdges = 4;
    constexpr double kCountScale = 0.25;  // So that usual counts give about 1.
    for (const int32_t vertex : {edge.source, edge.destination}) {
      for (const Direction direction : {kOut, kIn}) {
        const double* own = &sums_[Start(vertex, direction)];
        *out++ = static_cast<float>(kCountScale * std::log1p(own[0]));
        for (int64_t i = 1; i < width_; ++i) {
          const double prior = totals_[i] / std::max(totals_[0], 1.0);
          const double mean = (own[i] + kPriorEdges * prior) / (own[0] + kPriorEdges);
          *out++ = static_cast<float>(classes_ > 0 ? std::log(mean / prior) : mean - prior);
        }
      }
    }
  }

 private:
  enum Direction : uint8_t { kOut, kIn };

  int64_t Start(int64_t vertex, Direction direction) const {
    return (2 * vertex + direction) * width_;
  }
  void AddTo(double* sums, const LabelledEdge& edge, double sign) const {
    sums[0] += sign;
    if (classes_ > 0) {
      sums[1 + static_cast<int64_t>(edge.label)] += sign;
    } else {
      sums[1] += sign * edge.label;
    }
  }

  const int64_t classes_;
  const int64_t width_;
  std::vector<double> sums_;
  std::vector<double> totals_;
};

}  // namespace

void SummarizeLabels(std::vector<LabelledEdge> training, std::span<const LabelledEdge> wanted,
                     const LabelSummaryOptions& options, Matrix out) {
  LabelSums sums(options);
  // Edges are taken in groups: by time, or else by fold, which then stands in for the time.
  std::vector<std::pair<int64_t, int64_t>> order;
  for (int64_t row = 0; const LabelledEdge& edge : wanted) {
    order.emplace_back(options.temporal ? edge.time : FoldOf(edge), row++);
  }
  std::ranges::sort(order);
  if (!options.temporal) {
    for (LabelledEdge& edge : training) {
      edge.time = FoldOf(edge);
      sums.AddToTotals(edge);
      sums.Add(edge, 1);
    }
  }
  std::ranges::stable_sort(training, {}, &LabelledEdge::time);

  // Every group is visited, wanted or not, so that the sums round alike on every worker.
  auto next = order.begin();
  const auto describe_up_to = [&](int64_t group) {
    for (; next != order.end() && next->first <= group; ++next) {
      sums.Describe(wanted[next->second], out[next->second]);
    }
  };
  for (auto first = training.begin(), end = first; first != training.end(); first = end) {
    end = std::ranges::upper_bound(first, training.end(), first->time, {}, &LabelledEdge::time);
    if (!options.temporal) {
      describe_up_to(first->time - 1);
      for (auto edge = first; edge != end; ++edge) sums.Add(*edge, -1);
    }
    describe_up_to(first->time);
    for (auto edge = first; edge != end; ++edge) {
      sums.Add(*edge, 1);
      if (options.temporal) sums.AddToTotals(*edge);
    }
  }
  describe_up_to(kEndOfTime);
}

}  // namespace cleave
