#include "partition/refine.h"

#include <atomic>
#include <utility>

#include "partition/propagation.h"

namespace cleave {
namespace {

struct Move {
  int part = -1;
  int64_t pull = 0;  // The weight of the vertex's edges into it.
};

// The other part with spare capacity that has most of the vertex's edge weight; on a tie, the
// emptier. None if no such part has a neighbour.
Move BestMove(int32_t vertex, int own, const Tally& pulls, const Loads& loads) {
  Move best;
  pulls.ForEach([&](int part, int64_t pull) {
    if (part == own || pull < best.pull || !loads.Fits(vertex, part)) return;
    if (pull > best.pull || loads.Fullness(vertex, part) < loads.Fullness(vertex, best.part)) {
      best = {part, pull};
    }
  });
  return best;
}

class Rebalancer {
 public:
  Rebalancer(const Adjacency& graph, const Weights& weights, int parts, const Effort& effort,
             Owners& owners)
      : graph_(graph),
        weights_(weights),
        effort_(effort),
        owners_(owners),
        loads_(weights, parts, owners) {}

  void Run() {
    // Constraints that overlap could undo each other's moves for ever.
    constexpr int kMostPasses = 32;
    for (int pass = 0; pass < kMostPasses && loads_.IsOver() && Pass(); ++pass) {
    }
  }

 private:
  // A constraint in which the vertex overloads its part, or -1.
  int Burden(int32_t vertex) const {
    for (int constraint = 0; constraint < weights_.constraints(); ++constraint) {
      if (weights_[vertex][constraint] > 0 && loads_.IsOver(owners_[vertex], constraint))
        return constraint;
    }
    return -1;
  }

  std::vector<int32_t> CheapestFirst() const {
    std::vector<std::pair<float, int32_t>> costs;
    for (int32_t vertex = 0; vertex < graph_.size(); ++vertex) {
      if (Burden(vertex) >= 0) costs.emplace_back(0, vertex);
    }
    constexpr int64_t kVerticesPerTask = 1024;
    ParallelFor(
        effort_.threads, std::ssize(costs), kVerticesPerTask, [&](int64_t begin, int64_t end) {
          Adjacency::Reader lists(graph_);
          Tally pulls;
          for (auto& [cost, vertex] : std::span(costs).subspan(begin, end - begin)) {
            pulls.Count(lists[vertex], owners_, loads_.parts());
            const int own = owners_[vertex];
            cost = static_cast<float>(pulls[own] - BestMove(vertex, own, pulls, loads_).pull) /
                   weights_[vertex][Burden(vertex)];
          }
        });
    std::ranges::sort(costs);
    std::vector<int32_t> vertices(costs.size());
    std::ranges::transform(costs, vertices.begin(), &std::pair<float, int32_t>::second);
    return vertices;
  }

  bool Pass() {
    effort_.CheckStop();
    Adjacency::Reader lists(graph_);
    Tally pulls;
    bool moved = false;
    const std::vector<int32_t> candidates = CheapestFirst();
    for (size_t place = 0; const int32_t vertex : candidates) {
      graph_.PrefetchAhead(candidates, place++);
      const int constraint = Burden(vertex);
      if (constraint < 0) continue;
      const int own = owners_[vertex];
      pulls.Count(lists[vertex], owners_, loads_.parts());
      int part = BestMove(vertex, own, pulls, loads_).part;
      if (part < 0) part = loads_.Emptiest(vertex);
      if (loads_.Of(part, constraint) + weights_[vertex][constraint] >= loads_.Of(own, constraint))
        continue;
      loads_.Move(vertex, part, owners_);
      moved = true;
    }
    return moved;
  }

  const Adjacency& graph_;
  const Weights& weights_;
  const Effort& effort_;
  Owners& owners_;
  Loads loads_;
};

}  // namespace

void Rebalance(const Adjacency& graph, const Weights& weights, int parts, const Effort& effort,
               Owners& owners) {
  Rebalancer(graph, weights, parts, effort, owners).Run();
}

void Refine(const Adjacency& graph, const Weights& weights, int parts, int most_rounds,
            const Effort& effort, Owners& owners) {
  Loads loads(weights, parts, owners);
  // Whether the vertex can be skipped: its own part had strictly the most of its edge weight when
  // it was last looked at, and no neighbour has moved to another part since.
  std::vector<uint8_t> settled(graph.size());
  const auto propose = [&](int32_t vertex, Adjacency::Reader& lists, Tally& pulls) {
    if (settled[vertex] != 0) return -1;
    pulls.Count(lists[vertex], owners, parts);
    const int own = owners[vertex];
    const int64_t held = pulls[own];
    bool tempted = false;
    pulls.ForEach([&](int part, int64_t pull) { tempted |= part != own && pull >= held; });
    settled[vertex] = tempted ? 0 : 1;
    if (!tempted) return -1;
    const Move move = BestMove(vertex, own, pulls, loads);
    return move.pull >= held ? move.part : -1;
  };
  Adjacency::Reader lists(graph);
  const auto commit = [&](int32_t vertex, int part) {
    if (!loads.Fits(vertex, part)) return false;
    const Adjacency::List list = lists[vertex];
    const int own = owners[vertex];
    int64_t gain = 0;
    for (size_t i = 0; i < list.size(); ++i) {
      const int other = owners[list.neighbors[i]];
      gain += int64_t{list.Weight(i)} * ((other == part ? 1 : 0) - (other == own ? 1 : 0));
    }
    if (gain < 0 || (gain == 0 && loads.Fullness(vertex, part) >= loads.Fullness(vertex, own))) {
      return false;
    }
    loads.Move(vertex, part, owners);
    for (const int32_t other : list) settled[other] &= owners[other] == part ? 1 : 0;
    return gain > 0;
  };
  for (int round = 0; round < most_rounds; ++round) {
    // It has converged once a round moves at most one vertex in this many.
    constexpr int kVerticesPerMove = 10'000;
    if (Propagate(graph, effort, propose, commit) <= graph.size() / kVerticesPerMove) break;
  }
}

int64_t CutWeight(const Adjacency& graph, const Owners& owners, const Effort& effort) {
  std::atomic<int64_t> total = 0;
  constexpr int64_t kListsPerTask = 4096;
  ParallelFor(effort.threads, graph.size(), kListsPerTask, [&](int32_t begin, int32_t end) {
    Adjacency::Reader lists(graph);
    int64_t cut = 0;
    for (int32_t vertex = begin; vertex < end; ++vertex) {
      const Adjacency::List list = lists[vertex];
      for (size_t i = 0; i < list.size(); ++i) {
        cut += owners[list.neighbors[i]] != owners[vertex] ? list.Weight(i) : 0;
      }
    }
    total += cut;
  });
  return total;
}

}  // namespace cleave
