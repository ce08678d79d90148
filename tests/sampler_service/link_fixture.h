#pragma once

// Link prediction's batches over a list of typed edges, read back as edges between vertices.

#include <gtest/gtest.h>

#include <future>
#include <set>
#include <tuple>

#include "tests/engine/host_batch.h"
#include "tests/engine/test_devices.h"

namespace cleave {

// Source, destination and type.
using Triple = std::tuple<int32_t, int32_t, int32_t>;

// What all the parts have of one step.
struct SeenStep {
  bool operator==(const SeenStep&) const = default;

  std::multiset<Triple> targets;
  std::multiset<Triple> negatives;
  std::vector<std::multiset<Triple>> sampled;  // By layer.
};

// The parameter names the device.
class LinkTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { NeedDevice(GetParam()); }

  ScanEdges Scan() const {
    return [this](const TakeEdge& take) { std::ranges::for_each(edges_, take); };
  }

  EdgeSplit SettledSplit() const {
    EdgeSplit split(types_, targets_, {.rule = rule_, .scores_by_type = true});
    split.Settle(Scan());
    return split;
  }

  // Also puts the edges in the store's order.
  VertexTable LayOut(int parts) {
    std::ranges::sort(edges_, {}, [](const TypedEdge& edge) {
      return std::tuple(edge.destination, edge.type, edge.time, edge.source);
    });
    VertexTable vertices = TestGraph(types_.starts.back(), Split::kNone).LaidOut(parts, 5);
    for (const TypedEdge& edge : edges_) ++vertices.degrees[edge.destination];
    return vertices;
  }

  SamplerGroup MakeGroup(const VertexTable& vertices, int parts, const std::string& device) const {
    const EdgeSplit split = SettledSplit();
    SamplerOptions options = options_;
    options.types = types_;
    options.fanouts.resize(options.fanouts_by_type.size());
    options.links.training = std::make_shared<TrainingEdges>(split, Scan());
    const EdgeColumnSet columns = EdgeColumnSet().With<edge_column::Type>();
    return {[&](int part, const TakeTopology& take) { Read(vertices, part, take); }, vertices,
            std::vector(parts, TestedProcessor(device, /*threads=*/1)), options,
            PartOptions{.columns = columns, .split = &split}};
  }

  // Checks every array of every batch against the CPU's, while the device's sampler holds two.
  void ExpectTheCpuBatches(int parts) {
    const VertexTable vertices = LayOut(parts);
    const auto batches = [&](const std::string& device, int held) {
      options_.prefetch.held = held;
      SamplerGroup group = MakeGroup(vertices, parts, device);
      return HeldBatches(group, options_);
    };
    EXPECT_TRUE(batches(GetParam(), /*held=*/2) == batches("cpu", /*held=*/1));
  }

  std::vector<SeenStep> Sample(int parts, const std::string& device = GetParam()) {
    const VertexTable vertices = LayOut(parts);
    SamplerGroup group = MakeGroup(vertices, parts, device);
    std::vector<SeenStep> steps;
    while (std::ssize(steps) < options_.steps) {
      std::vector<std::future<const Batch*>> coming(parts);
      for (int part = 0; part < parts; ++part) {
        coming[part] =
            std::async(std::launch::async, [&, part] { return &group[part].NextTraining(); });
      }
      std::vector<const Batch*> batches(parts);
      std::ranges::transform(coming, batches.begin(), &std::future<const Batch*>::get);
      steps.push_back(See(batches, vertices));
    }
    return steps;
  }

  std::vector<TypedEdge> edges_;
  GraphTypes types_;
  std::vector<bool> targets_;
  EdgeSplit::Rule rule_ = EdgeSplit::Rule::kStored;
  SamplerOptions options_{.needs = kRgcnNeeds, .fanouts = {}};

 private:
  void Read(const VertexTable& vertices, int part, const TakeTopology& take) const {
    auto next = edges_.begin();
    for (int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
      const bool owned = vertices.owners[vertex] == part;
      if (owned) take({std::array{int64_t{vertices.degrees[vertex]}}, {}});
      for (; next != edges_.end() && next->destination == vertex; ++next) {
        if (!owned) continue;
        const int64_t source = next->source;
        TopologyChunk chunk{{}, {&source, 1}};
        chunk.columns.Set<edge_column::Weight>({&next->weight, 1});
        chunk.columns.Set<edge_column::Type>({&next->type, 1});
        chunk.columns.Set<edge_column::StoredSplit>({&next->split, 1});
        take(chunk);
      }
    }
  }

  // The vertex of each source of one part's fragment, by way of the others' shuffle indices.
  template <typename FragmentOf>
  static std::vector<int32_t> SourcesOf(const std::vector<const Batch*>& batches,
                                        const VertexTable& vertices, int part,
                                        FragmentOf fragment_of) {
    const auto local = [&](int own) {
      const std::vector<int64_t> by_row = VerticesOf(vertices, own);
      std::vector<int32_t> rows =
          batches[own]->input_rows.ToHost(0, fragment_of(*batches[own]).local_sources);
      for (int32_t& row : rows) row = static_cast<int32_t>(by_row[row]);
      return rows;
    };
    std::vector<int32_t> all = local(part);
    for (int peer = 0; peer < std::ssize(batches); ++peer) {
      const Fragment& theirs = fragment_of(*batches[peer]);
      const std::vector<int32_t> sent = local(peer);
      const int64_t first =
          std::reduce(theirs.send_counts.begin(), theirs.send_counts.begin() + part);
      for (const int32_t row : theirs.send_rows.ToHost(first, theirs.send_counts[part])) {
        all.push_back(sent[row]);
      }
    }
    return all;
  }

  void SeeLayer(const Fragment& fragment, const std::vector<int32_t>& names,
                std::multiset<Triple>& sampled) const {
    const std::vector<int64_t> offsets = fragment.offsets.ToHost();
    const std::vector<int32_t> sources = fragment.sources.ToHost();
    const std::vector<int32_t> destinations = fragment.list_destinations.ToHost();
    for (int32_t type = 0; type < std::ssize(types_.relations); ++type) {
      for (int64_t list = fragment.run_starts[type]; list < fragment.run_starts[type + 1]; ++list) {
        for (int64_t edge = offsets[list]; edge < offsets[list + 1]; ++edge) {
          sampled.emplace(names[sources[edge]], names[destinations[list]], type);
        }
      }
    }
  }

  SeenStep See(const std::vector<const Batch*>& batches, const VertexTable& vertices) const {
    SeenStep step;
    step.sampled.resize(options_.fanouts_by_type.size());
    for (int part = 0; const Batch* batch : batches) {
      for (size_t layer = 0; layer < step.sampled.size(); ++layer) {
        const auto of_layer = [&](const Batch& own) -> const Fragment& {
          return own.fragments[layer];
        };
        SeeLayer(of_layer(*batch), SourcesOf(batches, vertices, part, of_layer),
                 step.sampled[layer]);
      }
      const std::vector<int32_t> names =
          SourcesOf(batches, vertices, part++,
                    [](const Batch& own) -> const Fragment& { return own.links.anchors; });
      const std::vector<int32_t> anchors = batch->links.anchors.sources.ToHost();
      const std::vector<int32_t> types = batch->links.relations.sources.ToHost();
      const size_t each = 1 + options_.links.negatives;
      for (size_t i = 0; const int32_t candidate : batch->links.candidates.sources.ToHost()) {
        (i % each == 0 ? step.targets : step.negatives)
            .emplace(names[anchors[i / each]], names[candidate], types[i / each]);
        ++i;
      }
    }
    return step;
  }
};

}  // namespace cleave
