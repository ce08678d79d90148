// Builds fragments on CPU threads. A bitmap over all positions removes duplicates and sorts at
// once.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>

#include "common/graph/parallel.h"
#include "sampler_service/fragment_builder.h"
#include "sampler_service/host_lists.h"

namespace cleave {
namespace {

constexpr int64_t kRowsPerTask = 256;
constexpr int64_t kEdgesPerTask = 16384;
// How many rows before its use a row's edges are asked for.
constexpr int64_t kPrefetchDistance = 4;
constexpr int kEdgesPerLine = 16;

// Compiled for each width of vector, for the samplers that look at every neighbour.
#ifndef __clang__  // Which refuses it beside clones.
__attribute__((flatten))
#endif
__attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) void Pick(
    const SamplerType& type, const Neighborhood& neighbors, KeyedRandom random, int count,
    uint64_t* picks) {
  std::visit([&](auto sampler) { sampler.Pick(neighbors, random, count, picks); }, type);
}

// Writes the stable id of each source of some destinations, whose edges begin at `offsets`.
void DrawSources(const NeighborDraw& draw, const SamplerType& sampler, KeyedRandom random,
                 std::span<const int32_t> rows, const int64_t* offsets, int32_t* sources) {
  thread_local std::vector<uint64_t> picks(kMaxFanout);
  thread_local std::vector<int32_t> paged_sources;
  thread_local std::vector<float> paged_weights;
  // Picks are looked up in a pass of their own, once they have arrived in the cache.
  struct Lookup {
    const int32_t* from;
    int32_t* to;
  };
  std::array<Lookup, size_t{2} * kMaxFanout> lookups;
  size_t waiting = 0;
  const auto look_up = [&] {
    for (const auto [from, to] : std::span(lookups).first(waiting)) *to = *from;
    waiting = 0;
  };

  // The other samplers look at every neighbour.
  const int prefetched_edges =
      std::holds_alternative<UniformSampler>(sampler) ? kEdgesPerLine : 12 * kEdgesPerLine;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kPrefetchDistance < rows.size() && !draw.IsPaged(rows[i + kPrefetchDistance])) {
      const Neighborhood later = draw.NeighborsOf(rows[i + kPrefetchDistance]);
      for (int edge = 0; edge < std::min(later.degree, prefetched_edges); edge += kEdgesPerLine) {
        __builtin_prefetch(later.sources + edge);
      }
    }
    const auto [first_edge, degree, vertex] = draw.Of(rows[i]);
    int32_t* drawn = std::fill_n(sources + offsets[i], draw.loops(), vertex);
    const int32_t count = draw.DrawnCount(rows[i]);
    if (count == 0) continue;
    const bool paged = draw.IsPaged(rows[i]);
    if (paged && std::ssize(paged_sources) < degree) {
      paged_sources.resize(degree);
      paged_weights.resize(degree);
    }
    const Neighborhood neighbors =
        paged ? draw.PageIn(rows[i], paged_sources.data(), paged_weights.data())
              : draw.NeighborsOf(rows[i]);
    if (count == degree) {
      std::copy_n(neighbors.sources, count, drawn);
      continue;
    }
    Pick(sampler, neighbors, random, count, picks.data());
    for (const uint64_t pick : std::span(picks).first(count)) {
      __builtin_prefetch(neighbors.sources + pick, 0, 2);
      lookups[waiting++] = {neighbors.sources + pick, drawn++};
    }
    if (paged || waiting >= kMaxFanout) look_up();
  }
  look_up();
}

class PositionSet {
 public:
  explicit PositionSet(int64_t positions) : words_(positions / 64 + 1) {}

  void Insert(int64_t position) { words_[position / 64] |= Bit(position); }

  // If `shared`, it is safe beside other such calls.
  void Insert(std::span<const int32_t> positions, bool shared) {
    if (!shared) {
      for (const uint32_t position : positions) Insert(position);
      return;
    }
    for (const uint32_t position : positions) {
      const std::atomic_ref word(words_[position / 64]);
      if ((word.load(std::memory_order_relaxed) & Bit(position)) != 0) continue;
      word.fetch_or(Bit(position), std::memory_order_relaxed);
    }
  }

  void Erase(int64_t position) { words_[position / 64] &= ~Bit(position); }

  // Removes the members in [begin, end) and passes them to `take`, ascending.
  template <typename Take>
  void Drain(int64_t begin, int64_t end, Take take) {
    for (int64_t word = begin / 64; word * 64 < end; ++word) {
      for (uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        const int64_t position = word * 64 + std::countr_zero(bits);
        if (position < begin || position >= end) continue;
        Erase(position);
        take(static_cast<int32_t>(position));
      }
    }
  }

 private:
  static uint64_t Bit(int64_t position) { return uint64_t{1} << (position % 64); }

  std::vector<uint64_t> words_;
};

class CpuBuilder final : public FragmentBuilder {
 public:
  CpuBuilder(const GraphPart& graph, int threads)
      : graph_(graph),
        threads_(threads),
        seen_(graph.position_count()),
        source_numbers_(graph.position_count()) {}

  void Start(std::span<Draft> drafts) override {
    if (drafts.size() != 1) throw std::invalid_argument("a CPU samples one batch at a time");
    draft_ = drafts.data();
    frontier_ = draft_->target_rows;
  }

  void Draw(const NeighborDraw& draw, const SamplerType& sampler) override {
    Fragment& fragment = draft_->fragment();
    const int64_t rows = std::ssize(frontier_);
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    offsets[0] = 0;
    for (int64_t i = 0; i < rows; ++i) {
      offsets[i + 1] = offsets[i] + draw.loops() + draw.DrawnCount(frontier_[i]);
    }
    // Stable ids at first, then positions, and in the end source numbers.
    int32_t* sources = fragment.sources.Resize(offsets[rows]);
    float* weights = fragment.weights.Resize(draw.normalizes() ? offsets[rows] : 0);

    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      DrawSources(draw, sampler, draft_->random, std::span(frontier_).subspan(begin, end - begin),
                  offsets + begin, sources);
      for (int64_t i = begin; draw.normalizes() && i < end; ++i) {
        for (int64_t edge = offsets[i]; edge < offsets[i + 1]; ++edge) {
          weights[edge] = draw.Weight(frontier_[i], sources[edge]);
        }
      }
      NotePositions(draw, {sources + offsets[begin], sources + offsets[end]});
    });
    ListRemoteSources();
  }

  void Draw(const SelectiveDraw& draw, const SamplerType& sampler) override {
    Fragment& fragment = draft_->fragment();
    const int64_t rows = std::ssize(frontier_);
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    offsets[0] = 0;
    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      SelectiveDraw::Pages pages;
      for (int64_t i = begin; i < end; ++i) {
        offsets[i + 1] = draw.loops() + draw.DrawnCount(draw.EdgesOf(frontier_[i], pages));
      }
    });
    std::partial_sum(offsets, offsets + rows + 1, offsets);
    int32_t* sources = fragment.sources.Resize(offsets[rows]);
    int32_t* types = fragment.edge_types.Resize(draw.keeps_types() ? offsets[rows] : 0);
    float* weights = fragment.weights.Resize(draw.normalizes() ? offsets[rows] : 0);

    const auto draw_rows = [&]<typename Sampler>(Sampler /*kind*/, int64_t begin, int64_t end) {
      SelectiveDraw::Pages pages;
      std::array<uint64_t, kMaxFanout> picks;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = offsets[i];
        draw.Draw<Sampler>(draw.EdgesOf(frontier_[i], pages),
                           static_cast<int32_t>(offsets[i + 1] - first) - draw.loops(),
                           draft_->random, picks.data(),
                           {sources + first, types == nullptr ? nullptr : types + first,
                            weights == nullptr ? nullptr : weights + first});
      }
    };
    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      std::visit([&](auto kind) { draw_rows(kind, begin, end); }, sampler);
      NotePositions(draw, {sources + offsets[begin], sources + offsets[end]});
    });
    ListRemoteSources();
  }

  void Number() override {
    Fragment& fragment = draft_->fragment();
    const int32_t first = graph_.first_position();
    for (const int32_t row : draft_->requested) seen_.Insert(first + row);
    for (const int32_t row : frontier_) seen_.Erase(first + row);
    seen_.Drain(first, graph_.end_position(),
                [&](int32_t position) { frontier_.push_back(position - first); });
    fragment.local_sources = static_cast<int32_t>(frontier_.size());
    fragment.remote_sources = static_cast<int32_t>(draft_->remote.size());

    int32_t next = 0;
    for (const int32_t row : frontier_) source_numbers_[first + row] = next++;
    for (const int32_t position : draft_->remote) source_numbers_[position] = next++;

    int32_t* sources = fragment.sources.data();
    ParallelFor(threads_, fragment.sources.size(), kEdgesPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t edge = begin; edge < end; ++edge) sources[edge] = source_numbers_[sources[edge]];
    });
    std::ranges::transform(draft_->requested,
                           fragment.send_rows.Resize(std::ssize(draft_->requested)),
                           [&](int32_t row) { return source_numbers_[first + row]; });
  }

  void Transpose() override {
    Fragment& fragment = draft_->fragment();
    const int64_t edges = fragment.sources.size();
    const int64_t count = fragment.source_count() + 1;
    TransposeLists(std::span(fragment.offsets.data(), fragment.offsets.size()),
                   std::span(fragment.sources.data(), edges),
                   std::span(fragment.out_offsets.Resize(count), count),
                   fragment.out_edges.Resize(edges), fragment.out_destinations.Resize(edges));
  }

  void Finish() override {
    Batch& batch = *draft_->batch;
    batch.input_rows.Assign(frontier_);
    const int32_t count = batch.fragments.front().destinations;
    std::transform(frontier_.begin(), frontier_.begin() + count, batch.vertex_ids.Resize(count),
                   [this](int32_t row) { return graph_.rows.data()[row].vertex; });
  }

 private:
  // Turns stable ids into positions, and marks them as seen.
  template <typename AnyDraw>
  void NotePositions(const AnyDraw& draw, std::span<int32_t> drawn) {
    for (int32_t& source : drawn) source = draw.PositionOf(source);
    seen_.Insert(drawn, /*shared=*/threads_ > 1);
  }

  void ListRemoteSources() {
    draft_->remote.clear();
    const auto take = [this](int32_t position) { draft_->remote.push_back(position); };
    seen_.Drain(0, graph_.first_position(), take);
    seen_.Drain(graph_.end_position(), graph_.position_count(), take);
  }

  const GraphPart& graph_;
  const int threads_;
  PositionSet seen_;                     // Empty between layers.
  std::vector<int32_t> source_numbers_;  // By position; current only for this layer's sources.
  std::vector<int32_t> frontier_;
  Draft* draft_ = nullptr;
};

}  // namespace

std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads) {
  return std::make_unique<CpuBuilder>(graph, threads);
}

}  // namespace cleave
