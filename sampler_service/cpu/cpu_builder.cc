// Builds fragments on CPU threads. A bitmap over all positions removes duplicates and sorts at
// once.

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include "common/graph/parallel.h"
#include "sampler_service/fragment_builder.h"

namespace cleave {
namespace {

constexpr int64_t kRowsPerTask = 512;
constexpr int64_t kEdgesPerTask = 16384;

class PositionSet {
 public:
  explicit PositionSet(int64_t positions) : words_(positions / 64 + 1) {}

  // Safe beside other insertions.
  void Insert(int64_t position) {
    const std::atomic_ref word(words_[position / 64]);
    if ((word.load(std::memory_order_relaxed) & Bit(position)) == 0) {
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
        take(position);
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
        source_numbers_(graph.position_count()),
        edge_positions_(MakeMemory({})) {}

  void Start(std::span<const int32_t> target_rows) override {
    frontier_.assign(target_rows.begin(), target_rows.end());
  }

  std::vector<int64_t> Draw(const NeighborDraw& draw, Fragment& fragment) override {
    const int64_t rows = std::ssize(frontier_);
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    offsets[0] = 0;
    for (int64_t i = 0; i < rows; ++i) offsets[i + 1] = offsets[i] + draw.EdgeCount(frontier_[i]);
    int64_t* edges = edge_positions_.Resize(offsets[rows]);
    float* weights = fragment.weights.Resize(draw.weighted() ? offsets[rows] : 0);

    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) draw.Pick(frontier_[i], edges + offsets[i]);
      const std::span task_edges(edges + offsets[begin], edges + offsets[end]);
      for (int64_t& edge : task_edges) edge = draw.SourcePosition(edge);
      for (const int64_t position : task_edges) seen_.Insert(position);
      for (int64_t i = begin; draw.weighted() && i < end; ++i) {
        for (int64_t edge = offsets[i]; edge < offsets[i + 1]; ++edge) {
          weights[edge] = draw.Weight(frontier_[i], edges[edge]);
        }
      }
    });

    remote_.clear();
    const auto take = [this](int64_t position) { remote_.push_back(position); };
    seen_.Drain(0, graph_.first_position(), take);
    seen_.Drain(graph_.end_position(), graph_.position_count(), take);
    return remote_;
  }

  void Number(std::span<const int32_t> requested_rows, Fragment& fragment) override {
    const int64_t first = graph_.first_position();
    for (const int32_t row : requested_rows) seen_.Insert(first + row);
    for (const int32_t row : frontier_) seen_.Erase(first + row);
    seen_.Drain(first, graph_.end_position(), [&](int64_t position) {
      frontier_.push_back(static_cast<int32_t>(position - first));
    });
    CheckSourceCount(std::ssize(frontier_) + std::ssize(remote_));
    fragment.local_sources = static_cast<int32_t>(frontier_.size());
    fragment.remote_sources = static_cast<int32_t>(remote_.size());

    int32_t next = 0;
    for (const int32_t row : frontier_) source_numbers_[first + row] = next++;
    for (const int64_t position : remote_) source_numbers_[position] = next++;

    const int64_t* edges = edge_positions_.data();
    int32_t* sources = fragment.sources.Resize(edge_positions_.size());
    ParallelFor(threads_, edge_positions_.size(), kEdgesPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t edge = begin; edge < end; ++edge) sources[edge] = source_numbers_[edges[edge]];
    });
    std::ranges::transform(requested_rows, fragment.send_rows.Resize(std::ssize(requested_rows)),
                           [&](int32_t row) { return source_numbers_[first + row]; });
  }

  void Transpose(Fragment& fragment) override {
    const int64_t* offsets = fragment.offsets.data();
    const std::span sources(fragment.sources.data(), fragment.sources.size());
    const int64_t count = fragment.source_count() + 1;
    int64_t* out_offsets = fragment.out_offsets.Resize(count);
    int64_t* out_edges = fragment.out_edges.Resize(std::ssize(sources));
    int32_t* out_destinations = fragment.out_destinations.Resize(std::ssize(sources));

    // Each entry starts as the end of its source's list, which is filled from the back.
    std::fill_n(out_offsets, count, 0);
    for (const int32_t source : sources) ++out_offsets[source];
    std::partial_sum(out_offsets, out_offsets + count, out_offsets);
    for (int32_t destination = fragment.destinations - 1; destination >= 0; --destination) {
      for (int64_t edge = offsets[destination + 1] - 1; edge >= offsets[destination]; --edge) {
        const int64_t slot = --out_offsets[sources[edge]];
        out_edges[slot] = edge;
        out_destinations[slot] = destination;
      }
    }
  }

  void Finish(Batch& batch) override {
    batch.input_rows.Assign(frontier_);
    const int32_t count = batch.fragments.front().destinations;
    std::transform(frontier_.begin(), frontier_.begin() + count, batch.vertex_ids.Resize(count),
                   [this](int32_t row) { return graph_.vertex_ids.data()[row]; });
  }

 private:
  const GraphPart& graph_;
  const int threads_;
  PositionSet seen_;                     // Empty between layers.
  std::vector<int32_t> source_numbers_;  // By position; current only for this layer's sources.
  std::vector<int32_t> frontier_;
  std::vector<int64_t> remote_;
  Array<int64_t> edge_positions_;
};

}  // namespace

std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads) {
  return std::make_unique<CpuBuilder>(graph, threads);
}

}  // namespace cleave
