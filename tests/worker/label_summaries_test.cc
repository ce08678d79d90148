#include "worker/tasks/label_summaries.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace cleave {
namespace {

constexpr int32_t kSummarizedVertices = 12;
constexpr int64_t kRegressionSummaries = 8;

std::vector<LabelledEdge> RandomLabelledEdges() {
  std::mt19937 random(1);
  std::vector<LabelledEdge> edges(300);
  for (LabelledEdge& edge : edges) {
    edge = {static_cast<int32_t>(random() % kSummarizedVertices),
            static_cast<int32_t>(random() % kSummarizedVertices), static_cast<float>(random() % 5),
            static_cast<int64_t>(random() % 40)};
  }
  return edges;
}

std::vector<float> SummariesOf(const std::vector<LabelledEdge>& training, const LabelledEdge& edge,
                               bool temporal) {
  std::vector<float> row(kRegressionSummaries);
  SummarizeLabels(training, {&edge, 1}, {kSummarizedVertices, 0, temporal},
                  {row.data(), 1, kRegressionSummaries, kRegressionSummaries});
  return row;
}

TEST(LabelSummaries, InTimeTheyAreOfTheEarlierEdges) {
  const std::vector<LabelledEdge> edges = RandomLabelledEdges();
  for (const LabelledEdge& edge : edges) {
    double count = 0;
    double sum = 0;
    double earlier = 0;
    double earlier_sum = 0;
    for (const LabelledEdge& other : edges) {
      if (other.time >= edge.time) continue;
      ++earlier;
      earlier_sum += other.label;
      if (other.destination != edge.source) continue;
      ++count;
      sum += other.label;
    }
    const double prior = earlier > 0 ? earlier_sum / earlier : 0;
    const std::vector<float> row = SummariesOf(edges, edge, /*temporal=*/true);
    EXPECT_NEAR(row[2], std::log1p(count) / 4, 1e-6);
    EXPECT_NEAR(row[3], (sum + 4 * prior) / (count + 4) - prior, 1e-6);
  }
}

TEST(LabelSummaries, NoEdgeSeesALabelOfItsOwnPair) {
  const std::vector<LabelledEdge> edges = RandomLabelledEdges();
  for (const LabelledEdge& edge : std::span(edges).first(30)) {
    // An edge between two other vertices keeps the whole graph's mean as it was.
    std::vector<LabelledEdge> changed = edges;
    float added = 0;
    for (LabelledEdge& other : changed) {
      if (std::minmax(other.source, other.destination) !=
          std::minmax(edge.source, edge.destination))
        continue;
      other.label += 100;
      added += 100;
    }
    std::ranges::find_if(changed, [&](const LabelledEdge& other) {
      return other.source != edge.source && other.source != edge.destination &&
             other.destination != edge.source && other.destination != edge.destination;
    })->label -= added;
    const std::vector<float> row = SummariesOf(edges, edge, /*temporal=*/false);
    EXPECT_EQ(SummariesOf(changed, edge, /*temporal=*/false), row);
    EXPECT_GT(row[0], 0.5);
  }
}

}  // namespace
}  // namespace cleave
