#include <functional>
#include <queue>
#include <utility>

#include "partition/edges/edge_partitioners.h"

namespace cleave {
namespace {

// A hub has this many times the mean degree.
constexpr double kHubFactor = 10;

// Fills one part after another. A part has a boundary of vertices, and takes every edge among them.
// It grows by all neighbours of the boundary vertex that has fewest edges left.
class Expansion {
 public:
  Expansion(const Effort& effort, EdgeParts& edges)
      : effort_(effort),
        edges_(edges),
        graph_(edges.graph()),
        lists_(graph_),
        hub_degree_(kHubFactor * graph_.entries() / std::max(1, graph_.size())),
        left_(graph_.size()),
        boundary_of_(graph_.size(), -1) {}

  void Run() {
    int64_t entries = 0;
    for (int32_t vertex = 0; vertex < graph_.size(); ++vertex) {
      left_[vertex] = graph_.Degree(vertex);
      for (const int32_t other : lists_[vertex]) entries += IsHub(vertex) && IsHub(other) ? 0 : 1;
    }
    share_ = Capacity(entries / 2, edges_.parts(), 1);
    for (part_ = 0; part_ < edges_.parts(); ++part_) {
      fewest_left_ = {};
      while (HasCapacity()) {
        effort_.CheckStop();
        const int32_t vertex = NextVertex();
        if (vertex < 0) return;
        Expand(vertex);
      }
    }
  }

 private:
  bool IsHub(int32_t vertex) const { return graph_.Degree(vertex) > hub_degree_; }
  bool HasCapacity() const { return edges_.loads()[part_] < share_; }

  int32_t NextVertex() {
    for (; !fewest_left_.empty(); fewest_left_.pop()) {
      const auto [left, vertex] = fewest_left_.top();
      if (left == left_[vertex]) return vertex;
    }
    while (seed_ < graph_.size() && (IsHub(seed_) || left_[seed_] == 0)) ++seed_;
    return seed_ < graph_.size() ? seed_ : -1;
  }

  void Expand(int32_t vertex) {
    Admit(vertex);
    for (size_t index = 0; const int32_t other : lists_[vertex]) {
      if (edges_.At(vertex, index++) >= 0) continue;
      Take(vertex, other);
      Admit(other);
    }
  }

  void Admit(int32_t vertex) {
    if (std::exchange(boundary_of_[vertex], part_) == part_ || IsHub(vertex)) return;
    for (size_t index = 0; const int32_t other : lists_[vertex]) {
      if (edges_.At(vertex, index++) < 0 && boundary_of_[other] == part_) Take(other, vertex);
    }
    Offer(vertex);
  }

  void Take(int32_t inside, int32_t newcomer) {
    if (!HasCapacity()) return;
    edges_.Assign(inside, newcomer, part_);
    --left_[newcomer];
    --left_[inside];
    Offer(inside);
  }

  void Offer(int32_t vertex) {
    if (left_[vertex] > 0 && !IsHub(vertex)) fewest_left_.emplace(left_[vertex], vertex);
  }

  const Effort& effort_;
  EdgeParts& edges_;
  const Adjacency& graph_;
  Adjacency::Reader lists_;
  const double hub_degree_;
  std::vector<int32_t> left_;
  std::vector<int32_t> boundary_of_;  // The latest part whose boundary had the vertex.
  // An entry is stale once its vertex has fewer edges left.
  std::priority_queue<std::pair<int32_t, int32_t>, std::vector<std::pair<int32_t, int32_t>>,
                      std::greater<>>
      fewest_left_;
  int64_t share_ = 0;
  int part_ = 0;
  int32_t seed_ = 0;
};

}  // namespace

void HepEdges(const Effort& effort, EdgeParts& edges) {
  Expansion(effort, edges).Run();
  HdrfEdges(effort, edges);
}

}  // namespace cleave
