#pragma once

// The graph structure that all partitioners and vertex orders work on.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/scratch_file.h"
#include "partition/effort.h"

namespace cleave {

// A graph in CSR form: a list of neighbours for each vertex 0 to size() - 1, with optional integer
// weights. The offsets are in memory. The lists are too, or in scratch files if Effort limits
// memory. One thread builds it, and then any number may read it, each through its own Reader.
//
// It is called simple if it is undirected, with each edge listed at both ends under one positive
// weight, and every list is ascending, without repeats or self-loops.
class Adjacency {
 public:
  // A view of one vertex's neighbours.
  struct List {
    size_t size() const { return neighbors.size(); }
    int32_t Weight(size_t index) const { return weights.empty() ? 1 : weights[index]; }
    auto begin() const { return neighbors.begin(); }
    auto end() const { return neighbors.end(); }

    std::span<const int32_t> neighbors;
    std::span<const int32_t> weights;  // Empty if there are none.
  };

  // One thread's access to the lists. The graph must outlive it. If the lists lie in a file, it
  // reads ahead while it is asked for vertices in ascending order.
  class Reader {
   public:
    explicit Reader(const Adjacency& graph) : graph_(graph) {}

    // The view is valid until the next call.
    List operator[](int32_t vertex) {
      const int64_t first = graph_.offsets_[vertex];
      const auto size = static_cast<size_t>(graph_.Degree(vertex));
      if (graph_.neighbor_file_ != nullptr) return PageIn(first, size);
      return {{graph_.neighbors_.data() + first, size},
              graph_.weighted_ ? std::span(graph_.weights_.data() + first, size)
                               : std::span<const int32_t>()};
    }

   private:
    List PageIn(int64_t first, size_t size);

    const Adjacency& graph_;
    int64_t block_begin_ = 0;
    int64_t last_end_ = -1;
    std::vector<int32_t> neighbors_;
    std::vector<int32_t> weights_;
  };

  // Starts empty. `vertices` and `most_entries` only reserve space.
  Adjacency(int64_t vertices, int64_t most_entries, bool weighted, const Effort& effort);
  static Adjacency Edgeless(int32_t vertices);

  // These append to the offsets and to the concatenated lists. The calls may be interleaved in any
  // way, as long as the degrees add up to the entries in the end.
  void AddVertex(int64_t degree) { offsets_.push_back(offsets_.back() + degree); }
  void AddEntries(List entries);

  int32_t size() const { return static_cast<int32_t>(offsets_.size() - 1); }
  // The lists' summed length.
  int64_t entries() const { return offsets_.back(); }
  bool weighted() const { return weighted_; }
  // Where a vertex's list begins among the entries.
  int64_t First(int32_t vertex) const { return offsets_[vertex]; }
  int32_t Degree(int32_t vertex) const {
    return static_cast<int32_t>(offsets_[vertex + 1] - offsets_[vertex]);
  }

  // For a loop that visits `vertices` in turn and is now at index `place`: prefetches the lists
  // that it will need soon.
  void PrefetchAhead(std::span<const int32_t> vertices, size_t place) const {
    constexpr size_t kAhead = 6;
    if (place + 2 * kAhead >= vertices.size() || neighbors_.empty()) return;
    __builtin_prefetch(&offsets_[vertices[place + 2 * kAhead]]);
    const int32_t soon = vertices[place + kAhead];
    constexpr int64_t kEntriesPerCacheLine = 16;
    constexpr int64_t kPrefetchedEntries = 6 * kEntriesPerCacheLine;
    const int64_t end = std::min(offsets_[soon + 1], offsets_[soon] + kPrefetchedEntries);
    for (int64_t entry = offsets_[soon]; entry < end; entry += kEntriesPerCacheLine)
      __builtin_prefetch(&neighbors_[entry]);
  }

 private:
  bool weighted_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int32_t> neighbors_;
  std::vector<int32_t> weights_;
  std::unique_ptr<ScratchFile> neighbor_file_;
  std::unique_ptr<ScratchFile> weight_file_;
  int64_t written_ = 0;
};

// The lists of some consecutive vertices, which one thread of AddLists fills.
struct ListRun {
  void Add(int32_t neighbor, int64_t weight) {
    neighbors.push_back(neighbor);
    weights.push_back(static_cast<int32_t>(std::min<int64_t>(weight, INT32_MAX)));
  }
  void EndList() { ends.push_back(std::ssize(neighbors)); }

  std::vector<int32_t> neighbors;
  std::vector<int32_t> weights;
  std::vector<int64_t> ends;
};

// Appends `count` vertices to `graph`. `make(begin, end, run)` is called on several threads, and
// must put the lists of those vertices into `run`, in order. `cost(vertex)` is an upper bound on a
// list's length, by which the work is divided.
void AddLists(int32_t count, const std::function<int64_t(int32_t)>& cost,
              const std::function<void(int32_t, int32_t, ListRun&)>& make, const Effort& effort,
              Adjacency& graph);

}  // namespace cleave
