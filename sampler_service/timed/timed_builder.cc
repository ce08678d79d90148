#include "sampler_service/timed/timed_builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/graph/edge_ages.h"
#include "common/graph/parallel.h"
#include "common/graph/waiting.h"
#include "sampler_service/cpu/relation_lists.h"
#include "sampler_service/host_lists.h"

namespace cleave {
namespace {

constexpr int64_t kEntriesPerBlock = 512;

// Lays one of the blocks' arrays end to end.
template <typename T>
void JoinBlocks(std::span<const TimedEdges> blocks, std::vector<T> TimedEdges::* member,
                Array<T>& out) {
  int64_t size = 0;
  for (const TimedEdges& block : blocks) size += std::ssize(block.*member);
  T* next = out.Resize(size);
  for (const TimedEdges& block : blocks) next = std::ranges::copy(block.*member, next).out;
}

void CopyToDevice(const Fragment& host, Fragment& fragment) {
  fragment.destinations = host.destinations;
  fragment.local_sources = host.local_sources;
  fragment.remote_sources = host.remote_sources;
  fragment.send_counts = host.send_counts;
  fragment.receive_counts = host.receive_counts;
  fragment.run_starts = host.run_starts;
  ForEachFragmentArray([&]<typename T>(Array<T> Fragment::* array) {
    (fragment.*array).Assign(std::span((host.*array).data(), (host.*array).size()));
  });
}

// Lists the input rows by vertex, since each learned embedding takes one update.
void ListRepeats(std::span<const int32_t> rows, Batch& batch) {
  std::vector<std::pair<int32_t, int32_t>> order;
  order.reserve(rows.size());
  for (int32_t place = 0; const int32_t row : rows) order.emplace_back(row, place++);
  std::ranges::sort(order);
  HostLists lists;
  std::vector<int32_t> distinct;
  for (size_t i = 0; i < order.size(); ++i) {
    lists.sources.push_back(order[i].second);
    if (i + 1 < order.size() && order[i + 1].first == order[i].first) continue;
    distinct.push_back(order[i].first);
    lists.EndList();
  }
  batch.distinct_rows.Assign(distinct);
  batch.repeats.offsets.Assign(lists.offsets);
  batch.repeats.sources.Assign(lists.sources);
}

}  // namespace

void TimedBuilder::Build(BatchKind kind, int64_t index, const HiddenEdges& hidden, Batch& batch,
                         const std::stop_token& stop) {
  const SamplerNeeds& needs = options_.needs;
  const bool training = kind == BatchKind::kTraining;
  batch.sampled_edges = 0;
  for (int layer = options_.layers() - 1; layer >= 0; --layer) {
    ThrowIfStopped(stop);
    Fragment& fragment = on_host_ ? batch.fragments[layer] : staged_;
    SampleEdges(training, index, layer, hidden);
    ListEdges({kind, index, layer}, fragment, stop);
    batch.sampled_edges +=
        fragment.sources.size() - (needs.replaces_self_loops ? fragment.destinations : 0);
    if (needs.relational) GroupByRelation(fragment);
    if (training && (options_.learns_inputs || needs.NeedsEdgesBySource(layer))) {
      TransposeOnHost(fragment);
    } else {
      fragment.out_offsets.Resize(0);
      fragment.out_edges.Resize(0);
      fragment.out_destinations.Resize(0);
    }
    if (!on_host_) CopyToDevice(staged_, batch.fragments[layer]);
  }
  ListInputs(training, batch);
}

void TimedBuilder::SampleEdges(bool training, int64_t index, int layer, const HiddenEdges& hidden) {
  // The latest edges are no random sample, so an evaluation takes the same ones as training.
  const std::span<const int32_t> fanouts =
      training || options_.time.latest ? options_.fanouts_by_type[options_.layers() - 1 - layer]
                                       : std::span<const int32_t>();
  // Keyed by the step, so that its micro-batches sample what the whole batch would.
  const KeyedRandom random = NeighborRandom(options_.seed, index / options_.micro_batches, layer);
  const std::vector<TimedVertex>& entries = frontier_.entries();
  blocks_.resize(std::max<size_t>(blocks_.size(), entries.size() / kEntriesPerBlock + 1));
  for (TimedEdges& block : blocks_) block.Clear();
  ParallelFor(threads_, std::ssize(entries), kEntriesPerBlock, [&](int64_t begin, int64_t end) {
    TimedSampling sampling(graph_, options_, fanouts, hidden, random);
    for (const auto& [cutoff, vertex] : std::span(entries).subspan(begin, end - begin)) {
      sampling.Sample(graph_.RowOf(vertex), cutoff, blocks_[begin / kEntriesPerBlock]);
    }
  });
}

void TimedBuilder::ListEdges(const FrontierKey& key, Fragment& fragment,
                             const std::stop_token& stop) {
  fragment.destinations = static_cast<int32_t>(frontier_.entries().size());
  JoinBlocks(blocks_, &TimedEdges::sources, fragment.sources);
  JoinBlocks(blocks_, &TimedEdges::weights, fragment.weights);
  JoinBlocks(blocks_, &TimedEdges::ids, fragment.edge_ids);
  JoinBlocks(blocks_, &TimedEdges::ages, fragment.edge_ages);
  const std::span sources(fragment.sources.data(), fragment.sources.size());
  int64_t* offsets = fragment.offsets.Resize(fragment.destinations + 1);
  offsets[0] = 0;
  frontier_.Begin(std::ssize(sources), /*ignores_cutoffs=*/key.layer == 0);
  int32_t destination = 0;
  for (const TimedEdges& block : blocks_) {
    for (const int32_t count : block.counts) {
      const int64_t cutoff = frontier_.entries()[destination].cutoff;
      for (int32_t& source : sources.subspan(offsets[destination], count)) {
        source = frontier_.NumberOf({cutoff, source});
      }
      offsets[destination + 1] = offsets[destination] + count;
      ++destination;
    }
  }
  frontier_.End(key, sources, fragment, stop);
}

// Grouping carries the edges' ids along. Their indices go in the ids' place, and so say where both
// the ids and the ages must move.
void TimedBuilder::GroupByRelation(Fragment& fragment) {
  const SamplerNeeds& needs = options_.needs;
  std::vector<int32_t> types;
  for (const TimedEdges& block : blocks_) {
    types.insert(types.end(), block.types.begin(), block.types.end());
  }
  const std::vector<int64_t> ids = fragment.edge_ids.ToHost();
  const std::vector<int32_t> ages = fragment.edge_ages.ToHost();
  const bool moves = needs.edge_ids || needs.edge_ages;
  int64_t* indices = fragment.edge_ids.Resize(moves ? std::ssize(types) : 0);
  std::iota(indices, indices + fragment.edge_ids.size(), 0);
  GroupByRelationOnCpu({static_cast<int32_t>(options_.types.relations.size()),
                        options_.types.vertex_types(), options_.types.starts.data(), moves},
                       graph_, FrontierRows(fragment.destinations), types, fragment);
  const std::span moved(fragment.edge_ids.data(), fragment.edge_ids.size());
  if (needs.edge_ages) {
    std::ranges::transform(moved, fragment.edge_ages.Resize(std::ssize(moved)), [&](int64_t from) {
      return from == kNoEdgeId ? edge_ages::kNone : ages[from];
    });
  }
  if (!needs.edge_ids) {
    fragment.edge_ids.Resize(0);
    return;
  }
  for (int64_t& id : moved) id = id == kNoEdgeId ? kNoEdgeId : ids[id];
}

std::vector<int32_t> TimedBuilder::FrontierRows(int64_t count) const {
  std::vector<int32_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = graph_.RowOf(frontier_.entries()[i].vertex);
  return rows;
}

void TimedBuilder::ListInputs(bool training, Batch& batch) {
  const std::vector<TimedVertex>& entries = frontier_.entries();
  const std::vector<int32_t> rows = FrontierRows(std::ssize(entries));
  batch.input_rows.Assign(rows);
  std::vector<int64_t> ids(
      training && options_.needs.input_ids ? entries.size() : batch.fragments.front().destinations);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = entries[i].vertex;
  batch.vertex_ids.Assign(ids);
  if (training && options_.learns_inputs) ListRepeats(rows, batch);
}

}  // namespace cleave
