#include "graph_store/import/adjacency.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <numeric>
#include <span>
#include <tuple>

namespace cleave::store {
namespace {

struct InEdge {
  static InEdge Pack(const InEdge& edge) { return edge; }
  InEdge Unpack() const { return *this; }

  bool Parallels(const InEdge& other) const {
    return source == other.source && type == other.type && time == other.time;
  }
  bool operator<(const InEdge& other) const {
    return std::tie(type, time, source, reverse, weight, split) <
           std::tie(other.type, other.time, other.source, other.reverse, other.weight, other.split);
  }

  int64_t time;
  int32_t type;
  uint32_t source;
  float weight;
  uint8_t split;
  bool reverse;  // Not in the input: kept only if it is missing.
};

// An InEdge of a graph with one edge type and no attributes, in a sixth of the memory.
struct PlainInEdge {
  static PlainInEdge Pack(const InEdge& edge) { return {edge.source * 2 + (edge.reverse ? 1 : 0)}; }
  InEdge Unpack() const { return {0, 0, bits / 2, kDefaultWeight, kNoSplit, bits % 2 == 1}; }
  bool operator<(const PlainInEdge& other) const { return bits < other.bits; }

  uint32_t bits;
};

// Which optional arrays the graph needs.
struct Attributes {
  explicit Attributes(const std::vector<EdgeList>& lists) : types(lists.size() > 1) {
    for (const EdgeList& list : lists) {
      weights |= !list.weights.empty();
      times |= !list.times.empty();
      splits |= !list.splits.empty();
    }
  }
  bool any() const { return types || weights || times || splits; }

  bool types;
  bool weights = false;
  bool times = false;
  bool splits = false;
};

template <typename T>
T ValueOr(const std::vector<T>& values, size_t index, T fallback) {
  return index < values.size() ? values[index] : fallback;
}

// Calls visit(destination, edge) for each input edge, and each reverse, into `vertex_type`.
template <typename Visit>
void ForEachInEdge(const std::vector<EdgeList>& lists, int32_t vertex_type, Visit visit) {
  for (int32_t type = 0; type < std::ssize(lists); ++type) {
    const EdgeList& list = lists[type];
    const auto edge = [&](size_t i, bool reverse) {
      return InEdge{.time = ValueOr<int64_t>(list.times, i, 0),
                    .type = reverse ? list.reverse_type : type,
                    .source = reverse ? list.destinations[i] : list.sources[i],
                    .weight = ValueOr(list.weights, i, kDefaultWeight),
                    .split = ValueOr(list.splits, i, kNoSplit),
                    .reverse = reverse};
    };
    if (list.to == vertex_type) {
      for (size_t i = 0; i < list.sources.size(); ++i) visit(list.destinations[i], edge(i, false));
    }
    if (list.from == vertex_type) {
      for (size_t i = 0; i < list.undirected.size(); ++i) {
        if (list.undirected[i] != 0) visit(list.sources[i], edge(i, true));
      }
    }
  }
}

// `parallel` is a sorted run of parallel edges. Keeps those from the input, and as many reverses as
// outnumber them, choosing reverses that no input edge equals.
void KeepMissingReverses(std::span<const InEdge> parallel, std::vector<InEdge>& kept) {
  const auto by_attributes = [](const InEdge& a, const InEdge& b) {
    return std::tie(a.weight, a.split) < std::tie(b.weight, b.split);
  };
  const auto given = parallel.first(std::ranges::count(parallel, false, &InEdge::reverse));
  const auto reverses = parallel.subspan(given.size());
  const size_t start = kept.size();
  kept.insert(kept.end(), given.begin(), given.end());
  if (reverses.size() <= given.size()) return;
  std::ranges::set_difference(reverses, given, std::back_inserter(kept), by_attributes);
  kept.resize(start + reverses.size());
  std::sort(kept.begin() + start, kept.end(), by_attributes);
}

// Takes each vertex's sorted edges in turn.
class InEdgeWriter {
 public:
  InEdgeWriter(const std::vector<EdgeList>& lists, int64_t max_edges,
               std::vector<EdgeCounts>& counts)
      : lists_(lists), attributes_(lists), counts_(counts) {
    result_.messages.sources.reserve(max_edges);
  }

  void AddVertex(int64_t vertex, std::span<const InEdge> edges) {
    kept_.clear();
    for (size_t begin = 0, end = 0; begin < edges.size(); begin = end) {
      end = begin + 1;
      while (end < edges.size() && edges[end].Parallels(edges[begin])) ++end;
      if (end == begin + 1) {
        kept_.push_back(edges[begin]);
      } else {
        KeepMissingReverses(edges.subspan(begin, end - begin), kept_);
      }
    }
    int64_t degree = 0;
    for (const InEdge& edge : kept_) {
      const bool loop = edge.source == vertex && lists_[edge.type].from == lists_[edge.type].to;
      const bool held_out = edge.split == kVal || edge.split == kTest;
      EdgeCounts& counts = counts_[edge.type];
      ++counts.by_split[edge.split];
      counts.reverses_added += edge.reverse ? 1 : 0;
      counts.self_loops += loop ? 1 : 0;
      degree += loop || held_out ? 0 : 1;
      Append(edge, held_out ? result_.held_out : result_.messages);
    }
    result_.degrees.push_back(degree);
    result_.messages.offsets.push_back(std::ssize(result_.messages.sources));
    result_.held_out.offsets.push_back(std::ssize(result_.held_out.sources));
    CountDuplicates();
  }

  InEdges Finish() { return std::move(result_); }

 private:
  void Append(const InEdge& edge, Csc& csc) const {
    csc.sources.push_back(edge.source);
    if (attributes_.types) csc.types.push_back(edge.type);
    if (attributes_.weights) csc.weights.push_back(edge.weight);
    if (attributes_.times) csc.times.push_back(edge.time);
    if (attributes_.splits) csc.splits.push_back(edge.split);
  }

  void CountDuplicates() {
    const auto endpoints = [](const InEdge& edge) { return std::pair(edge.type, edge.source); };
    if (attributes_.times) std::ranges::sort(kept_, {}, endpoints);
    for (size_t i = 1; i < kept_.size(); ++i) {
      if (endpoints(kept_[i]) == endpoints(kept_[i - 1])) ++counts_[kept_[i].type].duplicates;
    }
  }

  const std::vector<EdgeList>& lists_;
  Attributes attributes_;
  std::vector<EdgeCounts>& counts_;
  std::vector<InEdge> kept_;
  InEdges result_;
};

// A counting sort by destination, and then a sort of each destination's edges.
template <typename Packed>
InEdges SortInEdges(const std::vector<EdgeList>& lists, int32_t vertex_type, int64_t vertex_count,
                    std::vector<EdgeCounts>& counts) {
  std::vector<int64_t> offsets(vertex_count + 1);
  ForEachInEdge(lists, vertex_type, [&](uint32_t to, const InEdge&) { ++offsets[to + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  const auto packed = std::make_unique_for_overwrite<Packed[]>(offsets.back());
  std::vector<int64_t> next = offsets;
  ForEachInEdge(lists, vertex_type,
                [&](uint32_t to, const InEdge& edge) { packed[next[to]++] = Packed::Pack(edge); });

  InEdgeWriter writer(lists, offsets.back(), counts);
  std::vector<InEdge> edges;
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
    const std::span own(packed.get() + offsets[vertex], packed.get() + offsets[vertex + 1]);
    std::sort(own.begin(), own.end());
    edges.resize(own.size());
    std::ranges::transform(own, edges.begin(), [](const Packed& edge) { return edge.Unpack(); });
    writer.AddVertex(vertex, edges);
  }
  return writer.Finish();
}

}  // namespace

InEdges BuildInEdges(const std::vector<EdgeList>& lists, int32_t vertex_type, int64_t vertex_count,
                     std::vector<EdgeCounts>& counts) {
  return Attributes(lists).any()
             ? SortInEdges<InEdge>(lists, vertex_type, vertex_count, counts)
             : SortInEdges<PlainInEdge>(lists, vertex_type, vertex_count, counts);
}

int64_t CountIsolated(const std::vector<EdgeList>& lists, int32_t vertex_type,
                      int64_t vertex_count) {
  std::vector<uint8_t> touched(vertex_count);
  for (const EdgeList& list : lists) {
    if (list.from == vertex_type) {
      for (const uint32_t vertex : list.sources) touched[vertex] = 1;
    }
    if (list.to == vertex_type) {
      for (const uint32_t vertex : list.destinations) touched[vertex] = 1;
    }
  }
  return std::ranges::count(touched, 0);
}

}  // namespace cleave::store
