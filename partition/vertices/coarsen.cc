#include "partition/vertices/coarsen.h"

#include <numeric>
#include <utility>

#include "partition/propagation.h"

namespace cleave {
namespace {

constexpr int kMostRounds = 5;

class Clustering {
 public:
  Clustering(const Adjacency& graph, const Weights& weights, std::span<const int64_t> bounds,
             const Effort& effort)
      : graph_(graph),
        weights_(weights),
        bounds_(bounds),
        effort_(effort),
        labels_(graph.size()),
        members_(graph.size(), 1),
        loads_(weights),
        alone_(graph.size()) {
    std::iota(labels_.begin(), labels_.end(), 0);
  }

  std::vector<int32_t> Run() && {
    for (int round = 0; round < kMostRounds; ++round) {
      const KeyedRandom ties = LayoutRandom().With(round);
      const int64_t moved = Propagate(
          graph_, effort_,
          [&](int32_t vertex, Adjacency::Reader& lists, Tally& pulls) {
            return Propose(vertex, lists[vertex], ties, pulls);
          },
          [this](int32_t vertex, int32_t label) { return Commit(vertex, label); });
      // It has converged once a round moves at most one vertex in this many.
      constexpr int kVerticesPerMove = 100;
      if (moved <= graph_.size() / kVerticesPerMove) break;
    }
    GroupLeftovers();
    return std::move(labels_);
  }

 private:
  bool Fits(int32_t vertex, int32_t label) const {
    for (int constraint = 0; constraint < weights_.constraints(); ++constraint) {
      if (int64_t{loads_[label][constraint]} + weights_[vertex][constraint] > bounds_[constraint]) {
        return false;
      }
    }
    return true;
  }

  int32_t Propose(int32_t vertex, Adjacency::List list, KeyedRandom ties, Tally& pulls) {
    const int32_t own = labels_[vertex];
    alone_[vertex] = members_[own] == 1 ? 1 : 0;
    pulls.Count(list, labels_, graph_.size());
    int32_t best = -1;
    std::pair<int64_t, uint32_t> most = {pulls[own], UINT32_MAX};
    pulls.ForEach([&](int32_t label, int64_t pull) {
      if (pull < most.first) return;
      const std::pair rank(pull, ties.Bits(label));
      if (rank <= most || !Fits(vertex, label)) return;
      best = label;
      most = rank;
    });
    return best;
  }

  bool Commit(int32_t vertex, int32_t label) {
    // Two lone vertices that chose each other would otherwise only trade places.
    const bool was_joined = alone_[vertex] != 0 && members_[labels_[vertex]] > 1;
    if (was_joined || members_[label] == 0 || !Fits(vertex, label)) return false;
    Move(vertex, label);
    return true;
  }

  void Move(int32_t vertex, int32_t label) {
    const int32_t own = std::exchange(labels_[vertex], label);
    --members_[own];
    ++members_[label];
    for (int constraint = 0; constraint < weights_.constraints(); ++constraint) {
      loads_[own][constraint] -= weights_[vertex][constraint];
      loads_[label][constraint] += weights_[vertex][constraint];
    }
  }

  // The leaves of a hub whose cluster is full, and isolated vertices, would stay alone and keep the
  // graph from shrinking. So lone vertices that prefer the same cluster, or none, are clustered
  // together.
  void GroupLeftovers() {
    if (std::ranges::count(members_, 0) > graph_.size() / 2) return;
    std::vector<int32_t> gathering(int64_t{graph_.size()} + 1, -1);
    const auto favorite = [&](int32_t vertex, Adjacency::Reader& lists, Tally& pulls) {
      if (members_[labels_[vertex]] > 1) return -1;
      pulls.Count(lists[vertex], labels_, graph_.size());
      std::pair<int64_t, int32_t> most = {0, graph_.size()};
      pulls.ForEach([&](int32_t label, int64_t pull) { most = std::max(most, {pull, label}); });
      return most.second;
    };
    Propagate(graph_, effort_, favorite, [&](int32_t vertex, int32_t favored) {
      int32_t& label = gathering[favored];
      if (label >= 0 && Fits(vertex, label)) {
        Move(vertex, label);
      } else {
        label = labels_[vertex];
      }
      return true;
    });
  }

  const Adjacency& graph_;
  const Weights& weights_;
  const std::span<const int64_t> bounds_;
  const Effort& effort_;
  std::vector<int32_t> labels_;
  // These two are by label.
  std::vector<int32_t> members_;
  Weights loads_;
  std::vector<uint8_t> alone_;  // When the vertex made its proposal.
};

// Numbers the labels from 0, as they first appear, and returns how many there are.
int32_t Renumber(std::vector<int32_t>& labels) {
  std::vector<int32_t> numbers(labels.size(), -1);
  int32_t count = 0;
  for (int32_t& label : labels) {
    if (numbers[label] < 0) numbers[label] = count++;
    label = numbers[label];
  }
  return count;
}

}  // namespace

Owners Coarsened::Project(const Owners& coarse) const {
  Owners fine(cluster_of.size());
  std::ranges::transform(cluster_of, fine.begin(),
                         [&](int32_t cluster) { return coarse[cluster]; });
  return fine;
}

std::vector<int32_t> Cluster(const Adjacency& graph, const Weights& weights,
                             std::span<const int64_t> bounds, const Effort& effort) {
  return Clustering(graph, weights, bounds, effort).Run();
}

Coarsened Contract(const Adjacency& graph, const Weights& weights, std::vector<int32_t> labels,
                   const Effort& effort) {
  const int32_t count = Renumber(labels);
  Coarsened coarse{Adjacency(count, std::min(graph.entries(), int64_t{count} * count),
                             /*weighted=*/true, effort),
                   Weights(count, weights.constraints(), 0, weights.imbalance()),
                   std::move(labels)};
  // Counts, then each cluster's end, and once the members are filled in backwards, its start.
  std::vector<int32_t> starts(int64_t{count} + 1);
  for (const int32_t cluster : coarse.cluster_of) ++starts[cluster];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int32_t> members(graph.size());
  for (int32_t vertex = graph.size() - 1; vertex >= 0; --vertex) {
    const int32_t cluster = coarse.cluster_of[vertex];
    members[--starts[cluster]] = vertex;
    for (int constraint = 0; int32_t& sum : coarse.weights[cluster]) {
      sum = std::min<int64_t>(int64_t{sum} + weights[vertex][constraint++], INT32_MAX);
    }
  }
  const auto members_of = [&](int32_t cluster) {
    return std::span(members).subspan(starts[cluster], starts[cluster + 1] - starts[cluster]);
  };
  const auto most = [&](int32_t cluster) {
    int64_t entries = 0;
    for (const int32_t vertex : members_of(cluster)) entries += graph.Degree(vertex);
    return entries;
  };
  const auto merge = [&](int32_t begin, int32_t end, ListRun& run) {
    Adjacency::Reader lists(graph);
    Tally tally;
    std::vector<std::pair<int32_t, int64_t>> sorted;
    for (int32_t cluster = begin; cluster < end; ++cluster) {
      tally.Reset(std::min<int64_t>(count, most(cluster)));
      for (int32_t place = starts[cluster]; place < starts[cluster + 1]; ++place) {
        graph.PrefetchAhead(members, place);
        tally.Add(lists[members[place]], coarse.cluster_of);
      }
      sorted.clear();
      tally.ForEach([&](int32_t other, int64_t sum) { sorted.emplace_back(other, sum); });
      std::ranges::sort(sorted);
      for (const auto& [other, sum] : sorted) {
        if (other != cluster) run.Add(other, sum);
      }
      run.EndList();
    }
  };
  AddLists(count, most, merge, effort, coarse.graph);
  return coarse;
}

}  // namespace cleave
