#include "partition/edges/edge_partitioners.h"
#include "partition/tally.h"

namespace cleave {

EdgeParts::EdgeParts(const Adjacency& graph, int parts)
    : graph_(graph),
      capacity_(Capacity(graph.entries() / 2, parts)),
      loads_(parts),
      by_entry_(graph.entries(), -1),
      held_(int64_t{graph.size()} * parts) {}

int64_t EdgeParts::EntryOf(int32_t vertex, int32_t other) const {
  Adjacency::Reader lists(graph_);
  const Adjacency::List list = lists[vertex];
  return graph_.First(vertex) + (std::ranges::lower_bound(list, other) - list.begin());
}

int EdgeParts::Between(int32_t one, int32_t other) const {
  if (one != other) return by_entry_[EntryOf(one, other)];
  return graph_.Degree(one) > 0 ? At(one, 0) : one % parts();
}

void EdgeParts::Assign(int32_t one, int32_t other, int part) {
  while (IsFull(part)) part = (part + 1) % parts();
  ++loads_[part];
  for (const auto& [vertex, neighbor] : {std::pair(one, other), std::pair(other, one)}) {
    by_entry_[EntryOf(vertex, neighbor)] = static_cast<int16_t>(part);
    held_[int64_t{vertex} * parts() + part] = true;
  }
}

double EdgeParts::ReplicationFactor(const Adjacency& in_edges) const {
  int64_t copies = std::count(held_.begin(), held_.end(), true);
  for (int32_t vertex = 0; vertex < graph_.size(); ++vertex) {
    if (graph_.Degree(vertex) == 0 && in_edges.Degree(vertex) > 0) ++copies;
  }
  return static_cast<double>(copies) / std::max(1, graph_.size());
}

Owners EdgeParts::VertexOwners() const {
  Owners owners(graph_.size());
  Tally tally;
  for (int32_t vertex = 0; vertex < graph_.size(); ++vertex) {
    tally.Reset(std::min(parts(), graph_.Degree(vertex)));
    for (int32_t index = 0; index < graph_.Degree(vertex); ++index) tally.Add(At(vertex, index), 1);
    owners[vertex] = vertex % parts();
    int64_t most = 0;
    tally.ForEach([&](int part, int64_t count) {
      if (count > most) owners[vertex] = part;
      most = std::max(most, count);
    });
  }
  return owners;
}

}  // namespace cleave
