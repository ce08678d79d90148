// Edge ids and relational lists, against a plain list of each vertex's typed, weighted in-edges.

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <tuple>

#include "tests/engine/test_devices.h"
#include "tests/sampler_service/blocks.h"

namespace cleave {
namespace {

// The parameter names the device.
class EdgeColumnsTest : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int32_t kSize = 90;
  static constexpr int32_t kEdgeTypes = 3;
  using IdsByDestination = std::map<int64_t, Ids>;

  void SetUp() override { NeedDevice(GetParam()); }

  // Types ascend along a vertex's edges, as in the store. Each edge of a vertex has its own weight.
  int32_t TypeAt(int64_t vertex, int64_t place) const {
    return static_cast<int32_t>(place * kEdgeTypes / std::ssize(graph_.in_edges[vertex]));
  }
  static float WeightAt(int64_t place) { return static_cast<float>(1 + place); }

  // An edge at a time, so that places must be counted across chunks.
  void Read(const VertexTable& vertices, int part, const TakeTopology& take) const {
    for (int64_t vertex = 0; vertex < kSize; ++vertex) {
      if (vertices.owners[vertex] != part) continue;
      const Ids& sources = graph_.in_edges[vertex];
      take({Ids{std::ssize(sources)}, {}});
      for (int64_t place = 0; place < std::ssize(sources); ++place) {
        const int32_t type = TypeAt(vertex, place);
        const float weight = WeightAt(place);
        TopologyChunk chunk{{}, {&sources[place], 1}};
        chunk.columns.Set<edge_column::Type>({&type, 1});
        chunk.columns.Set<edge_column::Weight>({&weight, 1});
        take(chunk);
      }
    }
  }

  SamplerGroup MakeGroup(const VertexTable& vertices, int parts, const std::string& device) const {
    // Most edges overflow the budget: into a file for the CPU, and otherwise into pinned memory.
    PartOptions loading{.self_loops = kSize, .budget = {600, device == "cpu"}};
    if (!options_.fanouts_by_type.empty()) {
      loading.columns = EdgeColumnSet().With<edge_column::Type>().With<edge_column::Weight>();
    }
    return {[&](int part, const TakeTopology& take) { Read(vertices, part, take); }, vertices,
            std::vector(parts, TestedProcessor(device, /*threads=*/1)), options_, loading};
  }

  std::vector<HostBatch> Build(const VertexTable& vertices, int parts, BatchKind kind) const {
    SamplerGroup group = MakeGroup(vertices, parts, GetParam());
    return NextBatches(group, kind);
  }

  // Checks that each id names a stored edge with the fragment's two ends, and returns the ids.
  IdsByDestination CheckedIds(int parts, BatchKind kind, int layer) const {
    const VertexTable vertices = graph_.LaidOut(parts, parts);
    const std::vector<HostBatch> batches = Build(vertices, parts, kind);
    const std::vector<Ids> names = SourceIds(vertices, batches, layer);
    IdsByDestination ids;
    for (int part = 0; part < parts; ++part) {
      const HostFragment& fragment = batches[part].fragments[layer];
      EXPECT_EQ(fragment.edge_ids.size(), fragment.sources.size());
      for (size_t list = 0; list + 1 < fragment.offsets.size(); ++list) {
        const int64_t destination =
            names[part][options_.needs.relational ? fragment.list_destinations[list] : list];
        for (int64_t edge = fragment.offsets[list]; edge < fragment.offsets[list + 1]; ++edge) {
          const int64_t id = fragment.edge_ids.at(edge);
          ids[destination].push_back(id);
          const int64_t source = names[part][fragment.sources[edge]];
          if (id == kNoEdgeId) {
            EXPECT_EQ(source, destination);
          } else {
            EXPECT_EQ(source, graph_.in_edges[destination].at(id - EdgeId(destination, 0)));
          }
        }
      }
    }
    return ids;
  }

  // Every stored edge that the model keeps, once, after any added loop and before any root.
  IdsByDestination AllIds() const {
    IdsByDestination ids;
    const SamplerNeeds& needs = options_.needs;
    for (int32_t vertex = 0; vertex < kSize; ++vertex) {
      if (needs.replaces_self_loops) ids[vertex].push_back(kNoEdgeId);
      for (int32_t place = 0; place < std::ssize(graph_.in_edges[vertex]); ++place) {
        if (needs.replaces_self_loops && graph_.in_edges[vertex][place] == vertex) continue;
        ids[vertex].push_back(EdgeId(vertex, place));
      }
      if (needs.relational) ids[vertex].push_back(kNoEdgeId);
    }
    return ids;
  }

  void ExpectStableIds(const SamplerNeeds& needs) {
    options_.needs = needs;
    options_.needs.edge_ids = true;
    EXPECT_EQ(CheckedIds(3, BatchKind::kPrediction, 0), AllIds());
    const IdsByDestination expected = CheckedIds(1, BatchKind::kTraining, 0);
    for (const int parts : {2, 5}) EXPECT_EQ(CheckedIds(parts, BatchKind::kTraining, 0), expected);
  }

  // Source, destination and weight, for each edge of each list of each run.
  using Runs = std::vector<std::vector<std::vector<std::tuple<int64_t, int64_t, float>>>>;

  static Runs RunsOf(const HostFragment& fragment, const Ids& names) {
    Runs runs(fragment.run_starts.size() - 1);
    for (size_t run = 0; run < runs.size(); ++run) {
      for (int64_t list = fragment.run_starts[run]; list < fragment.run_starts[run + 1]; ++list) {
        auto& edges = runs[run].emplace_back();
        for (int64_t edge = fragment.offsets[list]; edge < fragment.offsets[list + 1]; ++edge) {
          edges.emplace_back(names[fragment.sources[edge]], names[fragment.list_destinations[list]],
                             fragment.weights.at(edge));
        }
      }
    }
    return runs;
  }

  // Each list takes the weighted mean of all its edges.
  Runs PlainRuns(std::span<const int64_t> destinations) const {
    Runs runs(kEdgeTypes + options_.types.vertex_types());
    for (const int64_t vertex : destinations) {
      std::map<int32_t, Ids> places_by_type;
      for (int64_t place = 0; place < std::ssize(graph_.in_edges[vertex]); ++place) {
        places_by_type[TypeAt(vertex, place)].push_back(place);
      }
      for (const auto& [type, places] : places_by_type) {
        auto& edges = runs[type].emplace_back();
        for (const int64_t place : places) {
          edges.emplace_back(graph_.in_edges[vertex][place], vertex,
                             WeightAt(place) / static_cast<float>(places.size()));
        }
      }
      runs[kEdgeTypes + options_.types.TypeOf(vertex)].push_back({{vertex, vertex, 1.0F}});
    }
    return runs;
  }

  const TestGraph graph_ = RandomGraph(kSize, 9, 3);
  SamplerOptions options_{
      .fanouts = {3, 2},
      .batch_size = 20,
      .steps = 1,
      .types = {{0, 40, 40, kSize}, std::vector<GraphTypes::Relation>(kEdgeTypes)}};
};

TEST_P(EdgeColumnsTest, IdsNameStoredEdgesUnderAnyLayout) {
  for (const SamplerType& sampler : AllSamplers()) {
    options_.sampler = sampler;
    for (const SamplerNeeds& needs : {kSageNeeds, kGcnNeeds}) ExpectStableIds(needs);
  }
}

TEST_P(EdgeColumnsTest, SoDoTheyWithFanoutsByType) {
  options_.fanouts_by_type = {{1, 2, kAllNeighbors}, {2, 0, 1}};
  for (const SamplerNeeds& needs : {kSageNeeds, kGcnNeeds, kRgcnNeeds}) ExpectStableIds(needs);
}

TEST_P(EdgeColumnsTest, IdsCostNothingUnlessAskedFor) {
  Sampled plain(graph_, 1, options_);
  for (const TieredBytes& column : plain.group.graph(0).columns) EXPECT_EQ(column.size(), 0);
  const std::vector<HostBatch> batches = Build(graph_.LaidOut(1, 1), 1, BatchKind::kTraining);
  for (const HostFragment& fragment : batches[0].fragments) EXPECT_TRUE(fragment.edge_ids.empty());
}

TEST_P(EdgeColumnsTest, RelationalListsGroupEdgesByTypeAndRootsByVertexType) {
  options_.needs = {.edge_weights = true, .relational = true};
  options_.fanouts_by_type.assign(2, std::vector(kEdgeTypes, kAllNeighbors));
  const VertexTable vertices = graph_.LaidOut(3, 1);
  const std::vector<HostBatch> batches = Build(vertices, 3, BatchKind::kTraining);
  const std::vector<Ids> names = SourceIds(vertices, batches, 1);
  for (int part = 0; part < 3; ++part) {
    const HostFragment& fragment = batches[part].fragments[1];
    EXPECT_EQ(RunsOf(fragment, names[part]),
              PlainRuns(std::span(names[part]).first(fragment.destinations)));

    Ids by_source(fragment.sources.size());
    std::iota(by_source.begin(), by_source.end(), 0);
    std::ranges::stable_sort(by_source, {}, [&](int64_t edge) { return fragment.sources[edge]; });
    ASSERT_EQ(fragment.out_edges, by_source);
    for (size_t i = 0; i < by_source.size(); ++i) {
      EXPECT_EQ(
          fragment.out_destinations[i] + 1,
          std::ranges::upper_bound(fragment.offsets, by_source[i]) - fragment.offsets.begin());
    }
  }
}

TEST_P(EdgeColumnsTest, RelationalAndWeightedBatchesStayIntactWhileTwoAreHeld) {
  const VertexTable vertices = graph_.LaidOut(2, 1);
  options_.fanouts_by_type = {{1, 2, kAllNeighbors}, {2, 0, 1}};
  options_.steps = 9;
  options_.learns_inputs = true;
  const auto batches = [&](const std::string& device, int held) {
    options_.prefetch.held = held;
    SamplerGroup group = MakeGroup(vertices, 2, device);
    return HeldBatches(group, options_);
  };
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const SimulatedSchedule schedule(seed);
    options_.needs = {.edge_weights = true, .relational = seed % 2 == 0, .edge_ids = true};
    EXPECT_TRUE(batches(GetParam(), /*held=*/2) == batches("cpu", /*held=*/1)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, EdgeColumnsTest, testing::Values("cpu", "simulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

TEST(RelationalMicroBatchTest, CountEachSampledEdgeOnce) {
  const TestGraph graph = RandomGraph(60, 6, 2);
  SamplerOptions options{.needs = kRgcnNeeds,
                         .fanouts = {3, 3},
                         .batch_size = 30,
                         .steps = 1,
                         .types = {{0, 60}, {GraphTypes::Relation()}},
                         .fanouts_by_type = {{3}, {3}}};
  Sampled whole(graph, 1, options);
  options.micro_batches = 3;
  Sampled cut(graph, 1, options);
  int64_t edges = 0;
  for (int index = 0; index < 3; ++index) edges += cut.group[0].NextTraining().sampled_edges;
  EXPECT_EQ(edges, whole.group[0].NextTraining().sampled_edges);
}

}  // namespace
}  // namespace cleave
