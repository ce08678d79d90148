#pragma once

// The GPU's FragmentBuilder::GroupByRelation. relation_grouping.h explains entries and runs.

#include <cstdint>
#include <memory>

#include "sampler_service/gpu/edge_kernels.h"
#include "sampler_service/gpu/sampling_grid.h"
#include "sampler_service/relation_grouping.h"

namespace cleave {

// A RelationGrouping's entries, sorted by run. A place is an index in that order.
struct SortedEntries {
  CLEAVE_HOST_DEVICE int32_t DestinationAt(int64_t place) const {
    const int64_t entry = pairs.values[place];
    return static_cast<int32_t>(grouping.IsRoot(entry)
                                    ? entry - grouping.edges
                                    : ListOfEdge(grouping.offsets, count - grouping.edges, entry));
  }

  RelationGrouping grouping;
  int64_t count;
  PairSort::Pairs pairs;  // Each entry's run and its number.
};

// `grid` and `graph` must outlive it. Its methods are public because nvcc allows a kernel's lambda
// in no others.
template <typename Grid>
class RelationSorter {
 public:
  RelationSorter(Grid& grid, const GraphPart& graph, const std::shared_ptr<Stream>& stream)
      : grid_(grid), graph_(graph), stream_(stream) {}

  // Where sampling leaves each edge's type.
  Array<int32_t>& edge_types() { return types_; }

  // Waits for the device once, to learn how many lists there are.
  void Group(const RelationOptions& options, const DestinationRows& destinations,
             Fragment& fragment, BuilderScratch& scratch) {
    const int64_t edges = fragment.sources.size();
    const int64_t entries = edges + fragment.destinations;
    const bool has_weights = fragment.weights.size() > 0;
    const SampledEdges sampled = CopyEdges(fragment);
    const SampledEdges grouped =
        SampledEdges::Resize(fragment, entries, has_weights, options.with_edge_ids);
    const RelationGrouping grouping{
        options, graph_.rows.data(), destinations.rows, destinations.offsets, edges, sampled,
        grouped};

    const PairSort sort(entries, options.runs(), scratch);
    const PairSort::Pairs unsorted = sort.input;
    grid_.ForEachThread(entries, [=] CLEAVE_HOST_DEVICE(int64_t entry) {
      unsorted.keys[entry] = grouping.RunOf(entry);
      unsorted.values[entry] = static_cast<uint32_t>(entry);
    });
    const SortedEntries sorted{grouping, entries, grid_.StableSortByKey(sort)};
    CountLists(sorted);
    fragment.run_starts = run_starts_.ToHost();
    WriteLists(sorted, fragment);
  }

  SampledEdges CopyEdges(Fragment& fragment) {
    const SampledEdges from{fragment.sources.data(), fragment.weights.data(),
                            fragment.edge_ids.data()};
    const SampledEdges to{sources_.Resize(fragment.sources.size()),
                          weights_.Resize(fragment.weights.size()),
                          ids_.Resize(fragment.edge_ids.size()), types_.data()};
    grid_.ForEachThread(sources_.size(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      to.sources[edge] = from.sources[edge];
      if (to.weights != nullptr) to.weights[edge] = from.weights[edge];
      if (to.ids != nullptr) to.ids[edge] = from.ids[edge];
    });
    return to;
  }

  // Fills `lists_before_` and `run_starts_`.
  void CountLists(const SortedEntries& sorted) {
    int64_t* lists_before = lists_before_.Resize(sorted.count + 1);
    grid_.ForEachThread(sorted.count + 1, [=] CLEAVE_HOST_DEVICE(int64_t place) {
      const bool starts =
          place < sorted.count &&
          sorted.grouping.StartsList(sorted.pairs.values[place], sorted.DestinationAt(place));
      lists_before[place] = starts ? 1 : 0;
    });
    grid_.ExclusiveScan(lists_before, sorted.count + 1);
    int64_t* run_starts = run_starts_.Resize(sorted.grouping.options.runs() + 1);
    grid_.ForEachThread(run_starts_.size(), [=] CLEAVE_HOST_DEVICE(int64_t run) {
      run_starts[run] =
          lists_before[LowerBound(sorted.pairs.keys, 0, sorted.count, static_cast<uint32_t>(run))];
    });
  }

  void WriteLists(const SortedEntries& sorted, Fragment& fragment) {
    const int64_t* lists_before = lists_before_.data();
    int64_t* offsets = fragment.offsets.Resize(fragment.run_starts.back() + 1);
    int32_t* list_destinations = fragment.list_destinations.Resize(fragment.run_starts.back());
    grid_.ForEachThread(sorted.count + 1, [=] CLEAVE_HOST_DEVICE(int64_t place) {
      const int64_t list = lists_before[place];
      if (place == sorted.count) {
        offsets[list] = place;
        return;
      }
      sorted.grouping.Write(sorted.pairs.values[place], place);
      if (lists_before[place + 1] == list) return;
      offsets[list] = place;
      list_destinations[list] = sorted.DestinationAt(place);
    });
  }

 private:
  Grid& grid_;
  const GraphPart& graph_;
  const std::shared_ptr<Stream> stream_;
  // The edges as they were sampled.
  Array<int32_t> types_{stream_};
  Array<int32_t> sources_{stream_};
  Array<float> weights_{stream_};
  Array<int64_t> ids_{stream_};
  Array<int64_t> lists_before_{stream_};  // By place, how many lists start before it.
  Array<int64_t> run_starts_{stream_};
};

}  // namespace cleave
