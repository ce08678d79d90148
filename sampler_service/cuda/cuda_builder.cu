// Builds groups of fragments with Thrust. Sorting removes duplicates. A C++ compiler can build this
// file too, which is how it is compared with the CPU builder where there is no GPU.

#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "sampler_service/cuda/group_layout.h"
#include "sampler_service/cuda/thrust_policy.h"
#include "sampler_service/fragment_builder.h"

namespace cleave {
namespace {

using Index = thrust::counting_iterator<int64_t>;

// For each row of the frontier, has the sampler pick among its edges, unless it takes none or all.
template <typename Sampler>
struct PickEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int count = sampling.SampleSize(frontier[i]);
    const Neighborhood neighbors = sampling.NeighborsOf(frontier[i]);
    if (count == 0 || count == neighbors.degree) return;
    Sampler::Pick(neighbors, randoms[rows.BatchAt(i)], count,
                  picks + offsets[i] + sampling.loops());
  }

  NeighborSampling sampling;
  Segments rows;
  std::array<KeyedRandom, kMaxGroup> randoms;
  const int32_t* frontier;
  const int64_t* offsets;
  uint64_t* picks;
};

// For each row of the frontier, writes its edges under a SelectiveSampling.
template <typename Sampler>
struct SelectEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t first = offsets[i];
    sampling.Sample<Sampler>(sampling.in_edges().At(frontier[i]),
                             static_cast<int32_t>(offsets[i + 1] - first) - sampling.loops(),
                             random, picks + first, out.From(first));
  }

  SelectiveSampling sampling;
  KeyedRandom random;
  const int32_t* frontier;
  const int64_t* offsets;
  uint64_t* picks;
  SampledEdges out;
};

// The destination of an entry of a RelationGrouping.
struct EntryDestinations {
  CLEAVE_HOST_DEVICE int32_t operator()(int64_t entry) const {
    return static_cast<int32_t>(entry < edges ? edge_destinations[entry] : entry - edges);
  }

  int64_t edges;
  const int64_t* edge_destinations;
};

// nvcc wants the functions around device lambdas public, and a lambda must not use `this`.
class ThrustBuilder final : public FragmentBuilder {
 public:
  ThrustBuilder(const GraphPart& graph, std::shared_ptr<Stream> stream)
      : graph_(graph),
        keys_{graph.first_position(), graph.rows.size(), graph.position_count()},
        stream_(std::move(stream)) {}

  void Start(std::span<Draft> drafts) override {
    drafts_ = drafts;
    rows_ = Join(&Draft::target_rows, frontier_);
    const int64_t key_count = batches() * keys_.per_batch();
    if (source_numbers_.size() >= key_count) return;
    thrust::fill_n(policy(), source_numbers_.Resize(key_count), key_count, 0);
  }

  void Sample(const NeighborSampling& sampling, const SamplerType& sampler) override {
    CountEdges(sampling);
    if (!sampling.takes_all()) Pick(sampling, sampler);

    const int32_t* frontier = frontier_.data();
    const int64_t* offsets = offsets_.data();
    const int64_t* destinations = edge_destinations_.data();
    const uint64_t* picks = picks_.data();
    int64_t* edge_keys = edge_keys_.Resize(edges_.total());
    int64_t* distinct = distinct_.Resize(edges_.total());
    const bool has_weights = sampling.has_weights();
    const auto weights = ResizeEach(has_weights ? edges_ : Segments{batches()}, &Fragment::weights);
    const bool has_ids = sampling.has_ids();
    const auto ids = ResizeEach(has_ids ? edges_ : Segments{batches()}, &Fragment::edge_ids);
    const SourceKeys keys = keys_;
    const Segments edges = edges_;
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      const int32_t row = frontier[destinations[edge]];
      const Neighborhood neighbors = sampling.NeighborsOf(row);
      // Among the row's neighbours, or -1 for its added self-loop.
      int64_t index = edge - offsets[destinations[edge]] - sampling.loops();
      if (index >= 0 && sampling.SampleSize(row) < neighbors.degree) index = picks[edge];
      const int32_t source = index < 0 ? neighbors.vertex : neighbors.sources[index];
      if (has_weights) weights[edge] = sampling.Weight(row, source);
      if (has_ids) ids[edge] = index < 0 ? int64_t{kNoEdgeId} : sampling.IdOf(row, index);
      distinct[edge] = edge_keys[edge] =
          keys.OfPosition(edges.BatchAt(edge), sampling.PositionOf(source));
    });
    distinct_count_ = SortDistinct(distinct, edges.total());
    if (graph_.parts() > 1) ListRemoteSources();
  }

  void Sample(const SelectiveSampling& sampling, const SamplerType& type) override {
    if (batches() != 1) throw std::invalid_argument("selective sampling is for one batch");
    CountEdges(sampling);
    Fragment& fragment = drafts_.front().fragment();
    const int64_t count = edges_.total();
    SampledEdges out =
        SampledEdges::Resize(fragment, count, sampling.has_weights(), sampling.has_ids());
    out.types = edge_types_.Resize(sampling.has_types() ? count : 0);
    std::visit(
        [&](auto sampler) {
          ForEach(rows_.total(),
                  SelectEdges<decltype(sampler)>{sampling, drafts_.front().random, frontier_.data(),
                                                 offsets_.data(), picks_.Resize(count), out});
        },
        type);
    int64_t* edge_keys = edge_keys_.Resize(count);
    int64_t* distinct = distinct_.Resize(count);
    const SourceKeys keys = keys_;
    ForEach(count, [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      distinct[edge] = edge_keys[edge] = keys.OfPosition(0, sampling.PositionOf(out.sources[edge]));
    });
    distinct_count_ = SortDistinct(distinct, count);
    if (graph_.parts() > 1) ListRemoteSources();
  }

  void NumberSources() override {
    const SourceKeys keys = keys_;
    const Segments rows = rows_;
    const int32_t* frontier = frontier_.data();
    int32_t* numbers = source_numbers_.data();
    ForEach(rows.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = rows.BatchAt(i);
      numbers[keys.OfRow(batch, frontier[i])] = static_cast<int32_t>(i - rows.starts[batch]);
    });

    const Segments requests = Join(&Draft::requested, requested_);
    const int32_t* requested = requested_.data();
    const Segments added = FindNewSources(requests);
    const int64_t* added_keys = distinct_.data();
    ForEach(added.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = added.BatchAt(i);
      numbers[added_keys[i]] = static_cast<int32_t>(rows.SizeOf(batch) + i - added.starts[batch]);
    });

    const int64_t* edge_keys = edge_keys_.data();
    const auto sources = ResizeEach(edges_, &Fragment::sources);
    ForEach(edges_.total(),
            [=] CLEAVE_HOST_DEVICE(int64_t edge) { sources[edge] = numbers[edge_keys[edge]]; });
    const auto send_rows = ResizeEach(requests, &Fragment::send_rows);
    ForEach(requests.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      send_rows[i] = numbers[keys.OfRow(requests.BatchAt(i), requested[i])];
    });
    AdvanceFrontier(added);
  }

  // Counts each fragment's sources, and makes the local ones the frontier. `added` delimits the new
  // sources' keys in `distinct_`.
  void AdvanceFrontier(const Segments& added) {
    const SourceKeys keys = keys_;
    const Segments rows = rows_;
    const int32_t* frontier = frontier_.data();
    const int64_t* added_keys = distinct_.data();
    const Segments locals = SegmentsOf(batches(), [&](int batch) {
      Fragment& fragment = drafts_[batch].fragment();
      fragment.remote_sources = static_cast<int32_t>(drafts_[batch].remote.size());
      return fragment.local_sources = static_cast<int32_t>(
                 rows.SizeOf(batch) + added.SizeOf(batch) - fragment.remote_sources);
    });
    int32_t* next = next_frontier_.Resize(locals.total());
    ForEach(locals.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = locals.BatchAt(i);
      const int64_t number = i - locals.starts[batch];
      const int64_t beyond = number - rows.SizeOf(batch);
      next[i] = static_cast<int32_t>(beyond < 0 ? frontier[rows.starts[batch] + number]
                                                : added_keys[added.starts[batch] + beyond] -
                                                      keys.OfRow(batch, 0));
    });
    std::swap(frontier_, next_frontier_);
    destinations_ = std::exchange(rows_, locals);
  }

  void GroupByRelation(const RelationOptions& options) override {
    Fragment& fragment = drafts_.front().fragment();
    const int64_t entries = edges_.total() + fragment.destinations;
    const bool has_weights = fragment.weights.size() > 0;
    const SampledEdges sampled{CopyOf(fragment.sources, ungrouped_sources_),
                               CopyOf(fragment.weights, ungrouped_weights_),
                               CopyOf(fragment.edge_ids, ungrouped_ids_), edge_types_.data()};
    const SampledEdges grouped =
        SampledEdges::Resize(fragment, entries, has_weights, options.with_edge_ids);
    const RelationGrouping grouping{options,         graph_.rows.data(), frontier_.data(),
                                    offsets_.data(), edges_.total(),     sampled,
                                    grouped};

    int64_t* runs = distinct_.Resize(entries);
    int64_t* order = merged_.Resize(entries);
    ForEach(entries, [=] CLEAVE_HOST_DEVICE(int64_t entry) {
      runs[entry] = grouping.RunOf(entry);
      order[entry] = entry;
    });
    thrust::stable_sort_by_key(policy(), runs, runs + entries, order);
    WriteLists(grouping, runs, order, entries, fragment);

    // To Transpose, the entries are now the edges and the lists their destinations.
    edges_.starts[1] = entries;
    const int64_t* offsets = fragment.offsets.data();
    thrust::upper_bound(policy(), offsets + 1, offsets + fragment.offsets.size(), Index(0),
                        Index(entries), edge_destinations_.Resize(entries));
  }

  // Takes the entries in their sorted `order`, with the run of each.
  void WriteLists(const RelationGrouping& grouping, const int64_t* runs, const int64_t* order,
                  int64_t entries, Fragment& fragment) {
    const EntryDestinations destination_of{grouping.edges, edge_destinations_.data()};
    int64_t* lists_before = edge_keys_.Resize(entries + 1);
    ForEach(entries + 1, [=] CLEAVE_HOST_DEVICE(int64_t place) {
      const bool starts =
          place < entries && grouping.StartsList(order[place], destination_of(order[place]));
      lists_before[place] = starts ? 1 : 0;
    });
    thrust::exclusive_scan(policy(), lists_before, lists_before + entries + 1, lists_before,
                           int64_t{0});
    int64_t* found = found_.Resize(grouping.options.runs() + 1);
    ForEach(found_.size(), [=] CLEAVE_HOST_DEVICE(int64_t run) {
      found[run] = lists_before[LowerBound(runs, 0, entries, run)];
    });
    fragment.run_starts = found_.ToHost();

    const int64_t lists = fragment.run_starts.back();
    int64_t* offsets = fragment.offsets.Resize(lists + 1);
    int32_t* list_destinations = fragment.list_destinations.Resize(lists);
    ForEach(entries + 1, [=] CLEAVE_HOST_DEVICE(int64_t place) {
      const int64_t list = lists_before[place];
      if (place == entries || lists_before[place + 1] > list) offsets[list] = place;
      if (place == entries) return;
      if (lists_before[place + 1] > list) list_destinations[list] = destination_of(order[place]);
      grouping.Write(order[place], place);
    });
  }

  void Transpose() override {
    const Segments lists = SegmentsOf(
        batches(), [&](int batch) { return drafts_[batch].fragment().source_count() + 1; });
    const Segments edges = edges_;
    const Segments rows = destinations_;
    const auto sources = ResizeEach(edges, &Fragment::sources);
    int64_t* sorted = distinct_.Resize(edges.total());
    int64_t* order = merged_.Resize(edges.total());
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      sorted[edge] = lists.starts[edges.BatchAt(edge)] + sources[edge];
      order[edge] = edge;
    });
    thrust::stable_sort_by_key(policy(), sorted, sorted + edges.total(), order);

    const int64_t* destinations = edge_destinations_.data();
    const auto out_edges = ResizeEach(edges, &Fragment::out_edges);
    const auto out_destinations = ResizeEach(edges, &Fragment::out_destinations);
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = edges.BatchAt(i);
      out_edges[i] = order[i] - edges.starts[batch];
      out_destinations[i] = static_cast<int32_t>(destinations[order[i]] - rows.starts[batch]);
    });
    int64_t* starts = offsets_.Resize(lists.total());
    thrust::lower_bound(policy(), sorted, sorted + edges.total(), Index(0), Index(lists.total()),
                        starts);
    const auto out_offsets = ResizeEach(lists, &Fragment::out_offsets);
    ForEach(lists.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      out_offsets[i] = starts[i] - edges.starts[lists.BatchAt(i)];
    });
  }

  void Finish() override {
    SegmentedArray<int32_t> input_rows{rows_};
    SegmentedArray<int64_t> vertex_ids{destinations_};
    for (int batch = 0; batch < batches(); ++batch) {
      Batch& whole = *drafts_[batch].batch;
      input_rows.arrays[batch] = whole.input_rows.Resize(rows_.SizeOf(batch));
      vertex_ids.arrays[batch] = whole.vertex_ids.Resize(destinations_.SizeOf(batch));
    }
    const int32_t* frontier = frontier_.data();
    const GraphPart::Row* rows = graph_.rows.data();
    ForEach(rows_.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      input_rows[i] = frontier[i];
      const int batch = input_rows.segments.BatchAt(i);
      const int64_t number = i - input_rows.segments.starts[batch];
      if (number < vertex_ids.segments.SizeOf(batch)) {
        vertex_ids.arrays[batch][number] = rows[frontier[i]].vertex;
      }
    });
    stream_->Synchronize();
  }

  // Gives each edge its place and its destination.
  template <typename Sampling>
  void CountEdges(const Sampling& sampling) {
    const Segments rows = rows_;
    const int32_t* frontier = frontier_.data();
    int64_t* offsets = offsets_.Resize(rows.total() + 1);
    ForEach(rows.total() + 1, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      offsets[i] = i < rows.total() ? sampling.loops() + sampling.SampleSize(frontier[i]) : 0;
    });
    thrust::exclusive_scan(policy(), offsets, offsets + rows.total() + 1, offsets, int64_t{0});
    int64_t* found = found_.Resize(batches() + 1);
    ForEach(batches() + 1,
            [=] CLEAVE_HOST_DEVICE(int64_t i) { found[i] = offsets[rows.starts[i]]; });
    const Segments edges = edges_ = FoundSegments();

    const Segments lists = SegmentsOf(batches(), [&](int batch) {
      drafts_[batch].fragment().destinations = static_cast<int32_t>(rows.SizeOf(batch));
      return rows.SizeOf(batch) + 1;
    });
    const auto own_offsets = ResizeEach(lists, &Fragment::offsets);
    ForEach(lists.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = lists.BatchAt(i);
      own_offsets[i] = offsets[i - batch] - edges.starts[batch];
    });
    thrust::upper_bound(policy(), offsets + 1, offsets + rows.total() + 1, Index(0),
                        Index(edges.total()), edge_destinations_.Resize(edges.total()));
  }

  // Leaves in `distinct_` the keys of the sources and requests that are not destinations.
  Segments FindNewSources(const Segments& requests) {
    const SourceKeys keys = keys_;
    const Segments rows = rows_;
    const int32_t* requested = requested_.data();
    const int64_t* distinct = distinct_.data();
    const int64_t sampled = distinct_count_;
    int64_t count = sampled + requests.total();
    int64_t* merged = merged_.Resize(count);
    ForEach(count, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      merged[i] = i < sampled ? distinct[i]
                              : keys.OfRow(requests.BatchAt(i - sampled), requested[i - sampled]);
    });
    if (count > sampled) count = SortDistinct(merged, count);

    const int32_t* numbers = source_numbers_.data();
    const int32_t* frontier = frontier_.data();
    // A number left by an earlier layer cannot point back at its key, so none needs clearing.
    const auto is_new = [=] CLEAVE_HOST_DEVICE(int64_t key) -> bool {
      const auto batch = static_cast<int>(key / keys.per_batch());
      return numbers[key] >= rows.SizeOf(batch) ||
             keys.OfRow(batch, frontier[rows.starts[batch] + numbers[key]]) != key;
    };
    int64_t* added = distinct_.Resize(count);
    return FindKeys(added, thrust::copy_if(policy(), merged, merged + count, added, is_new) - added,
                    0);
  }

  // Where, among some sorted keys, each batch's keys from `row` on begin.
  Segments FindKeys(const int64_t* sorted, int64_t count, int64_t row) {
    const SourceKeys keys = keys_;
    int64_t* found = found_.Resize(batches() + 1);
    ForEach(batches() + 1, [=] CLEAVE_HOST_DEVICE(int64_t batch) {
      const int64_t key = keys.OfRow(static_cast<int>(batch), row);
      found[batch] = thrust::lower_bound(thrust::seq, sorted, sorted + count, key) - sorted;
    });
    return FoundSegments();
  }

 private:
  int batches() const { return static_cast<int>(drafts_.size()); }
  decltype(ThrustPolicy(std::declval<Stream&>())) policy() { return ThrustPolicy(*stream_); }

  template <typename Body>
  void ForEach(int64_t count, const Body& body) {
    thrust::for_each_n(policy(), Index(0), count, body);
  }

  void Pick(const NeighborSampling& sampling, const SamplerType& type) {
    std::array<KeyedRandom, kMaxGroup> randoms;
    std::ranges::transform(drafts_, randoms.begin(), &Draft::random);
    std::visit(
        [&](auto sampler) {
          ForEach(rows_.total(),
                  PickEdges<decltype(sampler)>{sampling, rows_, randoms, frontier_.data(),
                                               offsets_.data(), picks_.Resize(edges_.total())});
        },
        type);
  }

  void ListRemoteSources() {
    const Segments all = FindKeys(distinct_.data(), distinct_count_, 0);
    const Segments remote = FindKeys(distinct_.data(), distinct_count_, keys_.rows);
    for (int batch = 0; batch < batches(); ++batch) {
      const int64_t first = remote.starts[batch];
      drafts_[batch].remote.clear();
      for (const int64_t key : distinct_.ToHost(first, all.starts[batch + 1] - first)) {
        drafts_[batch].remote.push_back(static_cast<int32_t>(key - keys_.OfRow(batch, keys_.rows)));
      }
    }
  }

  Segments FoundSegments() {
    Segments segments{batches()};
    std::ranges::copy(found_.ToHost(), segments.starts);
    return segments;
  }

  // Copies one vector of each draft to the device, end to end.
  Segments Join(std::vector<int32_t> Draft::* field, Array<int32_t>& joined) {
    std::vector<int32_t> host;
    const Segments segments = SegmentsOf(batches(), [&](int batch) {
      const std::vector<int32_t>& own = drafts_[batch].*field;
      host.insert(host.end(), own.begin(), own.end());
      return std::ssize(own);
    });
    joined.Assign(host);
    return segments;
  }

  // Sizes one array of each fragment. One that has its size already keeps its values.
  template <typename T>
  SegmentedArray<T> ResizeEach(const Segments& segments, Array<T> Fragment::* field) {
    SegmentedArray<T> each{segments};
    for (int batch = 0; batch < batches(); ++batch) {
      each.arrays[batch] = (drafts_[batch].fragment().*field).Resize(segments.SizeOf(batch));
    }
    return each;
  }

  // Null if `values` is empty.
  template <typename T>
  T* CopyOf(const Array<T>& values, Array<T>& copy) {
    thrust::copy_n(policy(), values.data(), values.size(), copy.Resize(values.size()));
    return copy.data();
  }

  // Returns how many keys remain.
  int64_t SortDistinct(int64_t* keys, int64_t count) {
    thrust::sort(policy(), keys, keys + count);
    return thrust::unique(policy(), keys, keys + count) - keys;
  }

  const GraphPart& graph_;
  const SourceKeys keys_;
  const std::shared_ptr<Stream> stream_;
  std::span<Draft> drafts_;
  Segments rows_;          // Of the frontier.
  Segments destinations_;  // Of the frontier before it.
  Segments edges_;
  int64_t distinct_count_ = 0;
  Array<int32_t> source_numbers_{stream_};  // By key; current only for this layer's sources.
  Array<int32_t> frontier_{stream_}, next_frontier_{stream_}, requested_{stream_};
  Array<int64_t> offsets_{stream_}, edge_keys_{stream_}, edge_destinations_{stream_};
  // Scratch space, which each step uses in its own way. `found_` carries results to the host.
  Array<int64_t> distinct_{stream_}, merged_{stream_}, found_{stream_};
  Array<uint64_t> picks_{stream_};
  // For a relational model, this layer's edges before they are grouped.
  Array<int32_t> edge_types_{stream_}, ungrouped_sources_{stream_};
  Array<float> ungrouped_weights_{stream_};
  Array<int64_t> ungrouped_ids_{stream_};
};

}  // namespace

#ifdef __CUDACC__
std::unique_ptr<FragmentBuilder> MakeCudaBuilder(
#else
std::unique_ptr<FragmentBuilder> MakeCudaBuilderOnHost(
#endif
    const GraphPart& graph, const std::shared_ptr<Stream>& stream) {
  return std::make_unique<ThrustBuilder>(graph, stream);
}

}  // namespace cleave
