#pragma once

// Batches by stable id, in which form those of different layouts can be compared.

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "tests/engine/host_batch.h"

namespace cleave {

using Ids = std::vector<int64_t>;
// Each destination's sources, by stable id, in the order sampled.
using Block = std::map<int64_t, Ids>;

// Names each part's sources of a layer as its worker would come to hold them: its own rows, then
// those that its peers' shuffle indices send it.
inline std::vector<Ids> SourceIds(const VertexTable& vertices,
                                  const std::vector<HostBatch>& batches, int layer) {
  std::vector<Ids> ids(batches.size());
  for (int part = 0; part < std::ssize(batches); ++part) {
    const Ids owned = VerticesOf(vertices, part);
    for (int32_t i = 0; i < batches[part].fragments[layer].local_sources; ++i) {
      ids[part].push_back(owned.at(batches[part].input_rows.at(i)));
    }
  }
  for (size_t from = 0; from < batches.size(); ++from) {
    const HostFragment& fragment = batches[from].fragments[layer];
    size_t next = 0;
    for (size_t to = 0; to < batches.size(); ++to) {
      EXPECT_EQ(fragment.send_counts[to], batches[to].fragments[layer].receive_counts[from]);
      for (int64_t i = 0; i < fragment.send_counts[to]; ++i) {
        ids[to].push_back(ids[from].at(fragment.send_rows.at(next++)));
      }
    }
  }
  return ids;
}

// A replica's batch by stable id, from the input layer to the targets.
inline std::vector<Block> Blocks(const VertexTable& vertices,
                                 const std::vector<HostBatch>& batches) {
  std::vector<Block> blocks(batches.front().fragments.size());
  for (int layer = 0; layer < std::ssize(blocks); ++layer) {
    const std::vector<Ids> ids = SourceIds(vertices, batches, layer);
    for (size_t part = 0; part < batches.size(); ++part) {
      const HostFragment& fragment = batches[part].fragments[layer];
      for (int32_t i = 0; i < fragment.destinations; ++i) {
        EXPECT_FALSE(blocks[layer].contains(ids[part][i])) << "a destination is computed twice";
        Ids& sources = blocks[layer][ids[part][i]];
        for (int64_t edge = fragment.offsets[i]; edge < fragment.offsets[i + 1]; ++edge) {
          sources.push_back(ids[part].at(fragment.sources[edge]));
        }
      }
    }
  }
  return blocks;
}

struct Sampled {
  Sampled(const TestGraph& graph, int parts, const SamplerOptions& options, int threads = 1,
          const PartOptions& loading = {})
      : vertices(graph.LaidOut(parts, parts + threads)),
        group(graph, vertices, std::vector(parts, Processor{.threads = threads}), options,
              loading) {}

  std::vector<Block> Next(BatchKind kind = BatchKind::kTraining) {
    return Blocks(vertices, NextBatches(group, kind));
  }

  VertexTable vertices;
  SamplerGroup group;
};

inline std::set<int64_t> Destinations(const Block& block) {
  std::set<int64_t> vertices;
  for (const auto& [destination, sources] : block) vertices.insert(destination);
  return vertices;
}

inline std::set<int64_t> BothEnds(const Block& block) {
  std::set<int64_t> vertices = Destinations(block);
  for (const auto& [destination, sources] : block) vertices.insert(sources.begin(), sources.end());
  return vertices;
}

}  // namespace cleave
