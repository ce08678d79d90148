#include "partition/partitioner.h"

#include <metis.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <numeric>
#include <random>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/graph/keyed_random.h"

// METIS draws from the C library's one generator, and so does gRPC, whose calls would change a
// layout. These stand in for it throughout the program, with a generator for each thread.
static thread_local std::minstd_rand thread_generator;  // NOLINT(bugprone-random-generator-seed)
extern "C" int rand() noexcept { return static_cast<int>(thread_generator()); }
extern "C" void srand(unsigned seed) noexcept { thread_generator.seed(seed); }

namespace cleave {
namespace {

static_assert(std::is_same_v<idx_t, int32_t>);

constexpr int64_t kMaxMetisCount = std::numeric_limits<idx_t>::max();
constexpr idx_t kMetisSeed = 1;
// With fewer, METIS leaves parts empty and can complain on standard output.
constexpr int64_t kMinVerticesPerPart = 8;

// Each edge once in each direction, without loops, as METIS requires.
struct SimpleGraph {
  std::vector<idx_t> offsets;
  std::vector<idx_t> neighbors;
};

absl::Status TooLarge(int64_t count, std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("the graph has ", count, " ", what,
                                                 ", but METIS takes at most ", kMaxMetisCount,
                                                 "; set parallel.partitioner: hash"));
}

Layout NumberRows(std::vector<int32_t> owners, int parts) {
  std::vector<int32_t> rows(owners.size());
  std::vector<int32_t> sizes(parts);
  for (size_t vertex = 0; vertex < owners.size(); ++vertex) rows[vertex] = sizes[owners[vertex]]++;
  return {std::move(owners), std::move(rows)};
}

Layout EqualRanges(int64_t vertex_count, int parts) {
  std::vector<int32_t> owners(vertex_count);
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
    owners[vertex] = static_cast<int32_t>(vertex * parts / vertex_count);
  }
  return NumberRows(std::move(owners), parts);
}

absl::StatusOr<SimpleGraph> Symmetrize(std::span<const int64_t> offsets,
                                       std::span<const int64_t> sources) {
  const int64_t vertex_count = std::ssize(offsets) - 1;
  const auto for_each_direction = [&](auto visit) {
    for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
      for (int64_t edge = offsets[vertex]; edge < offsets[vertex + 1]; ++edge) {
        if (sources[edge] == vertex) continue;
        visit(vertex, sources[edge]);
        visit(sources[edge], vertex);
      }
    }
  };
  // Counts, then the end of each list, and once the lists are filled backwards, their starts.
  std::vector<int64_t> bounds(vertex_count + 1);
  for_each_direction([&](int64_t from, int64_t) { ++bounds[from]; });
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  SimpleGraph graph{std::vector<idx_t>(vertex_count + 1), std::vector<idx_t>(bounds.back())};
  for_each_direction(
      [&](int64_t from, int64_t to) { graph.neighbors[--bounds[from]] = static_cast<idx_t>(to); });

  // Sorting also makes the layout independent of the order of a vertex's edges.
  int64_t kept = 0;
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
    const auto begin = graph.neighbors.begin() + bounds[vertex];
    const auto end = graph.neighbors.begin() + bounds[vertex + 1];
    std::sort(begin, end);
    for (const idx_t neighbor : std::span(begin, std::unique(begin, end))) {
      graph.neighbors[kept++] = neighbor;
    }
    if (kept > kMaxMetisCount) return TooLarge(kept, "or more edges, counting both directions");
    graph.offsets[vertex + 1] = static_cast<idx_t>(kept);
  }
  graph.neighbors.resize(kept);
  graph.neighbors.shrink_to_fit();
  return graph;
}

absl::StatusOr<Layout> RunMetis(SimpleGraph& graph, idx_t parts) {
  // METIS swaps the process's signal handlers while it runs.
  static std::mutex metis_mutex;
  const std::lock_guard lock(metis_mutex);

  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = kMetisSeed;
  auto vertex_count = static_cast<idx_t>(graph.offsets.size() - 1);
  idx_t constraints = 1;
  idx_t cut = 0;
  std::vector<int32_t> owners(vertex_count);
  const int result = METIS_PartGraphKway(&vertex_count, &constraints, graph.offsets.data(),
                                         graph.neighbors.data(), nullptr, nullptr, nullptr, &parts,
                                         nullptr, nullptr, options.data(), &cut, owners.data());
  if (result == METIS_ERROR_MEMORY) {
    return absl::ResourceExhaustedError("METIS ran out of memory; set parallel.partitioner: hash");
  }
  if (result != METIS_OK) return absl::InternalError(absl::StrCat("METIS returned ", result));
  return NumberRows(std::move(owners), parts);
}

}  // namespace

Layout HashPartition(int64_t vertex_count, int parts) {
  const KeyedRandom random(0, Purpose::kHashPartition);
  std::vector<int32_t> owners(vertex_count);
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
    owners[vertex] = static_cast<int32_t>(random.Below(parts, vertex));
  }
  return NumberRows(std::move(owners), parts);
}

absl::StatusOr<Layout> MetisPartition(std::span<const int64_t> offsets,
                                      std::span<const int64_t> sources, int parts) {
  if (offsets.empty()) return Layout{};
  const int64_t vertex_count = std::ssize(offsets) - 1;
  if (vertex_count > kMaxMetisCount) return TooLarge(vertex_count, "vertices");
  if (offsets.back() > kMaxMetisCount) return TooLarge(offsets.back(), "edges");
  if (parts == 1 || vertex_count < kMinVerticesPerPart * parts) {
    return EqualRanges(vertex_count, parts);
  }
  absl::StatusOr<SimpleGraph> graph = Symmetrize(offsets, sources);
  if (!graph.ok()) return graph.status();
  if (graph->neighbors.empty()) return EqualRanges(vertex_count, parts);
  return RunMetis(*graph, parts);
}

}  // namespace cleave
