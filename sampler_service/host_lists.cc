#include "sampler_service/host_lists.h"

#include <algorithm>
#include <numeric>

namespace cleave {

void TransposeLists(std::span<const int64_t> offsets, std::span<const int32_t> sources,
                    std::span<int64_t> out_offsets, int64_t* out_edges, int32_t* out_destinations) {
  // Each entry starts as the end of its source's list, which is filled from the back.
  std::ranges::fill(out_offsets, 0);
  for (const int32_t source : sources) ++out_offsets[source];
  std::partial_sum(out_offsets.begin(), out_offsets.end(), out_offsets.begin());
  for (auto list = static_cast<int32_t>(offsets.size()) - 2; list >= 0; --list) {
    for (int64_t edge = offsets[list + 1] - 1; edge >= offsets[list]; --edge) {
      const int64_t slot = --out_offsets[sources[edge]];
      out_edges[slot] = edge;
      out_destinations[slot] = list;
    }
  }
}

void HostLists::CopyTo(Fragment& fragment, bool also_by_source) const {
  fragment.offsets.Assign(offsets);
  fragment.sources.Assign(sources);
  if (!also_by_source) return;
  std::vector<int64_t> out_offsets(fragment.source_count() + 1);
  std::vector<int64_t> out_edges(sources.size());
  std::vector<int32_t> out_destinations(sources.size());
  TransposeLists(offsets, sources, out_offsets, out_edges.data(), out_destinations.data());
  fragment.out_offsets.Assign(out_offsets);
  fragment.out_edges.Assign(out_edges);
  fragment.out_destinations.Assign(out_destinations);
}

void GroupByRelation(const GraphTypes& types, std::span<const int64_t> vertices,
                     bool also_by_source, Fragment& fragment) {
  const std::vector<int64_t> offsets = fragment.offsets.ToHost();
  const std::vector<int32_t> sources = fragment.sources.ToHost();
  const std::vector<int32_t> edge_types = fragment.edge_types.ToHost();
  const std::vector<float> weights = fragment.weights.ToHost();
  struct List {
    int64_t first_edge;
    int32_t size;  // 0 for the destination itself.
    int32_t destination;
  };
  const size_t relations = types.relations.size();
  std::vector<std::vector<List>> runs(relations + types.vertex_types());
  for (int32_t destination = 0; destination < fragment.destinations; ++destination) {
    for (int64_t edge = offsets[destination]; edge < offsets[destination + 1]; ++edge) {
      std::vector<List>& run = runs[edge_types[edge]];
      if (run.empty() || run.back().destination != destination)
        run.push_back({edge, 0, destination});
      ++run.back().size;
    }
    runs[relations + types.TypeOf(vertices[destination])].push_back({0, 0, destination});
  }

  HostLists grouped;
  std::vector<float> grouped_weights;
  std::vector<int32_t> destinations;
  fragment.run_starts = {0};
  for (const std::vector<List>& run : runs) {
    for (const auto [first, size, destination] : run) {
      if (size == 0) grouped.sources.push_back(destination);
      std::copy_n(sources.begin() + first, size, std::back_inserter(grouped.sources));
      if (!weights.empty()) {
        std::copy_n(weights.begin() + first, size, std::back_inserter(grouped_weights));
        grouped_weights.resize(grouped.sources.size(), 1);
      }
      grouped.EndList();
      destinations.push_back(destination);
    }
    fragment.run_starts.push_back(std::ssize(destinations));
  }
  grouped.CopyTo(fragment, also_by_source);
  fragment.weights.Assign(grouped_weights);
  fragment.list_destinations.Assign(destinations);
}

}  // namespace cleave
