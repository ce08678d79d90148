#pragma once

// Batches as plain values, which tests can keep and compare.

#include <cstdint>
#include <future>
#include <vector>

#include "common/graph/batch.h"
#include "tests/engine/sampler_group.h"

namespace cleave {

struct HostFragment {
  explicit HostFragment(const Fragment& fragment)
      : destinations(fragment.destinations),
        local_sources(fragment.local_sources),
        remote_sources(fragment.remote_sources),
        offsets(fragment.offsets.ToHost()),
        sources(fragment.sources.ToHost()),
        weights(fragment.weights.ToHost()),
        edge_ids(fragment.edge_ids.ToHost()),
        out_offsets(fragment.out_offsets.ToHost()),
        out_edges(fragment.out_edges.ToHost()),
        out_destinations(fragment.out_destinations.ToHost()),
        send_rows(fragment.send_rows.ToHost()),
        send_counts(fragment.send_counts),
        receive_counts(fragment.receive_counts),
        run_starts(fragment.run_starts),
        list_destinations(fragment.list_destinations.ToHost()) {}

  // Weights are positive and finite, so equal ones have equal bits.
  bool operator==(const HostFragment&) const = default;

  int32_t destinations;
  int32_t local_sources;
  int32_t remote_sources;
  std::vector<int64_t> offsets;
  std::vector<int32_t> sources;
  std::vector<float> weights;
  std::vector<int64_t> edge_ids;
  std::vector<int64_t> out_offsets;
  std::vector<int64_t> out_edges;
  std::vector<int32_t> out_destinations;
  std::vector<int32_t> send_rows;
  std::vector<int64_t> send_counts;
  std::vector<int64_t> receive_counts;
  std::vector<int64_t> run_starts;
  std::vector<int32_t> list_destinations;
};

struct HostBatch {
  explicit HostBatch(const Batch& batch)
      : global_targets(batch.global_targets),
        sampled_edges(batch.sampled_edges),
        more(batch.more),
        input_rows(batch.input_rows.ToHost()),
        vertex_ids(batch.vertex_ids.ToHost()),
        fragments(batch.fragments.begin(), batch.fragments.end()) {}

  bool operator==(const HostBatch&) const = default;

  int64_t global_targets;
  int64_t sampled_edges;
  bool more;
  std::vector<int32_t> input_rows;
  std::vector<int64_t> vertex_ids;
  std::vector<HostFragment> fragments;
};

// Each part's next batch of a kind.
inline std::vector<HostBatch> NextBatches(SamplerGroup& group,
                                          BatchKind kind = BatchKind::kTraining) {
  std::vector<std::future<HostBatch>> pending(group.parts());
  for (int part = 0; part < group.parts(); ++part) {
    pending[part] = std::async(std::launch::async, [&sampler = group[part], kind] {
      if (kind == BatchKind::kTraining) return HostBatch(sampler.NextTraining());
      if (IsChunked(kind)) return HostBatch(sampler.NextChunk(kind));
      return HostBatch(sampler.Evaluation(kind));
    });
  }
  std::vector<HostBatch> batches;
  batches.reserve(pending.size());
  for (auto& batch : pending) batches.push_back(batch.get());
  return batches;
}

}  // namespace cleave
