#pragma once

// The FragmentBuilder of every GPU, written against the Grid of sampling_grid.h. It builds a whole
// group of batches with each launch, as group_layout.h describes.
//
// The host waits for the device only where it needs a size or a list: twice a layer, for the counts
// of edges and of new sources. A graph in several parts adds two waits, for the remote sources, and
// a relational model one. None of that grows with the group.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "sampler_service/fragment_builder.h"
#include "sampler_service/gpu/edge_kernels.h"
#include "sampler_service/gpu/group_layout.h"
#include "sampler_service/gpu/relation_sorter.h"
#include "sampler_service/gpu/source_set.h"
#include "sampler_service/gpu/transpose.h"

namespace cleave {

// A fragment's `sources` hold stable ids at first, then a SourceSet's slots, and in the end source
// numbers. Methods that launch kernels are public because nvcc allows a kernel's lambda in no
// others. They copy members to locals first, since `this` points to the host's memory.
template <typename Grid>
class GpuBuilder final : public FragmentBuilder {
 public:
  GpuBuilder(const GraphPart& graph, std::shared_ptr<Stream> stream)
      : graph_(graph), stream_(std::move(stream)) {}

  void Start(std::span<Draft> drafts) override {
    drafts_ = drafts;
    frontier_segments_ = Upload(&Draft::target_rows, frontier_);
  }

  void Sample(const NeighborSampling& sampling, const SamplerType& sampler) override {
    CountEdges(grid_, sampling, BeginLayer());
    const Segments edges = PlaceEdges();
    SampleEdges(grid_, sampling, sampler, destinations_, edges, drafts_, scratch_);
    MarkSources();
  }

  void Sample(const SelectiveSampling& sampling, const SamplerType& sampler) override {
    if (batches() != 1) throw std::invalid_argument("selective sampling is for one batch");
    CountEdges(grid_, sampling, BeginLayer());
    const int64_t edges = PlaceEdges().total();
    SampleEdgesSelectively(grid_, sampling, sampler, destinations_, edges, drafts_.front(),
                           relations_.edge_types(), scratch_);
    MarkSources();
  }

  void NumberSources() override {
    const Segments requests = Upload(&Draft::requested, requested_);
    const auto requested = SplitInto(requests, requested_.data());
    KeepNewSources(requested);
    sources_.Rank();
    AdvanceFrontier(sources_.Count(0, part_rows()));
    const auto sources = ViewEach(drafts_, &Fragment::sources);
    NumberSlots(sources, sources);
    NumberSlots(requested, ResizeEach(drafts_, &Fragment::send_rows, requests));
  }

  void GroupByRelation(const RelationOptions& options) override {
    relations_.Group(options, destinations_, drafts_.front().fragment(), scratch_);
  }

  void Transpose() override { TransposeFragments(grid_, drafts_, scratch_); }

  void Finish() override {
    SegmentedArray<int32_t> input_rows{frontier_segments_};
    const bool all_ids = drafts_.front().with_input_ids;
    SegmentedArray<int64_t> vertex_ids{all_ids ? frontier_segments_ : destinations_.segments};
    for (int batch = 0; batch < batches(); ++batch) {
      Batch& whole = *drafts_[batch].batch;
      input_rows.arrays[batch] = whole.input_rows.Resize(input_rows.segments.SizeOf(batch));
      vertex_ids.arrays[batch] = whole.vertex_ids.Resize(vertex_ids.segments.SizeOf(batch));
    }
    const int32_t* frontier = frontier_.data();
    const int32_t* named = all_ids ? frontier : destinations_.rows;
    const GraphPart::Row* rows = graph_.rows.data();
    // The frontier includes the destinations, so there are threads enough for both.
    grid_.ForEachThread(frontier_.size(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      input_rows[i] = frontier[i];
      if (i < vertex_ids.segments.total()) vertex_ids[i] = rows[named[i]].vertex;
    });
    stream_->Synchronize();
  }

  // Turns the destinations' counts of edges into offsets, and gives each fragment its own. Returns
  // where each batch's edges lie among the group's.
  Segments PlaceEdges() {
    const Segments rows = destinations_.segments;
    const int64_t* offsets = destinations_.offsets;
    grid_.ExclusiveScan(destinations_.offsets, rows.total() + 1);
    const Segments lists = SegmentsOf(batches(), [&](int batch) { return rows.SizeOf(batch) + 1; });
    const auto own_offsets = ResizeEach(drafts_, &Fragment::offsets, lists);
    int64_t* edge_counts = edge_counts_.Resize(batches());
    grid_.ForEachThread(lists.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = lists.BatchAt(i);
      const int64_t offset = offsets[i - batch] - offsets[rows.starts[batch]];
      own_offsets[i] = offset;
      if (i + 1 == lists.starts[batch + 1]) edge_counts[batch] = offset;
    });
    const std::vector<int64_t> counted = edge_counts_.ToHost();
    return SegmentsOf(batches(), [&](int batch) { return counted[batch]; });
  }

  // Turns the sampled sources into slots, makes them the set, and lists the remote ones.
  void MarkSources() {
    sources_.Clear(batches());
    const SourceBitmap bitmap = sources_.bitmap();
    const auto sources = ViewEach(drafts_, &Fragment::sources);
    const int32_t* positions = graph_.positions.data();
    grid_.ForEachThread(sources.segments.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      int32_t& source = sources[edge];
      source = bitmap.SlotOf(positions != nullptr ? positions[source] : source);
      bitmap.Insert(sources.segments.BatchAt(edge), source);
    });
    if (graph_.parts() > 1) ListRemoteSources();
  }

  // Adds the requested rows to the set, and takes the destinations out: they have their numbers.
  void KeepNewSources(const SegmentedArray<int32_t>& requested) {
    const SourceBitmap bitmap = sources_.bitmap();
    grid_.ForEachThread(requested.segments.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      bitmap.Insert(requested.segments.BatchAt(i), requested[i]);
    });
    const DestinationRows destinations = destinations_;
    int32_t* numbers = destination_numbers_.Resize(batches() * graph_.rows.size());
    grid_.ForEachThread(destinations.segments.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = destinations.segments.BatchAt(i);
      const int32_t row = destinations.rows[i];
      bitmap.Erase(batch, row);
      numbers[int64_t{batch} * bitmap.rows + row] =
          static_cast<int32_t>(i - destinations.segments.starts[batch]);
    });
  }

  // Counts each fragment's sources, and makes the local ones the frontier: the destinations, and
  // then the `added` members of the set.
  void AdvanceFrontier(const Segments& added) {
    const DestinationRows destinations = destinations_;
    frontier_segments_ = SegmentsOf(batches(), [&](int batch) {
      return destinations.segments.SizeOf(batch) + added.SizeOf(batch);
    });
    const auto frontier =
        SplitInto(frontier_segments_, frontier_.Resize(frontier_segments_.total()));
    SegmentedArray<int32_t> kept_rows{destinations.segments};
    SegmentedArray<int32_t> added_rows{added};
    for (int batch = 0; batch < batches(); ++batch) {
      Fragment& fragment = drafts_[batch].fragment();
      fragment.destinations = static_cast<int32_t>(destinations.segments.SizeOf(batch));
      fragment.local_sources = static_cast<int32_t>(frontier_segments_.SizeOf(batch));
      fragment.remote_sources = static_cast<int32_t>(drafts_[batch].remote.size());
      kept_rows.arrays[batch] = frontier.arrays[batch];
      added_rows.arrays[batch] = frontier.arrays[batch] + fragment.destinations;
    }
    grid_.ForEachThread(destinations.segments.total(),
                        [=] CLEAVE_HOST_DEVICE(int64_t i) { kept_rows[i] = destinations.rows[i]; });
    sources_.List(0, part_rows(), added_rows);
  }

  // Writes the source number of each slot, which is a member of the set or else a destination.
  void NumberSlots(const SegmentedArray<int32_t>& slots, const SegmentedArray<int32_t>& out) {
    const SourceBitmap bitmap = sources_.bitmap();
    const Segments destinations = destinations_.segments;
    const int32_t* numbers = destination_numbers_.data();
    grid_.ForEachThread(slots.segments.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = slots.segments.BatchAt(i);
      const int32_t slot = slots[i];
      out[i] = bitmap.Contains(batch, slot)
                   ? static_cast<int32_t>(destinations.SizeOf(batch)) + bitmap.RankOf(batch, slot)
                   : numbers[int64_t{batch} * bitmap.rows + slot];
    });
  }

 private:
  int batches() const { return static_cast<int>(drafts_.size()); }
  int32_t part_rows() const { return static_cast<int32_t>(graph_.rows.size()); }

  // Makes the frontier the destinations.
  const DestinationRows& BeginLayer() {
    std::swap(frontier_, destination_rows_);
    destinations_ = {frontier_segments_, destination_rows_.data(),
                     offsets_.Resize(destination_rows_.size() + 1)};
    return destinations_;
  }

  void ListRemoteSources() {
    sources_.Rank();
    const Segments remote = sources_.Count(part_rows(), graph_.position_count());
    sources_.List(part_rows(), graph_.position_count(),
                  SplitInto(remote, remote_.Resize(remote.total())));
    std::vector<int32_t> listed = remote_.ToHost();
    for (int32_t& slot : listed) slot = sources_.bitmap().PositionOf(slot);
    for (int batch = 0; batch < batches(); ++batch) {
      drafts_[batch].remote.assign(listed.begin() + remote.starts[batch],
                                   listed.begin() + remote.starts[batch + 1]);
    }
  }

  // Queues a copy of one vector of each draft to the device, end to end.
  Segments Upload(std::vector<int32_t> Draft::* field, Array<int32_t>& joined) {
    std::vector<int32_t> host;
    const Segments segments = SegmentsOf(batches(), [&](int batch) {
      const std::vector<int32_t>& own = drafts_[batch].*field;
      host.insert(host.end(), own.begin(), own.end());
      return std::ssize(own);
    });
    stream_->QueueCopyIn(joined.Resize(segments.total()), host.data(),
                         std::span(host).size_bytes());
    return segments;
  }

  const GraphPart& graph_;
  const std::shared_ptr<Stream> stream_;
  Grid grid_{stream_};
  std::span<Draft> drafts_;

  Segments frontier_segments_;
  Array<int32_t> frontier_{stream_};
  // This layer's destinations, and the two arrays that they view.
  DestinationRows destinations_ = {};
  Array<int32_t> destination_rows_{stream_};
  Array<int64_t> offsets_{stream_};
  // By batch and row. Current only for this layer's destinations.
  Array<int32_t> destination_numbers_{stream_};

  SourceSet<Grid> sources_{grid_, graph_, stream_};
  RelationSorter<Grid> relations_{grid_, graph_, stream_};
  BuilderScratch scratch_{stream_};
  // What travels to and from the host.
  Array<int64_t> edge_counts_{stream_};
  Array<int32_t> remote_{stream_};
  Array<int32_t> requested_{stream_};
};

}  // namespace cleave
