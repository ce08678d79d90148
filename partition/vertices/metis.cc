#include <metis.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <new>
#include <random>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "partition/vertices/partitioners.h"

// METIS draws from the C library's one generator, and so does gRPC, whose calls would change a
// layout. These stand in for it throughout the program, with a generator for each thread.
static thread_local std::minstd_rand thread_generator;  // NOLINT(bugprone-random-generator-seed)
extern "C" int rand() noexcept { return static_cast<int>(thread_generator()); }
extern "C" void srand(unsigned seed) noexcept { thread_generator.seed(seed); }

namespace cleave {
namespace {

static_assert(std::is_same_v<idx_t, int32_t>);

// With fewer, METIS leaves parts empty and can complain on standard output.
constexpr int64_t kMinVerticesPerPart = 8;
// Sums of weights must fit its integers, even doubled.
constexpr int64_t kMostWeight = 1 << 29;

// How many adjacency entries METIS can be given within the memory budget.
int64_t MostEntries(const Adjacency& graph, const Effort& effort) {
  // METIS's use of memory, with its ever coarser copies of the graph.
  constexpr int64_t kBytesPerVertex = 100;
  constexpr int64_t kBytesPerEntry = 56;
  return std::min(kMostWeight,
                  (effort.memory_bytes - kBytesPerVertex * graph.size()) / kBytesPerEntry);
}

struct MetisGraph {
  std::vector<idx_t> offsets = {0};
  std::vector<idx_t> neighbors;
  std::vector<idx_t> edge_weights;
};

// Ranks edges by weight, and equal ones at random but alike from both ends.
uint64_t RankOf(int32_t one, int32_t other, int32_t weight) {
  const KeyedRandom random = LayoutRandom().With(std::min(one, other));
  return static_cast<uint64_t>(weight) << 32 | random.Bits(std::max(one, other));
}

// The least rank that leaves no more entries than fit.
uint64_t LeastRank(const Adjacency& graph, const Effort& effort) {
  if (FitsMetis(graph, effort)) return 0;
  Adjacency::Reader lists(graph);
  int64_t spare = std::max<int64_t>(0, MostEntries(graph, effort));
  uint64_t least = 0;
  constexpr int kIgnoredBits = 16;  // The rank's lowest bits, which only break ties.
  // A radix select, from the top byte. Ranks that begin above `least` are kept, and counted off.
  for (int shift = 56; shift >= kIgnoredBits; shift -= 8) {
    std::array<int64_t, 256> counts = {};
    for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
      const Adjacency::List list = lists[vertex];
      for (size_t i = 0; i < list.size(); ++i) {
        const uint64_t rank = RankOf(vertex, list.neighbors[i], list.Weight(i));
        if ((rank ^ least) >> shift < counts.size()) ++counts[rank >> shift & 255];
      }
    }
    uint64_t byte = 255;
    while (byte > 0 && counts[byte] <= spare) spare -= counts[byte--];
    least |= byte << shift;
  }
  return least + (1 << kIgnoredBits);
}

MetisGraph Convert(const Adjacency& graph, const Effort& effort) {
  const uint64_t least = LeastRank(graph, effort);
  Adjacency::Reader lists(graph);
  MetisGraph converted;
  if (least == 0) converted.neighbors.reserve(graph.entries());
  int64_t total = 0;
  for (int32_t vertex = 0; vertex < graph.size(); ++vertex) {
    const Adjacency::List list = lists[vertex];
    for (size_t i = 0; i < list.size(); ++i) {
      if (least > 0 && RankOf(vertex, list.neighbors[i], list.Weight(i)) < least) continue;
      converted.neighbors.push_back(list.neighbors[i]);
      if (graph.weighted()) converted.edge_weights.push_back(list.Weight(i));
      total += list.Weight(i);
    }
    converted.offsets.push_back(static_cast<idx_t>(converted.neighbors.size()));
  }
  const int64_t divisor = total / kMostWeight + 1;
  for (idx_t& weight : converted.edge_weights) weight = (weight + divisor - 1) / divisor;
  return converted;
}

// METIS ends up with empty graphs to bisect if a few vertices hold most of a constraint. So the
// heaviest count for less, and a constraint that is then still too coarse is left out.
std::vector<idx_t> Convert(const Weights& weights, int parts) {
  const std::vector<int64_t> totals = weights.Totals();
  const auto scaled = [&](int32_t vertex, int constraint) {
    const int64_t divisor = totals[constraint] / kMostWeight + 1;
    const int64_t most = totals[constraint] / (kMinVerticesPerPart * parts);
    return (std::min<int64_t>(weights[vertex][constraint], most) + divisor - 1) / divisor;
  };
  std::vector<int> kept;
  for (int constraint = 0; constraint < weights.constraints(); ++constraint) {
    int64_t total = 0;
    int64_t heaviest = 0;
    for (int32_t vertex = 0; vertex < weights.size(); ++vertex) {
      total += scaled(vertex, constraint);
      heaviest = std::max(heaviest, scaled(vertex, constraint));
    }
    constexpr int kLeastHeaviestPerPart = 4;  // A part's share, in multiples of the heaviest.
    if (total > kLeastHeaviestPerPart * heaviest * parts) kept.push_back(constraint);
  }
  std::vector<idx_t> converted;
  for (int32_t vertex = 0; vertex < weights.size(); ++vertex) {
    for (const int constraint : kept) converted.push_back(scaled(vertex, constraint));
  }
  if (converted.empty()) converted.assign(weights.size(), 1);
  return converted;
}

}  // namespace

bool FitsMetis(const Adjacency& graph, const Effort& effort) {
  return graph.entries() <= MostEntries(graph, effort);
}

Owners MetisPartition(const PartitionProblem& problem, int tries) {
  idx_t vertices = problem.graph.size();
  idx_t parts = problem.parts;
  if (parts == 1 || vertices < kMinVerticesPerPart * parts) return LdgPartition(problem);
  MetisGraph graph = Convert(problem.graph, problem.effort);
  if (graph.neighbors.empty()) return LdgPartition(problem);
  std::vector<idx_t> weights = Convert(problem.weights, parts);
  auto constraints = static_cast<idx_t>(weights.size() / vertices);

  // METIS swaps the process's signal handlers while it runs.
  static std::mutex metis_mutex;
  const std::lock_guard lock(metis_mutex);
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = 1;
  options[METIS_OPTION_NCUTS] = tries;
  options[METIS_OPTION_UFACTOR] = static_cast<idx_t>(1000 * (problem.weights.imbalance() - 1)) - 1;
  idx_t cut = 0;
  Owners owners(vertices);
  const int result = METIS_PartGraphKway(
      &vertices, &constraints, graph.offsets.data(), graph.neighbors.data(), weights.data(),
      nullptr, graph.edge_weights.empty() ? nullptr : graph.edge_weights.data(), &parts, nullptr,
      nullptr, options.data(), &cut, owners.data());
  if (result == METIS_ERROR_MEMORY) throw std::bad_alloc();
  if (result != METIS_OK) throw std::runtime_error("METIS returned " + std::to_string(result));
  return owners;
}

}  // namespace cleave
