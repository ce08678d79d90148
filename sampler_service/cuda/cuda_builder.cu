// Builds fragments with Thrust. Sorting removes duplicates. A C++ compiler can build this file too,
// which is how it is compared with the CPU builder where there is no GPU.

#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/gather.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <utility>

#include "sampler_service/cuda/thrust_policy.h"
#include "sampler_service/fragment_builder.h"

namespace cleave {
namespace {

// A source's sort key is its row if it is local, and otherwise its position plus the part's size.
// Sorted keys are in the order in which a fragment numbers its sources.
struct SourceKeys {
  CLEAVE_HOST_DEVICE int64_t KeyOf(int64_t position) const {
    const int64_t row = position - first_position;
    return row >= 0 && row < rows ? row : position + rows;
  }

  int64_t first_position;
  int64_t rows;
};

struct CountEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    counts[i] = i < destinations ? draw.EdgeCount(frontier[i]) : 0;
  }

  NeighborDraw draw;
  const int32_t* frontier;
  int64_t destinations;
  int64_t* counts;
};

struct PickEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    draw.Pick(frontier[i], picks + offsets[i]);
  }

  NeighborDraw draw;
  const int32_t* frontier;
  const int64_t* offsets;
  int64_t* picks;
};

// Turns each pick into its source's key.
struct ResolveEdges {
  CLEAVE_HOST_DEVICE void operator()(int64_t edge) const {
    const int64_t position = draw.SourcePosition(edges[edge]);
    edges[edge] = keys.KeyOf(position);
    if (weights != nullptr) weights[edge] = draw.Weight(frontier[destinations[edge]], position);
  }

  NeighborDraw draw;
  SourceKeys keys;
  const int32_t* frontier;
  const int32_t* destinations;
  int64_t* edges;
  float* weights;
};

template <typename Key>
struct AssignNumbers {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    numbers[keys[i]] = static_cast<int32_t>(first_number + i);
  }

  const Key* keys;
  int64_t first_number;
  int32_t* numbers;
};

// A number left by an earlier layer cannot point back at its key, so none needs clearing.
struct IsNotDestination {
  CLEAVE_HOST_DEVICE bool operator()(int64_t key) const {
    return numbers[key] >= destinations || frontier[numbers[key]] != key;
  }

  const int32_t* numbers;
  const int32_t* frontier;
  int64_t destinations;
};

class ThrustBuilder final : public FragmentBuilder {
 public:
  ThrustBuilder(const GraphPart& graph, const std::shared_ptr<Memory>& memory)
      : graph_(graph),
        keys_{graph.first_position(), graph.end_position() - graph.first_position()},
        memory_(memory),
        source_numbers_(memory),
        frontier_(memory),
        next_frontier_(memory),
        requested_(memory),
        edge_keys_(memory),
        edge_destinations_(memory),
        distinct_(memory),
        merged_(memory),
        sorted_sources_(memory) {
    const int64_t key_count = keys_.rows + graph.position_count();
    thrust::fill_n(ThrustPolicy(*memory_), source_numbers_.Resize(key_count), key_count, 0);
  }

  void Start(std::span<const int32_t> target_rows) override { frontier_.Assign(target_rows); }

  std::vector<int64_t> Draw(const NeighborDraw& draw, Fragment& fragment) override {
    const auto policy = ThrustPolicy(*memory_);
    const int64_t rows = frontier_.size();
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    ForEach(rows + 1, CountEdges{draw, frontier_.data(), rows, offsets});
    thrust::exclusive_scan(policy, offsets, offsets + rows + 1, offsets, int64_t{0});
    int64_t count = 0;
    memory_->CopyOut(&count, offsets + rows, sizeof(count));

    int64_t* edges = edge_keys_.Resize(count);
    int32_t* destinations = edge_destinations_.Resize(count);
    float* weights = fragment.weights.Resize(draw.weighted() ? count : 0);
    thrust::upper_bound(policy, offsets + 1, offsets + rows + 1, Index(0), Index(count),
                        destinations);
    ForEach(rows, PickEdges{draw, frontier_.data(), offsets, edges});
    ForEach(count, ResolveEdges{draw, keys_, frontier_.data(), destinations, edges, weights});

    int64_t* distinct = distinct_.Resize(count);
    thrust::copy_n(policy, edges, count, distinct);
    distinct_count_ = SortDistinct(distinct, count);
    const int64_t local =
        thrust::lower_bound(policy, distinct, distinct + distinct_count_, keys_.rows) - distinct;
    fragment.remote_sources = static_cast<int32_t>(distinct_count_ - local);
    std::vector<int64_t> remote = distinct_.ToHost(local, distinct_count_ - local);
    for (int64_t& key : remote) key -= keys_.rows;
    return remote;
  }

  void Number(std::span<const int32_t> requested_rows, Fragment& fragment) override {
    const auto policy = ThrustPolicy(*memory_);
    const int64_t rows = frontier_.size();
    int32_t* numbers = source_numbers_.data();
    ForEach(rows, AssignNumbers<int32_t>{frontier_.data(), 0, numbers});

    requested_.Assign(requested_rows);
    const int32_t* requested = requested_.data();
    int64_t count = distinct_count_ + requested_.size();
    int64_t* merged = merged_.Resize(count);
    thrust::copy_n(policy, distinct_.data(), distinct_count_, merged);
    thrust::copy_n(policy, requested, requested_.size(), merged + distinct_count_);
    if (!requested_rows.empty()) count = SortDistinct(merged, count);

    int64_t* added = distinct_.Resize(count);
    const IsNotDestination is_new{numbers, frontier_.data(), rows};
    count = thrust::copy_if(policy, merged, merged + count, added, is_new) - added;
    CheckSourceCount(rows + count);
    ForEach(count, AssignNumbers<int64_t>{added, rows, numbers});
    fragment.local_sources = static_cast<int32_t>(rows + count - fragment.remote_sources);

    const int64_t* edges = edge_keys_.data();
    thrust::gather(policy, edges, edges + edge_keys_.size(), numbers,
                   fragment.sources.Resize(edge_keys_.size()));
    thrust::gather(policy, requested, requested + requested_.size(), numbers,
                   fragment.send_rows.Resize(requested_.size()));

    int32_t* next = next_frontier_.Resize(fragment.local_sources);
    thrust::copy_n(policy, frontier_.data(), rows, next);
    thrust::copy_n(policy, added, fragment.local_sources - rows, next + rows);
    std::swap(frontier_, next_frontier_);
  }

  void Transpose(Fragment& fragment) override {
    const auto policy = ThrustPolicy(*memory_);
    const int64_t count = fragment.sources.size();
    int32_t* sources = sorted_sources_.Resize(count);
    int64_t* edges = fragment.out_edges.Resize(count);
    thrust::copy_n(policy, fragment.sources.data(), count, sources);
    thrust::sequence(policy, edges, edges + count);
    thrust::stable_sort_by_key(policy, sources, sources + count, edges);
    thrust::gather(policy, edges, edges + count, edge_destinations_.data(),
                   fragment.out_destinations.Resize(count));
    const int64_t lists = fragment.source_count() + 1;
    thrust::lower_bound(policy, sources, sources + count, Index(0), Index(lists),
                        fragment.out_offsets.Resize(lists));
  }

  void Finish(Batch& batch) override {
    const auto policy = ThrustPolicy(*memory_);
    const int32_t* rows = frontier_.data();
    thrust::copy_n(policy, rows, frontier_.size(), batch.input_rows.Resize(frontier_.size()));
    const int32_t count = batch.fragments.front().destinations;
    thrust::gather(policy, rows, rows + count, graph_.vertex_ids.data(),
                   batch.vertex_ids.Resize(count));
    memory_->Synchronize();
  }

 private:
  using Index = thrust::counting_iterator<int64_t>;

  template <typename Body>
  void ForEach(int64_t count, const Body& body) {
    thrust::for_each_n(ThrustPolicy(*memory_), Index(0), count, body);
  }

  // Returns how many keys remain.
  int64_t SortDistinct(int64_t* keys, int64_t count) {
    const auto policy = ThrustPolicy(*memory_);
    thrust::sort(policy, keys, keys + count);
    return thrust::unique(policy, keys, keys + count) - keys;
  }

  const GraphPart& graph_;
  const SourceKeys keys_;
  const std::shared_ptr<Memory> memory_;
  Array<int32_t> source_numbers_;  // By key; current only for this layer's sources.
  Array<int32_t> frontier_;
  Array<int32_t> next_frontier_;
  Array<int32_t> requested_;
  Array<int64_t> edge_keys_;
  Array<int32_t> edge_destinations_;
  Array<int64_t> distinct_;
  int64_t distinct_count_ = 0;
  Array<int64_t> merged_;
  Array<int32_t> sorted_sources_;
};

}  // namespace

#ifdef __CUDACC__
std::unique_ptr<FragmentBuilder> MakeCudaBuilder(
#else
std::unique_ptr<FragmentBuilder> MakeCudaBuilderOnHost(
#endif
    const GraphPart& graph, const std::shared_ptr<Memory>& memory) {
  return std::make_unique<ThrustBuilder>(graph, memory);
}

}  // namespace cleave
