#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <vector>

#include "common/graph/edge_columns.h"
#include "common/graph/keyed_random.h"

namespace cleave {

// A graph's vertex types and edge types (relations). Stable ids number the vertices of all types
// together, each type after the one before. A removed vertex keeps its id, and has no edges.
struct GraphTypes {
  struct Relation {
    int32_t from = 0;  // The vertex types of its sources and of its destinations.
    int32_t to = 0;
    int32_t reverse = -1;   // The type that its edges' reverses would have, if there is one.
    bool mirrored = false;  // Whether those reverses are stored.
    bool added = false;     // Whether the import made it, as another type's reverse.
    bool timed = false;
    bool timed_sources = false;
  };

  int vertex_types() const { return static_cast<int>(starts.size()) - 1; }
  int TypeOf(int64_t vertex) const {
    return static_cast<int>(std::ranges::upper_bound(starts, vertex) - starts.begin()) - 1;
  }
  bool IsRemoved(int64_t vertex) const { return std::ranges::binary_search(removed, vertex); }

  // A vertex's rank among those that have not been removed, and the reverse.
  int64_t RankOf(int32_t vertex) const {
    return vertex - (std::ranges::lower_bound(removed, vertex) - removed.begin());
  }
  int32_t VertexAt(int64_t rank) const {
    const auto places = std::views::iota(int64_t{0}, std::ssize(removed));
    const auto end =
        std::ranges::partition_point(places, [&](int64_t i) { return removed[i] - i <= rank; });
    return static_cast<int32_t>(rank + (end - places.begin()));
  }

  bool ExistsAt(int32_t vertex, int64_t time) const {
    return times.empty() || times[vertex] <= time;
  }

  // A negative: uniform among the other vertices of its type that exist at `time`. The vertex
  // itself if it finds none.
  int32_t SampleAnother(int32_t vertex, KeyedRandom random, int64_t counter,
                        int64_t time = kEndOfTime) const {
    constexpr int kMostAttempts = 256;
    const int type = TypeOf(vertex);
    const int64_t first = RankOf(starts[type]);
    const int64_t others = RankOf(starts[type + 1]) - first - 1;
    for (int attempt = 0; others > 0 && attempt < kMostAttempts; ++attempt) {
      const int64_t rank = first + random.Below(others, counter);
      const int32_t other = VertexAt(rank < RankOf(vertex) ? rank : rank + 1);
      if (ExistsAt(other, time)) return other;
      random = random.With(attempt);
    }
    return vertex;
  }

  std::vector<int32_t> starts = {};  // Each vertex type's first id, and then the count of all.
  std::vector<Relation> relations = {};
  std::vector<int32_t> removed = {};  // Ascending.
  // When each vertex came to exist, or kTimeless. Empty unless the job is temporal and some have.
  std::vector<int64_t> times = {};
};

}  // namespace cleave
