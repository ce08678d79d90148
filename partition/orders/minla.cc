#include <cmath>
#include <cstdlib>
#include <utility>

#include "partition/orders/orders.h"

namespace cleave {

Order MinLaOrder(const Adjacency& graph, const Effort& effort) {
  constexpr int kSweeps = 24;
  constexpr double kCooling = 0.7;
  constexpr int64_t kReach = 32;
  Order order = RcmOrder(graph, effort);
  std::vector<int32_t> positions = PositionsIn(order);
  Adjacency::Reader lists(graph);
  // How much longer a vertex's edges get if it takes its partner's place.
  const auto stretch = [&](int32_t vertex, int32_t partner) {
    int64_t sum = 0;
    for (const int32_t other : lists[vertex]) {
      if (other == partner) continue;
      sum += std::abs(positions[other] - positions[partner]) -
             int64_t{std::abs(positions[other] - positions[vertex])};
    }
    return sum;
  };
  constexpr double kTemperatureDivisor = 100;
  double temperature = graph.size() / kTemperatureDivisor;
  for (int sweep = 0; sweep < kSweeps; ++sweep, temperature *= kCooling) {
    for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
      effort.CheckStop();
      const int64_t degree = graph.Degree(vertex);
      if (degree == 0) continue;
      // A place near a neighbour is far likelier to help than any place.
      const KeyedRandom random = LayoutRandom().With(sweep).With(vertex);
      const int64_t near = positions[lists[vertex].neighbors[random.Below(degree, 0)]];
      const int32_t partner = order[std::clamp<int64_t>(
          near - kReach + random.Below(2 * kReach + 1, 1), 0, graph.size() - 1)];
      constexpr int kMostDegreeRatio = 4;
      // Much larger partners are skipped, or each leaf of a hub could cost the hub's degree in
      // time.
      if (graph.Degree(partner) > kMostDegreeRatio * degree + kReach) continue;
      const int64_t cost = stretch(vertex, partner) + stretch(partner, vertex);
      if (cost > 0 && std::ldexp(random.Bits(2), -32) >= std::exp(-cost / temperature)) continue;
      std::swap(order[positions[vertex]], order[positions[partner]]);
      std::swap(positions[vertex], positions[partner]);
    }
  }
  return order;
}

}  // namespace cleave
