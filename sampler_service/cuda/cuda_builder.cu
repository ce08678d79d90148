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

template <typename Sampler>
struct PickEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int count = draw.DrawnCount(frontier[i]);
    const Neighborhood neighbors = draw.NeighborsOf(frontier[i]);
    if (count == 0 || count == neighbors.degree) return;
    Sampler::Pick(neighbors, randoms[rows.BatchAt(i)], count, picks + offsets[i] + draw.loops());
  }

  NeighborDraw draw;
  Cuts rows;
  std::array<KeyedRandom, kMaxGroup> randoms;
  const int32_t* frontier;
  const int64_t* offsets;
  uint64_t* picks;
};

template <typename Sampler>
struct SelectEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t first = offsets[i];
    draw.Draw<Sampler>(draw.EdgesOf(frontier[i]),
                       static_cast<int32_t>(offsets[i + 1] - first) - draw.loops(), random,
                       picks + first,
                       {out.sources + first, out.types == nullptr ? nullptr : out.types + first,
                        out.weights == nullptr ? nullptr : out.weights + first});
  }

  SelectiveDraw draw;
  KeyedRandom random;
  const int32_t* frontier;
  const int64_t* offsets;
  uint64_t* picks;
  SelectiveDraw::Drawn out;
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

  void Draw(const NeighborDraw& draw, const SamplerType& sampler) override {
    CountEdges(draw);
    if (!draw.takes_all()) Pick(draw, sampler);

    const int32_t* frontier = frontier_.data();
    const int64_t* offsets = offsets_.data();
    const int64_t* destinations = edge_destinations_.data();
    const uint64_t* picks = picks_.data();
    int64_t* edge_keys = edge_keys_.Resize(edges_.total());
    int64_t* distinct = distinct_.Resize(edges_.total());
    const bool normalizes = draw.normalizes();
    const auto weights = SpreadOver(normalizes ? edges_ : Cuts{batches()}, &Fragment::weights);
    const SourceKeys keys = keys_;
    const Cuts edges = edges_;
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      const int32_t row = frontier[destinations[edge]];
      const Neighborhood neighbors = draw.NeighborsOf(row);
      int64_t index = edge - offsets[destinations[edge]] - draw.loops();
      if (index >= 0 && draw.DrawnCount(row) < neighbors.degree) index = picks[edge];
      const int32_t source = index < 0 ? neighbors.vertex : neighbors.sources[index];
      if (normalizes) weights[edge] = draw.Weight(row, source);
      distinct[edge] = edge_keys[edge] =
          keys.OfPosition(edges.BatchAt(edge), draw.PositionOf(source));
    });
    distinct_count_ = SortDistinct(distinct, edges.total());
    if (graph_.parts() > 1) ListRemoteSources();
  }

  void Draw(const SelectiveDraw& draw, const SamplerType& type) override {
    if (batches() != 1) throw std::invalid_argument("a selective draw is for one batch");
    CountEdges(draw);
    Fragment& fragment = drafts_.front().fragment();
    const int64_t count = edges_.total();
    const SelectiveDraw::Drawn out{fragment.sources.Resize(count),
                                   fragment.edge_types.Resize(draw.keeps_types() ? count : 0),
                                   fragment.weights.Resize(draw.normalizes() ? count : 0)};
    std::visit(
        [&](auto sampler) {
          ForEach(rows_.total(),
                  SelectEdges<decltype(sampler)>{draw, drafts_.front().random, frontier_.data(),
                                                 offsets_.data(), picks_.Resize(count), out});
        },
        type);
    int64_t* edge_keys = edge_keys_.Resize(count);
    int64_t* distinct = distinct_.Resize(count);
    const SourceKeys keys = keys_;
    ForEach(count, [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      distinct[edge] = edge_keys[edge] = keys.OfPosition(0, draw.PositionOf(out.sources[edge]));
    });
    distinct_count_ = SortDistinct(distinct, count);
    if (graph_.parts() > 1) ListRemoteSources();
  }

  void Number() override {
    const SourceKeys keys = keys_;
    const Cuts rows = rows_;
    const int32_t* frontier = frontier_.data();
    int32_t* numbers = source_numbers_.data();
    ForEach(rows.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = rows.BatchAt(i);
      numbers[keys.OfRow(batch, frontier[i])] = static_cast<int32_t>(i - rows.starts[batch]);
    });

    const Cuts requests = Join(&Draft::requested, requested_);
    const int32_t* requested = requested_.data();
    const Cuts added = FindNewSources(requests);
    const int64_t* added_keys = distinct_.data();
    ForEach(added.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = added.BatchAt(i);
      numbers[added_keys[i]] = static_cast<int32_t>(rows.SizeOf(batch) + i - added.starts[batch]);
    });

    const int64_t* edge_keys = edge_keys_.data();
    const auto sources = SpreadOver(edges_, &Fragment::sources);
    ForEach(edges_.total(),
            [=] CLEAVE_HOST_DEVICE(int64_t edge) { sources[edge] = numbers[edge_keys[edge]]; });
    const auto send_rows = SpreadOver(requests, &Fragment::send_rows);
    ForEach(requests.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      send_rows[i] = numbers[keys.OfRow(requests.BatchAt(i), requested[i])];
    });

    const Cuts locals = CutsOf(batches(), [&](int batch) {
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

  void Transpose() override {
    const Cuts lists =
        CutsOf(batches(), [&](int batch) { return drafts_[batch].fragment().source_count() + 1; });
    const Cuts edges = edges_;
    const Cuts rows = destinations_;
    const auto sources = SpreadOver(edges, &Fragment::sources);
    int64_t* sorted = distinct_.Resize(edges.total());
    int64_t* order = merged_.Resize(edges.total());
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
      sorted[edge] = lists.starts[edges.BatchAt(edge)] + sources[edge];
      order[edge] = edge;
    });
    thrust::stable_sort_by_key(policy(), sorted, sorted + edges.total(), order);

    const int64_t* destinations = edge_destinations_.data();
    const auto out_edges = SpreadOver(edges, &Fragment::out_edges);
    const auto out_destinations = SpreadOver(edges, &Fragment::out_destinations);
    ForEach(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = edges.BatchAt(i);
      out_edges[i] = order[i] - edges.starts[batch];
      out_destinations[i] = static_cast<int32_t>(destinations[order[i]] - rows.starts[batch]);
    });
    int64_t* starts = offsets_.Resize(lists.total());
    thrust::lower_bound(policy(), sorted, sorted + edges.total(), Index(0), Index(lists.total()),
                        starts);
    const auto out_offsets = SpreadOver(lists, &Fragment::out_offsets);
    ForEach(lists.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      out_offsets[i] = starts[i] - edges.starts[lists.BatchAt(i)];
    });
  }

  void Finish() override {
    Spread<int32_t> input_rows{rows_};
    Spread<int64_t> vertex_ids{destinations_};
    for (int batch = 0; batch < batches(); ++batch) {
      Batch& whole = *drafts_[batch].batch;
      input_rows.arrays[batch] = whole.input_rows.Resize(rows_.SizeOf(batch));
      vertex_ids.arrays[batch] = whole.vertex_ids.Resize(destinations_.SizeOf(batch));
    }
    const int32_t* frontier = frontier_.data();
    const GraphPart::Row* rows = graph_.rows.data();
    ForEach(rows_.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      input_rows[i] = frontier[i];
      const int batch = input_rows.cuts.BatchAt(i);
      const int64_t number = i - input_rows.cuts.starts[batch];
      if (number < vertex_ids.cuts.SizeOf(batch)) {
        vertex_ids.arrays[batch][number] = rows[frontier[i]].vertex;
      }
    });
    stream_->Synchronize();
  }

  // Gives each edge its place and its destination.
  template <typename AnyDraw>
  void CountEdges(const AnyDraw& draw) {
    const Cuts rows = rows_;
    const int32_t* frontier = frontier_.data();
    int64_t* offsets = offsets_.Resize(rows.total() + 1);
    ForEach(rows.total() + 1, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      offsets[i] = i < rows.total() ? draw.loops() + draw.DrawnCount(frontier[i]) : 0;
    });
    thrust::exclusive_scan(policy(), offsets, offsets + rows.total() + 1, offsets, int64_t{0});
    int64_t* found = found_.Resize(batches() + 1);
    ForEach(batches() + 1,
            [=] CLEAVE_HOST_DEVICE(int64_t i) { found[i] = offsets[rows.starts[i]]; });
    const Cuts edges = edges_ = FoundCuts();

    const Cuts lists = CutsOf(batches(), [&](int batch) {
      drafts_[batch].fragment().destinations = static_cast<int32_t>(rows.SizeOf(batch));
      return rows.SizeOf(batch) + 1;
    });
    const auto own_offsets = SpreadOver(lists, &Fragment::offsets);
    ForEach(lists.total(), [=] CLEAVE_HOST_DEVICE(int64_t i) {
      const int batch = lists.BatchAt(i);
      own_offsets[i] = offsets[i - batch] - edges.starts[batch];
    });
    thrust::upper_bound(policy(), offsets + 1, offsets + rows.total() + 1, Index(0),
                        Index(edges.total()), edge_destinations_.Resize(edges.total()));
  }

  // Leaves in `distinct_` the keys of the sources and requests that are not destinations.
  Cuts FindNewSources(const Cuts& requests) {
    const SourceKeys keys = keys_;
    const Cuts rows = rows_;
    const int32_t* requested = requested_.data();
    const int64_t* distinct = distinct_.data();
    const int64_t drawn = distinct_count_;
    int64_t count = drawn + requests.total();
    int64_t* merged = merged_.Resize(count);
    ForEach(count, [=] CLEAVE_HOST_DEVICE(int64_t i) {
      merged[i] =
          i < drawn ? distinct[i] : keys.OfRow(requests.BatchAt(i - drawn), requested[i - drawn]);
    });
    if (count > drawn) count = SortDistinct(merged, count);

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
  Cuts FindKeys(const int64_t* sorted, int64_t count, int64_t row) {
    const SourceKeys keys = keys_;
    int64_t* found = found_.Resize(batches() + 1);
    ForEach(batches() + 1, [=] CLEAVE_HOST_DEVICE(int64_t batch) {
      const int64_t key = keys.OfRow(static_cast<int>(batch), row);
      found[batch] = thrust::lower_bound(thrust::seq, sorted, sorted + count, key) - sorted;
    });
    return FoundCuts();
  }

 private:
  int batches() const { return static_cast<int>(drafts_.size()); }
  decltype(ThrustPolicy(std::declval<Stream&>())) policy() { return ThrustPolicy(*stream_); }

  template <typename Body>
  void ForEach(int64_t count, const Body& body) {
    thrust::for_each_n(policy(), Index(0), count, body);
  }

  void Pick(const NeighborDraw& draw, const SamplerType& type) {
    std::array<KeyedRandom, kMaxGroup> randoms;
    std::ranges::transform(drafts_, randoms.begin(), &Draft::random);
    std::visit(
        [&](auto sampler) {
          ForEach(rows_.total(),
                  PickEdges<decltype(sampler)>{draw, rows_, randoms, frontier_.data(),
                                               offsets_.data(), picks_.Resize(edges_.total())});
        },
        type);
  }

  void ListRemoteSources() {
    const Cuts all = FindKeys(distinct_.data(), distinct_count_, 0);
    const Cuts remote = FindKeys(distinct_.data(), distinct_count_, keys_.rows);
    for (int batch = 0; batch < batches(); ++batch) {
      const int64_t first = remote.starts[batch];
      drafts_[batch].remote.clear();
      for (const int64_t key : distinct_.ToHost(first, all.starts[batch + 1] - first)) {
        drafts_[batch].remote.push_back(static_cast<int32_t>(key - keys_.OfRow(batch, keys_.rows)));
      }
    }
  }

  Cuts FoundCuts() {
    Cuts cuts{batches()};
    std::ranges::copy(found_.ToHost(), cuts.starts);
    return cuts;
  }

  // Copies one vector of each draft to the device, end to end.
  Cuts Join(std::vector<int32_t> Draft::* field, Array<int32_t>& joined) {
    std::vector<int32_t> host;
    const Cuts cuts = CutsOf(batches(), [&](int batch) {
      const std::vector<int32_t>& own = drafts_[batch].*field;
      host.insert(host.end(), own.begin(), own.end());
      return std::ssize(own);
    });
    joined.Assign(host);
    return cuts;
  }

  // Sizes one array of each fragment. One that has its size already keeps its values.
  template <typename T>
  Spread<T> SpreadOver(const Cuts& cuts, Array<T> Fragment::* field) {
    Spread<T> spread{cuts};
    for (int batch = 0; batch < batches(); ++batch) {
      spread.arrays[batch] = (drafts_[batch].fragment().*field).Resize(cuts.SizeOf(batch));
    }
    return spread;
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
  Cuts rows_;          // Of the frontier.
  Cuts destinations_;  // Of the frontier before it.
  Cuts edges_;
  int64_t distinct_count_ = 0;
  Array<int32_t> source_numbers_{stream_};  // By key; current only for this layer's sources.
  Array<int32_t> frontier_{stream_}, next_frontier_{stream_}, requested_{stream_};
  Array<int64_t> offsets_{stream_}, edge_keys_{stream_}, edge_destinations_{stream_};
  Array<int64_t> distinct_{stream_}, merged_{stream_}, found_{stream_};
  Array<uint64_t> picks_{stream_};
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
