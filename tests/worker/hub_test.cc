// Kernels on lists that a GPU splits or gives to a whole warp, against plain loops.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/worker/kernel_fixture.h"

namespace cleave {
namespace {

constexpr int64_t kHubSources = 30;

// Lengths at and around those of a warp and of a segment, in a random order. Half of all edges
// leave source 3, which makes it a hub too.
Lists HubLists(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<int64_t> lengths = {0,  1,   2,   5,   31,  32,  33,  64,
                                  65, 127, 128, 129, 255, 256, 257, 900};
  std::ranges::shuffle(lengths, random);
  Lists lists;
  for (const int64_t length : lengths) {
    for (int64_t& source : lists.emplace_back(length)) {
      source = random() % 2 == 0 ? 3 : static_cast<int64_t>(random() % kHubSources);
    }
  }
  return lists;
}

void ForEachHubEdge(const Lists& lists,
                    const std::function<void(int64_t edge, int64_t from, int64_t to)>& take) {
  int64_t edge = 0;
  for (int64_t to = 0; to < std::ssize(lists); ++to) {
    for (const int64_t from : lists[to]) take(edge++, from, to);
  }
}

TEST_P(KernelTest, HubsSumAllTheirEdgesBothWays) {
  for (const int64_t width : {3, 8}) {
    const TestEdges edges(stream_, HubLists(width), kHubSources);
    const int64_t destinations = std::ssize(edges.lists);
    const Matrix rows = Random(kHubSources, width);
    const Matrix weights = Random(edges.count(), 1, /*range=*/0.05);
    const Matrix upstream = Random(destinations, width);
    Values sums(destinations * width);
    Values gradients(kHubSources * width);
    Values dots(edges.count());
    ForEachHubEdge(edges.lists, [&, x = Read(rows), w = Read(weights), g = Read(upstream)](
                                    int64_t edge, int64_t from, int64_t to) {
      for (int64_t i = 0; i < width; ++i) {
        sums[to * width + i] += w[edge] * x[from * width + i];
        gradients[from * width + i] += w[edge] * g[to * width + i];
        dots[edge] += x[from * width + i] * g[to * width + i];
      }
    });

    // In two tiles, so that the second's edges begin in the middle of the fragment's.
    const Matrix out = Random(destinations, width);
    const Matrix out_dots = Random(edges.count(), 1);
    for (const auto& [first, count] : {std::pair(0L, 5L), {5L, destinations - 5}}) {
      const Edges tile = edges.view().From(first);
      Run(Aggregate{tile, {weights.data}, SourceRows::Of(rows), out.Rows(first, count)});
      Run(EdgeDot{tile, SourceRows::Of(rows), upstream.Rows(first, count), out_dots});
    }
    ExpectNear(Read(out), sums);
    ExpectNear(Read(out_dots), dots);
    Run(AggregateBackward{edges.view(), {weights.data}, upstream, rows});
    ExpectNear(Read(rows), gradients);
  }
}

TEST_P(KernelTest, AHubsMaximumIsItsFirstGreatestEdge) {
  const TestEdges edges(stream_, HubLists(1), kHubSources);
  const int64_t destinations = std::ssize(edges.lists);
  const Matrix rows = Random(kHubSources, 1);
  const Matrix upstream = Random(destinations, 1);
  const Values values = Read(rows);
  const Values upstreams = Read(upstream);
  std::vector<int32_t> places(destinations);
  Values greatest(destinations);
  Values gradients(kHubSources);
  for (int64_t to = 0; to < destinations; ++to) {
    const std::vector<int64_t>& list = edges.lists[to];
    if (list.empty()) continue;
    const auto first = std::ranges::max_element(list, {}, [&](int64_t i) { return values[i]; });
    places[to] = static_cast<int32_t>(first - list.begin());
    greatest[to] = values[*first];
    gradients[*first] += upstreams[to];
  }
  const Matrix out = Random(destinations, 1);
  Array<int32_t> argmax(stream_);
  Run(AggregateMax{edges.view(), SourceRows::Of(rows), out, argmax.Resize(destinations)});
  EXPECT_EQ(Read(out), greatest);
  EXPECT_EQ(argmax.ToHost(), places);
  Run(AggregateMaxBackward{edges.view(), argmax.data(), upstream, rows});
  ExpectNear(Read(rows), gradients);
}

TEST_P(KernelTest, AHubsMaximumMayLieInAnySegmentAndBeNegativeOrANan) {
  for (const int32_t place : {0, 127, 128, 255, 256, 299}) {
    Lists star = {std::vector<int64_t>(300)};
    star[0][place] = 1;
    const TestEdges edges(stream_, star, 2);
    const Matrix out = Random(1, 2);
    Array<int32_t> argmax(stream_);
    Run(AggregateMax{edges.view(), SourceRows::Of(Make(2, 2, {-5, 9, -4, NAN})), out,
                     argmax.Resize(2)});
    EXPECT_EQ(argmax.ToHost(), (std::vector{place, place}));
    EXPECT_EQ(Read(out)[0], -4);
    EXPECT_TRUE(std::isnan(Read(out)[1]));
  }
}

TEST_P(KernelTest, AHubsSoftmaxAndItsGradient) {
  constexpr int64_t kHeads = 3;
  const TestEdges edges(stream_, HubLists(2), kHubSources);
  const int64_t destinations = std::ssize(edges.lists);
  const auto plain = [&](const Values& scores) {
    Values out(edges.count() * kHeads);
    for (int64_t head = 0; head < kHeads; ++head) {
      Values totals(destinations);
      ForEachHubEdge(edges.lists, [&](int64_t edge, int64_t from, int64_t to) {
        const double sum = scores[2 * from * kHeads + head] + scores[(2 * to + 1) * kHeads + head];
        totals[to] += out[edge * kHeads + head] = std::exp(std::max(sum, 0.2 * sum));
      });
      ForEachHubEdge(edges.lists, [&](int64_t edge, int64_t /*from*/, int64_t to) {
        out[edge * kHeads + head] /= totals[to];
      });
    }
    return out;
  };
  const Matrix scores = Random(kHubSources, 2 * kHeads, /*range=*/3);
  const Matrix attention = Random(edges.count(), kHeads);
  Run(EdgeSoftmax{edges.view(), destinations, {scores}, attention});
  ExpectNear(Read(attention), plain(Read(scores)));

  const Matrix gradient = Random(edges.count(), kHeads);
  const Values upstream = Read(gradient);
  const Matrix scores_gradient = Random(kHubSources, 2 * kHeads);
  Run(EdgeSoftmaxBackward{edges.view(), destinations, {scores}, attention, gradient});
  Run(SumEdgeEnds{edges.view(), destinations, gradient, scores_gradient});
  ExpectGradient(Read(scores_gradient), plain, Read(scores), upstream);
}

TEST_P(KernelTest, AHubsEdgesAreSummedByRelationAtBothEnds) {
  constexpr int64_t kHeads = 2;
  // Four relations, one of them empty, and then three lists of self-connections.
  const std::vector<int64_t> run_starts = {0, 6, 6, 7, 13, 16};
  constexpr int64_t kColumns = int64_t{4} * 2 * kHeads;
  const std::vector<int32_t> destinations = {0, 1, 3, 4, 7, 9, 3, 1, 2, 3, 5, 8, 9, 0, 1, 2};
  const TestEdges edges(stream_, HubLists(3), kHubSources);
  const Matrix gradient = Random(edges.count(), kHeads, /*range=*/0.05);
  const Matrix out = Random(kHubSources, kColumns);
  Values expected = Read(out);
  ForEachHubEdge(edges.lists, [&, g = Read(gradient)](int64_t edge, int64_t from, int64_t list) {
    const int64_t relation = std::ranges::upper_bound(run_starts, list) - run_starts.begin() - 1;
    for (int64_t head = 0; head < kHeads && list < 13; ++head) {
      const int64_t column = 2 * relation * kHeads + head;
      expected[from * kColumns + column] += g[edge * kHeads + head];
      expected[destinations[list] * kColumns + column + kHeads] += g[edge * kHeads + head];
    }
  });
  Run(SumRelationEnds{edges.view(), 13, Upload(run_starts), Upload(destinations), gradient, out});
  ExpectNear(Read(out), expected);
}

}  // namespace
}  // namespace cleave
