#include "partition/methods.h"

#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "partition/refine.h"
#include "partition/simple_graph.h"

namespace cleave {
namespace {

template <typename Method>
Method Named(std::string_view name, const std::map<std::string_view, Method>& methods) {
  const auto found = methods.find(name);
  if (found != methods.end()) return found->second;
  throw std::invalid_argument("there is no method '" + std::string(name) + "'");
}

Order Everyone(int32_t vertices) {
  Order all(vertices);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// The last `spare` constraints are left at zero.
Weights WeightsFor(std::string_view balance, const LayoutInput& input, int spare = 0,
                   double imbalance = kImbalance) {
  const int train = Named<int>(balance, {{"vertices", 0}, {"edges", 0}, {"train", 1}});
  const Adjacency& graph = input.in_edges();
  const int types = std::max(1, static_cast<int>(input.type_starts.size()) - 1);
  Weights weights(graph.size(), types + train + spare, 0, imbalance);
  const bool by_edges = balance == "edges";
  for (int32_t vertex = 0, type = 0; vertex < graph.size(); ++vertex) {
    while (type + 1 < types && vertex >= input.type_starts[type + 1]) ++type;
    const int constraint = train == 1 && input.splits()[vertex] == Split::kTrain ? types : type;
    weights[vertex][constraint] = by_edges ? graph.Degree(vertex) : 1;
  }
  return weights;
}

// Training vertices, validation vertices and the others, each apart.
Weights SplitWeights(const std::vector<Split>& splits) {
  Weights weights(static_cast<int32_t>(splits.size()), 3);
  for (int32_t vertex = 0; const Split split : splits) {
    weights[vertex++][split == Split::kTest ? 0 : static_cast<int>(split)] = 1;
  }
  return weights;
}

Owners PresamplePartition(int parts, std::string_view balance, LayoutInput& input) {
  // Chance alone puts the busiest part of a step several percent above the mean.
  constexpr double kTightImbalance = 1.01;
  PresampledWeights presample = Presample(input.presampling());
  Weights weights = WeightsFor(balance, input, /*spare=*/1, kTightImbalance);
  for (int32_t vertex = 0; const int32_t work : presample.vertex_weights)
    weights[vertex++].back() = work;
  const std::shared_ptr<const Adjacency> graph = input.WeightedSimple(presample.edge_weights);
  presample = {};
  Owners owners = MultilevelPartition({*graph, weights, parts, input.effort()});
  Rebalance(*graph, WeightsFor(balance, input), parts, input.effort(), owners);
  return owners;
}

Partitioning Unbalanced(std::string_view method, std::string_view balance,
                        const PartitionProblem& problem, LayoutInput& input) {
  const auto& [graph, weights, parts, effort] = problem;
  if (method == "metis" && FitsMetis(graph, effort)) return {MetisPartition(problem)};
  if (method == "metis" || method == "multilevel") return {MultilevelPartition(problem)};
  if (method == "ldg") return {LdgPartition(problem)};
  if (method == "spinner") return {SpinnerPartition(problem)};
  if (method == "bytegnn" || method == "embedpart") {
    const Weights apart = balance == "edges" ? weights : SplitWeights(input.splits());
    const PartitionProblem by_split{graph, apart, parts, effort};
    if (method == "embedpart") return {EmbedPartition(by_split, input.embeddings, input.targets())};
    return {ByteGnnPartition(by_split, input.targets(), std::ssize(input.sampling.fanouts))};
  }
  EdgeParts edges(graph, parts);
  Named<void (*)(const Effort&, EdgeParts&)>(
      method,
      {{"edge-hash", HashEdges}, {"dbh", DbhEdges}, {"hdrf", HdrfEdges}, {"hep", HepEdges}})(effort,
                                                                                             edges);
  return {edges.VertexOwners(), std::move(edges)};
}

}  // namespace

LayoutInput::LayoutInput(Adjacency in_edges, std::vector<Split> splits, Effort effort)
    : in_edges_(std::make_shared<Adjacency>(std::move(in_edges))),
      splits_(std::move(splits)),
      effort_(std::move(effort)) {}

const Adjacency& LayoutInput::simple() {
  if (simple_ == nullptr) simple_ = Simplify(in_edges_, effort_);
  return *simple_;
}

const std::vector<int32_t>& LayoutInput::targets() {
  if (!targets_.empty()) return targets_;
  for (int32_t vertex = 0; vertex < in_edges_->size(); ++vertex) {
    if (splits_[vertex] == Split::kTrain) targets_.push_back(vertex);
  }
  if (targets_.empty()) targets_ = Everyone(in_edges_->size());
  return targets_;
}

std::shared_ptr<const Adjacency> LayoutInput::WeightedSimple(
    std::span<const int32_t> in_edge_weights) const {
  return Simplify(in_edges_, effort_, in_edge_weights);
}

Partitioning Partition(std::string_view method, int parts, std::string_view balance,
                       LayoutInput& input) {
  // These would coarsen or sample the graph, only to find that there is nothing to decide.
  const bool is_costly = method == "presample" || method == "embedpart" || method == "multilevel";
  if (parts == 1 && is_costly) method = "hash";
  if (method == "presample") return {PresamplePartition(parts, balance, input)};
  const Weights weights = WeightsFor(balance, input);
  const int32_t vertices = input.in_edges().size();
  if (method == "hash") {
    Owners owners = HashPartition(vertices, parts);
    Rebalance(Adjacency::Edgeless(vertices), weights, parts, input.effort(), owners);
    return {std::move(owners)};
  }
  Partitioning result =
      Unbalanced(method, balance, {input.simple(), weights, parts, input.effort()}, input);
  Rebalance(input.simple(), weights, parts, input.effort(), result.owners);
  return result;
}

void ExtendPartition(int parts, std::string_view balance, LayoutInput& input, Owners& owners) {
  const Weights weights = WeightsFor(balance, input);
  PlaceByNeighbors({input.simple(), weights, parts, input.effort()}, owners);
  Rebalance(input.simple(), weights, parts, input.effort(), owners);
}

Order Reorder(std::string_view method, LayoutInput& input) {
  const int32_t vertices = input.in_edges().size();
  if (method == "native") return Everyone(vertices);
  if (method == "propagation") return PropagationOrder(input.in_edges(), input.effort());
  if (method == "embedpart") {
    constexpr int kVerticesPerCluster = 256;
    constexpr int kMostClusters = 128;
    const std::vector<int32_t> clusters = ClusterEmbeddings(
        input.simple(), input.embeddings, input.targets(),
        std::clamp(vertices / kVerticesPerCluster, 2, kMostClusters), input.effort());
    return SortedBy(vertices, [&](int32_t vertex) { return clusters[vertex]; });
  }
  return Named<Order (*)(const Adjacency&, const Effort&)>(method, {{"random", RandomOrder},
                                                                    {"degree", DegreeOrder},
                                                                    {"hubsort", HubSortOrder},
                                                                    {"hubcluster", HubClusterOrder},
                                                                    {"bfs", BfsOrder},
                                                                    {"dfs", DfsOrder},
                                                                    {"rcm", RcmOrder},
                                                                    {"slashburn", SlashBurnOrder},
                                                                    {"gorder", GorderOrder},
                                                                    {"rabbit", RabbitOrder},
                                                                    {"ldg", LdgOrder},
                                                                    {"metis", MetisOrder},
                                                                    {"minla", MinLaOrder}})(
      input.simple(), input.effort());
}

std::vector<int32_t> RowsWithinParts(const Owners& owners, int parts, const Order& order) {
  std::vector<int32_t> rows(owners.size());
  std::vector<int32_t> sizes(parts);
  for (const int32_t vertex : order) rows[vertex] = sizes[owners[vertex]]++;
  return rows;
}

}  // namespace cleave
