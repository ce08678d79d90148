// The edge partitioners that look at one edge at a time.

#include <utility>

#include "partition/edges/edge_partitioners.h"

namespace cleave {
namespace {

template <typename Visit>
void ForEachUnassigned(const EdgeParts& edges, const Effort& effort, const Visit& visit) {
  Adjacency::Reader lists(edges.graph());
  for (int32_t vertex = 0; vertex < edges.graph().size(); ++vertex) {
    effort.CheckStop();
    for (size_t index = 0; const int32_t other : lists[vertex]) {
      if (edges.At(vertex, index++) < 0 && vertex < other) visit(vertex, other);
    }
  }
}

int HdrfChoice(const EdgeParts& edges, int32_t one, int32_t other) {
  constexpr double kBalanceWeight = 1.1;
  const double degree = edges.graph().Degree(one);
  const double share = degree / (degree + edges.graph().Degree(other));
  const auto [least, most] = std::ranges::minmax(edges.loads());
  const double per_edge = kBalanceWeight / static_cast<double>(1 + most - least);
  std::pair<double, int> best = {-1, 0};
  for (int part = 0; part < edges.parts(); ++part) {
    if (edges.IsFull(part)) continue;
    const double score = (edges.Holds(part, one) ? 2 - share : 0) +
                         (edges.Holds(part, other) ? 1 + share : 0) +
                         per_edge * static_cast<double>(most - edges.loads()[part]);
    if (score > best.first) best = {score, part};
  }
  return best.second;
}

}  // namespace

void HashEdges(const Effort& effort, EdgeParts& edges) {
  ForEachUnassigned(edges, effort, [&](int32_t one, int32_t other) {
    edges.Assign(one, other, LayoutRandom().With(one).Below(edges.parts(), other));
  });
}

void DbhEdges(const Effort& effort, EdgeParts& edges) {
  ForEachUnassigned(edges, effort, [&](int32_t one, int32_t other) {
    const int32_t lesser = edges.graph().Degree(one) <= edges.graph().Degree(other) ? one : other;
    edges.Assign(one, other, LayoutRandom().Below(edges.parts(), lesser));
  });
}

void HdrfEdges(const Effort& effort, EdgeParts& edges) {
  // Shuffled, since edges that come in the order of a crawl all follow the first into one part.
  std::vector<std::pair<int32_t, int32_t>> stream;
  ForEachUnassigned(edges, effort, [&](int32_t one, int32_t other) {
    stream.emplace_back(one, other);
    std::swap(stream.back(), stream[LayoutRandom().Below(std::ssize(stream), std::ssize(stream))]);
  });
  for (const auto& [one, other] : stream) {
    effort.CheckStop();
    edges.Assign(one, other, HdrfChoice(edges, one, other));
  }
}

}  // namespace cleave
