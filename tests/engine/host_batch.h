#pragma once

// Batches as plain values, which tests can keep and compare.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "tests/engine/sampler_group.h"

namespace cleave {

template <typename T>
std::vector<T> ReadWith(Allocator& reader, const Array<T>& array) {
  std::vector<T> host(array.size());
  reader.CopyOut(host.data(), array.data(), host.size() * sizeof(T));
  return host;
}

struct HostFragment {
  HostFragment(const Fragment& fragment, Allocator& reader)
      : destinations(fragment.destinations),
        local_sources(fragment.local_sources),
        remote_sources(fragment.remote_sources),
        offsets(ReadWith(reader, fragment.offsets)),
        sources(ReadWith(reader, fragment.sources)),
        weights(ReadWith(reader, fragment.weights)),
        edge_ids(ReadWith(reader, fragment.edge_ids)),
        edge_ages(ReadWith(reader, fragment.edge_ages)),
        out_offsets(ReadWith(reader, fragment.out_offsets)),
        out_edges(ReadWith(reader, fragment.out_edges)),
        out_destinations(ReadWith(reader, fragment.out_destinations)),
        send_rows(ReadWith(reader, fragment.send_rows)),
        send_counts(fragment.send_counts),
        receive_counts(fragment.receive_counts),
        run_starts(fragment.run_starts),
        list_destinations(ReadWith(reader, fragment.list_destinations)) {}

  // Weights are finite and never negative, so equal ones have equal bits.
  bool operator==(const HostFragment&) const = default;

  int32_t destinations;
  int32_t local_sources;
  int32_t remote_sources;
  std::vector<int64_t> offsets;
  std::vector<int32_t> sources;
  std::vector<float> weights;
  std::vector<int64_t> edge_ids;
  std::vector<int32_t> edge_ages;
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
  explicit HostBatch(const Batch& batch) : HostBatch(batch, batch.input_rows.allocator()) {}
  // A worker reads with its own stream, which does not wait for what the sampler has left queued.
  HostBatch(const Batch& batch, Allocator& reader)
      : global_targets(batch.global_targets),
        sampled_edges(batch.sampled_edges),
        more(batch.more),
        input_rows(ReadWith(reader, batch.input_rows)),
        vertex_ids(ReadWith(reader, batch.vertex_ids)),
        target_numbers(ReadWith(reader, batch.target_numbers)),
        link_answers(ReadWith(reader, batch.links.answers)) {
    for (const Fragment& fragment : batch.fragments) fragments.emplace_back(fragment, reader);
    for (const Fragment* fragment : ExtraFragments(batch)) links.emplace_back(*fragment, reader);
  }

  bool operator==(const HostBatch&) const = default;

  int64_t global_targets;
  int64_t sampled_edges;
  bool more;
  std::vector<int32_t> input_rows;
  std::vector<int64_t> vertex_ids;
  std::vector<int32_t> target_numbers;
  std::vector<int32_t> link_answers;
  std::vector<HostFragment> fragments;
  std::vector<HostFragment> links;
};

// Each part's next batch of a kind.
inline std::vector<HostBatch> NextBatches(SamplerGroup& group,
                                          BatchKind kind = BatchKind::kTraining) {
  std::vector<std::future<HostBatch>> pending(group.parts());
  for (int part = 0; part < group.parts(); ++part) {
    pending[part] = std::async(std::launch::async, [&group, part, kind] {
      Sampler& sampler = group[part];
      const std::shared_ptr<Stream> reader = MakeStream(group.processor(part));
      if (kind == BatchKind::kTraining) return HostBatch(sampler.NextTraining(), *reader);
      if (IsChunked(kind)) return HostBatch(sampler.NextChunk(kind), *reader);
      return HostBatch(sampler.Evaluation(kind), *reader);
    });
  }
  std::vector<HostBatch> batches;
  batches.reserve(pending.size());
  for (auto& batch : pending) batches.push_back(batch.get());
  return batches;
}

// One part's first training batches. Each is read as late as `held` allows, when it has been
// followed by `held - 1` more, as a worker that queues steps ahead reads it.
inline std::vector<HostBatch> ReadLate(SamplerGroup& group, int part, int64_t steps, int held) {
  const std::shared_ptr<Stream> reader = MakeStream(group.processor(part));
  std::vector<const Batch*> taken;
  std::vector<HostBatch> read;
  for (int64_t step = 0; step < steps; ++step) {
    while (std::ssize(taken) < std::min(steps, step + held)) {
      taken.push_back(&group[part].NextTraining());
    }
    read.emplace_back(*taken[step], *reader);
  }
  return read;
}

// The same for all parts, by part and then by step.
inline std::vector<std::vector<HostBatch>> HeldBatches(SamplerGroup& group,
                                                       const SamplerOptions& options) {
  std::vector<std::future<std::vector<HostBatch>>> pending(group.parts());
  for (int part = 0; part < group.parts(); ++part) {
    pending[part] = std::async(std::launch::async, ReadLate, std::ref(group), part, options.steps,
                               options.prefetch.held);
  }
  std::vector<std::vector<HostBatch>> batches;
  batches.reserve(pending.size());
  for (auto& own : pending) batches.push_back(own.get());
  return batches;
}

}  // namespace cleave
