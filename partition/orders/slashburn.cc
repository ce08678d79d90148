#include <utility>

#include "partition/orders/orders.h"

namespace cleave {
namespace {

// The connected components of the `remaining` vertices, largest first.
std::vector<Order> Components(const Adjacency& graph, std::span<const int32_t> remaining) {
  Adjacency::Reader lists(graph);
  std::vector<bool> unseen(graph.size());
  for (const int32_t vertex : remaining) unseen[vertex] = true;
  std::vector<Order> components;
  for (const int32_t root : remaining) {
    if (!unseen[root]) continue;
    unseen[root] = false;
    Order& members = components.emplace_back(1, root);
    for (size_t next = 0; next < members.size(); ++next) {
      for (const int32_t other : lists[members[next]]) {
        if (!unseen[other]) continue;
        unseen[other] = false;
        members.push_back(other);
      }
    }
  }
  std::ranges::stable_sort(components, {},
                           [](const Order& members) { return -std::ssize(members); });
  return components;
}

}  // namespace

Order SlashBurnOrder(const Adjacency& graph, const Effort& effort) {
  constexpr int kVerticesPerHub = 200;  // Each round removes 0.5% of the graph.
  const size_t hubs = graph.size() / kVerticesPerHub + 1;
  Adjacency::Reader lists(graph);
  // Each vertex's degree within the giant component.
  std::vector<int32_t> degrees(graph.size());
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) degrees[vertex] = graph.Degree(vertex);
  Order order = DegreeOrder(graph, effort);
  // The order before and after `giant` is final.
  for (std::span<int32_t> giant = order; giant.size() > hubs;) {
    effort.CheckStop();
    std::ranges::partial_sort(giant, giant.begin() + hubs, {},
                              [&](int32_t vertex) { return std::pair(-degrees[vertex], vertex); });
    for (const int32_t hub : giant.first(hubs)) {
      for (const int32_t other : lists[hub]) --degrees[other];
    }
    giant = giant.subspan(hubs);
    const std::vector<Order> components = Components(graph, giant);
    auto end = giant.begin();
    for (const Order& members : components) end = std::ranges::copy(members, end).out;
    giant = giant.first(components.front().size());
  }
  return order;
}

}  // namespace cleave
