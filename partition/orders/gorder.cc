#include "partition/orders/orders.h"

namespace cleave {
namespace {

constexpr size_t kWindow = 5;
// A common neighbour of higher degree is not counted: it says little, and costs its degree squared.
constexpr int32_t kLargestSharedDegree = 64;

// The unplaced vertices, in a linked list for each score. Scores change by one at a time.
class Candidates {
 public:
  // Of equal scores, the latest to reach it comes first; at the start, the first of `order`.
  explicit Candidates(const Order& order) : nodes_(order.size()) {
    for (size_t i = order.size(); i-- > 0;) Link(order[i]);
  }

  void Add(int32_t vertex, int change) {
    if (nodes_[vertex].score == kPlaced) return;
    Unlink(vertex);
    nodes_[vertex].score += change;
    Link(vertex);
  }

  int32_t TakeBest() {
    while (heads_.back() < 0) heads_.pop_back();
    const int32_t vertex = heads_.back();
    Unlink(vertex);
    nodes_[vertex].score = kPlaced;
    return vertex;
  }

 private:
  static constexpr int32_t kPlaced = -1;
  struct Node {
    int32_t score = 0;
    int32_t previous = -1;
    int32_t next = -1;
  };

  void Link(int32_t vertex) {
    Node& node = nodes_[vertex];
    if (node.score >= std::ssize(heads_)) heads_.resize(node.score + 1, -1);
    node.previous = -1;
    node.next = heads_[node.score];
    if (node.next >= 0) nodes_[node.next].previous = vertex;
    heads_[node.score] = vertex;
  }

  void Unlink(int32_t vertex) {
    const Node& node = nodes_[vertex];
    (node.previous >= 0 ? nodes_[node.previous].next : heads_[node.score]) = node.next;
    if (node.next >= 0) nodes_[node.next].previous = node.previous;
  }

  std::vector<Node> nodes_;
  std::vector<int32_t> heads_;
};

}  // namespace

Order GorderOrder(const Adjacency& graph, const Effort& effort) {
  Adjacency::Reader lists(graph);
  Candidates candidates(DegreeOrder(graph, effort));
  const auto score = [&](int32_t placed, int change) {
    for (const int32_t neighbor : lists[placed]) {
      candidates.Add(neighbor, change);
      if (graph.Degree(neighbor) > kLargestSharedDegree) continue;
      for (const int32_t sibling : lists[neighbor]) candidates.Add(sibling, change);
    }
  };
  Order order;
  while (std::ssize(order) < graph.size()) {
    effort.CheckStop();
    order.push_back(candidates.TakeBest());
    score(order.back(), 1);
    if (order.size() > kWindow) score(order[order.size() - kWindow - 1], -1);
  }
  return order;
}

}  // namespace cleave
