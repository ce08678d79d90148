#include "sampler_service/cpu/relation_lists.h"

#include <numeric>
#include <vector>

namespace cleave {
namespace {

// Calls `visit(entry, destination)` so that the entries of each run come in their sorted order.
template <typename Visit>
void ForEachEntry(const RelationGrouping& grouping, int32_t destinations, const Visit& visit) {
  for (int32_t destination = 0; destination < destinations; ++destination) {
    const int64_t end = grouping.offsets[destination + 1];
    for (int64_t edge = grouping.offsets[destination]; edge < end; ++edge) visit(edge, destination);
    visit(grouping.edges + destination, destination);
  }
}

// A counting sort: one pass sizes the runs, and a second fills them.
void SortEntriesByRun(const RelationGrouping& grouping, Fragment& fragment) {
  std::vector<int64_t> next_place(grouping.options.runs() + 1);
  std::vector<int64_t> next_list(grouping.options.runs() + 1);
  ForEachEntry(grouping, fragment.destinations, [&](int64_t entry, int32_t destination) {
    const int32_t run = grouping.RunOf(entry);
    ++next_place[run + 1];
    if (grouping.StartsList(entry, destination)) ++next_list[run + 1];
  });
  std::partial_sum(next_place.begin(), next_place.end(), next_place.begin());
  std::partial_sum(next_list.begin(), next_list.end(), next_list.begin());
  fragment.run_starts = next_list;

  const int64_t lists = next_list.back();
  int64_t* list_offsets = fragment.offsets.Resize(lists + 1);
  int32_t* list_destinations = fragment.list_destinations.Resize(lists);
  list_offsets[lists] = next_place.back();
  ForEachEntry(grouping, fragment.destinations, [&](int64_t entry, int32_t destination) {
    const int32_t run = grouping.RunOf(entry);
    if (grouping.StartsList(entry, destination)) {
      list_offsets[next_list[run]] = next_place[run];
      list_destinations[next_list[run]++] = destination;
    }
    grouping.Write(entry, next_place[run]++);
  });
}

}  // namespace

void GroupByRelationOnCpu(const RelationOptions& options, const GraphPart& graph,
                          std::span<const int32_t> frontier, std::span<int32_t> types,
                          Fragment& fragment) {
  const std::vector<int64_t> offsets = fragment.offsets.ToHost();
  std::vector<int32_t> sources = fragment.sources.ToHost();
  std::vector<float> weights = fragment.weights.ToHost();
  std::vector<int64_t> ids = fragment.edge_ids.ToHost();
  const int64_t edges = std::ssize(sources);
  const SampledEdges grouped = SampledEdges::Resize(fragment, edges + fragment.destinations,
                                                    !weights.empty(), options.with_edge_ids);
  SortEntriesByRun({.options = options,
                    .rows = graph.rows.data(),
                    .frontier = frontier.data(),
                    .offsets = offsets.data(),
                    .edges = edges,
                    .sampled = {sources.data(), weights.data(), ids.data(), types.data()},
                    .grouped = grouped},
                   fragment);
}

}  // namespace cleave
