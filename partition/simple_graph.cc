#include "partition/simple_graph.h"

#include <atomic>
#include <numeric>
#include <optional>

#include "common/graph/cpu_clones.h"
#include "common/graph/parallel.h"

namespace cleave {
namespace {

struct Shape {
  bool symmetric;
  bool tidy;  // Every list is ascending, without repeats or loops.
};

// An edge adds its hash at one end and takes it away at the other, so only a symmetric graph sums
// to zero, but for a chance of 2^-64.
CLEAVE_CPU_CLONES("arch=x86-64-v4")
uint64_t SignedHashSum(int32_t vertex, std::span<const int32_t> neighbors, KeyedRandom random) {
  uint64_t sum = 0;
  for (const int32_t other : neighbors) {
    const int64_t pair = int64_t{std::min(vertex, other)} << 32 | std::max(vertex, other);
    const uint64_t hash = random.With(pair).key();
    sum += (other < vertex ? hash : 0) - (other > vertex ? hash : 0);
  }
  return sum;
}

bool IsTidy(int32_t vertex, std::span<const int32_t> neighbors) {
  int faults = !neighbors.empty() && neighbors[0] == vertex ? 1 : 0;
  for (size_t i = 1; i < neighbors.size(); ++i) {
    faults |= static_cast<int>(neighbors[i] <= neighbors[i - 1]) |
              static_cast<int>(neighbors[i] == vertex);
  }
  return faults == 0;
}

Shape ShapeOf(const Adjacency& graph, const Effort& effort) {
  std::atomic<uint64_t> total = 0;
  std::atomic<bool> tidy = true;
  const KeyedRandom random = LayoutRandom();
  constexpr int64_t kListsPerTask = 4096;
  ParallelFor(effort.threads, graph.size(), kListsPerTask, [&](int32_t begin, int32_t end) {
    Adjacency::Reader lists(graph);
    uint64_t sum = 0;
    bool untidy = false;
    for (int32_t vertex = begin; vertex < end; ++vertex) {
      const std::span<const int32_t> neighbors = lists[vertex].neighbors;
      sum += SignedHashSum(vertex, neighbors, random);
      untidy |= !IsTidy(vertex, neighbors);
    }
    total += sum;
    if (untidy) tidy = false;
  });
  return {total == 0, tidy};
}

// Its lists are ascending. Each pass over `graph` fills as many of them as the budget allows.
Adjacency Transpose(const Adjacency& graph, const Effort& effort) {
  Adjacency::Reader lists(graph);
  std::vector<int64_t> next(graph.size());
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    for (const int32_t other : lists[vertex]) ++next[other];
  }
  Adjacency transposed(graph.size(), graph.entries(), /*weighted=*/false, effort);
  for (const int64_t degree : next) transposed.AddVertex(degree);
  const int64_t most = effort.memory_bytes / int64_t{sizeof(int32_t)};
  for (int32_t begin = 0, end = 0; begin < graph.size(); begin = end) {
    effort.CheckStop();
    int64_t size = 0;
    for (; end < graph.size() && (end == begin || size + transposed.Degree(end) <= most); ++end) {
      next[end] = size;
      size += transposed.Degree(end);
    }
    std::vector<int32_t> entries(size);
    for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
      for (const int32_t other : lists[vertex]) {
        if (other >= begin && other < end) entries[next[other]++] = vertex;
      }
    }
    transposed.AddEntries({entries, {}});
  }
  return transposed;
}

void Merge(int32_t vertex, std::span<const int32_t> in, std::span<const int32_t> out,
           std::span<const int32_t> in_edge_weights, ListRun& run) {
  while (!in.empty() || !out.empty()) {
    const int32_t other =
        std::min(in.empty() ? INT32_MAX : in[0], out.empty() ? INT32_MAX : out[0]);
    const auto take = [&](std::span<const int32_t>& list, int32_t destination) -> int64_t {
      const size_t size = list.size();
      while (!list.empty() && list[0] == other) list = list.subspan(1);
      return list.size() == size || in_edge_weights.empty() ? 0 : in_edge_weights[destination];
    };
    const int64_t weight = 1 + take(in, vertex) + take(out, other);
    if (other != vertex) run.Add(other, weight);
  }
  run.EndList();
}

}  // namespace

std::shared_ptr<const Adjacency> Simplify(const std::shared_ptr<const Adjacency>& in_edges,
                                          const Effort& effort,
                                          std::span<const int32_t> in_edge_weights) {
  const Shape shape = ShapeOf(*in_edges, effort);
  if (shape.symmetric && shape.tidy && in_edge_weights.empty() && !in_edges->weighted())
    return in_edges;
  std::optional<Adjacency> transposed;
  if (!shape.symmetric) transposed = Transpose(*in_edges, effort);
  const auto most = [&](int32_t vertex) {
    return int64_t{in_edges->Degree(vertex)} + (transposed ? transposed->Degree(vertex) : 0);
  };
  const auto merge = [&](int32_t begin, int32_t end, ListRun& run) {
    Adjacency::Reader ins(*in_edges);
    Adjacency::Reader outs(transposed ? *transposed : *in_edges);
    std::vector<int32_t> sorted;
    for (int32_t vertex = begin; vertex < end; ++vertex) {
      std::span<const int32_t> in = ins[vertex].neighbors;
      if (!shape.tidy) {
        sorted.assign(in.begin(), in.end());
        std::ranges::sort(sorted);
        in = sorted;
      }
      Merge(vertex, in, transposed ? outs[vertex].neighbors : in, in_edge_weights, run);
    }
  };
  auto simple =
      std::make_shared<Adjacency>(in_edges->size(), in_edges->entries() * (transposed ? 2 : 1),
                                  !in_edge_weights.empty(), effort);
  AddLists(in_edges->size(), most, merge, effort, *simple);
  return simple;
}

}  // namespace cleave
