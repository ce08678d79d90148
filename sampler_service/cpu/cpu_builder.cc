// Builds fragments on CPU threads.

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "common/graph/cpu_clones.h"
#include "common/graph/parallel.h"
#include "sampler_service/cpu/position_set.h"
#include "sampler_service/cpu/relation_lists.h"
#include "sampler_service/fragment_builder.h"
#include "sampler_service/host_lists.h"

namespace cleave {
namespace {

constexpr int64_t kRowsPerTask = 256;
constexpr int64_t kEdgesPerTask = 16384;
// How many rows before its use a row's edges are prefetched.
constexpr int64_t kPrefetchDistance = 4;
constexpr int kEdgesPerLine = 16;  // Of a cache line.
// How many of a row's lines are prefetched for a sampler that looks at every neighbour.
constexpr int kScannedLines = 12;

// Compiled for each width of vector, for the samplers that look at every neighbour.
#ifndef __clang__  // Which refuses it beside clones.
__attribute__((flatten))
#endif
CLEAVE_CPU_CLONES("arch=x86-64-v4", "arch=x86-64-v3") void Pick(const SamplerType& type,
                                                                const Neighborhood& neighbors,
                                                                KeyedRandom random, int count,
                                                                uint64_t* picks) {
  std::visit([&](auto sampler) { sampler.Pick(neighbors, random, count, picks); }, type);
}

// Copies picked sources in a pass of their own, once they have had time to arrive in the cache.
class DeferredCopies {
 public:
  void Add(const int32_t* from, int32_t* to) {
    __builtin_prefetch(from, /*rw=*/0, /*locality=*/2);
    copies_[waiting_++] = {from, to};
  }
  // Whether another row's picks might not fit.
  bool IsFull() const { return waiting_ >= kMaxFanout; }
  void Flush() {
    for (const auto [from, to] : std::span(copies_).first(waiting_)) *to = *from;
    waiting_ = 0;
  }

 private:
  struct Copy {
    const int32_t* from;
    int32_t* to;
  };

  std::array<Copy, size_t{2} * kMaxFanout> copies_;
  int waiting_ = 0;
};

void PrefetchSources(const NeighborSampling& sampling, int32_t row, int most_edges) {
  if (sampling.IsPaged(row)) return;
  const Neighborhood neighbors = sampling.NeighborsOf(row);
  for (int edge = 0; edge < std::min(neighbors.degree, most_edges); edge += kEdgesPerLine) {
    __builtin_prefetch(neighbors.sources + edge);
  }
}

// Valid until the thread's next call.
Neighborhood PageInNeighbors(const NeighborSampling& sampling, int32_t row) {
  thread_local std::vector<int32_t> sources;
  thread_local std::vector<float> weights;
  const int32_t degree = sampling.Of(row).degree;
  if (std::ssize(sources) < degree) {
    sources.resize(degree);
    weights.resize(degree);
  }
  return sampling.PageIn(row, sources.data(), weights.data());
}

// Writes the ids of a row's edges. `picks` is read only if the sample leaves some out.
void WriteEdgeIds(const NeighborSampling& sampling, int32_t row, const uint64_t* picks,
                  int64_t* ids) {
  thread_local EdgeArrayReader::Page page;
  const auto [first_edge, degree, vertex] = sampling.Of(row);
  const int32_t count = sampling.SampleSize(row);
  const int32_t* places = sampling.ReadPlaces(row, page);
  ids = std::fill_n(ids, sampling.loops(), kNoEdgeId);
  for (int32_t i = 0; i < count; ++i)
    ids[i] = EdgeId(vertex, places[count == degree ? i : picks[i]]);
}

// Samples for some destinations, whose edges begin at `offsets`. It writes each source's stable id,
// and the edges' ids if they are wanted.
void SampleSources(const NeighborSampling& sampling, const SamplerType& sampler, KeyedRandom random,
                   std::span<const int32_t> rows, const int64_t* offsets, SampledEdges out) {
  thread_local std::vector<uint64_t> picks(kMaxFanout);
  DeferredCopies copies;
  const bool scans = std::visit([](auto own) { return kReadsEveryEdge<decltype(own)>; }, sampler);
  const int prefetched_edges = kEdgesPerLine * (scans ? kScannedLines : 1);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kPrefetchDistance < rows.size()) {
      PrefetchSources(sampling, rows[i + kPrefetchDistance], prefetched_edges);
    }
    const int32_t row = rows[i];
    int32_t* next =
        std::fill_n(out.sources + offsets[i], sampling.loops(), sampling.Of(row).vertex);
    if (const int32_t count = sampling.SampleSize(row); count > 0) {
      const bool paged = sampling.IsPaged(row);
      const Neighborhood neighbors =
          paged ? PageInNeighbors(sampling, row) : sampling.NeighborsOf(row);
      if (count == neighbors.degree) {
        std::copy_n(neighbors.sources, count, next);
      } else {
        Pick(sampler, neighbors, random, count, picks.data());
        for (const uint64_t pick : std::span(picks).first(count)) {
          copies.Add(neighbors.sources + pick, next++);
        }
        if (paged || copies.IsFull()) copies.Flush();
      }
    }
    if (out.ids != nullptr) WriteEdgeIds(sampling, row, picks.data(), out.ids + offsets[i]);
  }
  copies.Flush();
}

// The same for a SelectiveSampling, which writes all of `out`.
template <typename Sampler>
void SampleSelectively(const SelectiveSampling& sampling, KeyedRandom random,
                       std::span<const int32_t> rows, const int64_t* offsets, SampledEdges out) {
  InEdgeReader::Pages pages;
  std::array<uint64_t, kMaxFanout> picks;
  for (size_t i = 0; i < rows.size(); ++i) {
    const int32_t count = static_cast<int32_t>(offsets[i + 1] - offsets[i]) - sampling.loops();
    sampling.Sample<Sampler>(sampling.in_edges().Read(rows[i], pages), count, random, picks.data(),
                             out.From(offsets[i]));
  }
}

// A fragment's `sources` hold stable ids at first, then positions, and in the end source numbers.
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

  void Sample(const NeighborSampling& sampling, const SamplerType& sampler) override {
    Fragment& fragment = draft_->fragment();
    const int64_t rows = std::ssize(frontier_);
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    offsets[0] = 0;
    for (int64_t i = 0; i < rows; ++i) {
      offsets[i + 1] = offsets[i] + sampling.loops() + sampling.SampleSize(frontier_[i]);
    }
    const SampledEdges out =
        SampledEdges::Resize(fragment, offsets[rows], sampling.has_weights(), sampling.has_ids());

    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      SampleSources(sampling, sampler, draft_->random, FrontierRows(begin, end), offsets + begin,
                    out);
      for (int64_t i = begin; sampling.has_weights() && i < end; ++i) {
        for (int64_t edge = offsets[i]; edge < offsets[i + 1]; ++edge) {
          out.weights[edge] = sampling.Weight(frontier_[i], out.sources[edge]);
        }
      }
      NotePositions(sampling, {out.sources + offsets[begin], out.sources + offsets[end]});
    });
    ListRemoteSources();
  }

  void Sample(const SelectiveSampling& sampling, const SamplerType& sampler) override {
    Fragment& fragment = draft_->fragment();
    const int64_t rows = std::ssize(frontier_);
    fragment.destinations = static_cast<int32_t>(rows);
    int64_t* offsets = fragment.offsets.Resize(rows + 1);
    offsets[0] = 0;
    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      InEdgeReader::Pages pages;
      for (int64_t i = begin; i < end; ++i) {
        offsets[i + 1] =
            sampling.loops() + sampling.SampleSize(sampling.in_edges().Read(frontier_[i], pages));
      }
    });
    std::partial_sum(offsets, offsets + rows + 1, offsets);
    SampledEdges out =
        SampledEdges::Resize(fragment, offsets[rows], sampling.has_weights(), sampling.has_ids());
    if (sampling.has_types()) {
      edge_types_.resize(offsets[rows]);
      out.types = edge_types_.data();
    }

    ParallelFor(threads_, rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      const auto sample = [&]<typename Sampler>(Sampler /*kind*/) {
        SampleSelectively<Sampler>(sampling, draft_->random, FrontierRows(begin, end),
                                   offsets + begin, out);
      };
      std::visit(sample, sampler);
      NotePositions(sampling, {out.sources + offsets[begin], out.sources + offsets[end]});
    });
    ListRemoteSources();
  }

  void NumberSources() override {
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

  void GroupByRelation(const RelationOptions& options) override {
    GroupByRelationOnCpu(options, graph_, frontier_, edge_types_, draft_->fragment());
  }

  void Transpose() override { TransposeOnHost(draft_->fragment()); }

  void Finish() override {
    Batch& batch = *draft_->batch;
    batch.input_rows.Assign(frontier_);
    const int64_t count =
        draft_->with_input_ids ? std::ssize(frontier_) : batch.fragments.front().destinations;
    std::transform(frontier_.begin(), frontier_.begin() + count, batch.vertex_ids.Resize(count),
                   [this](int32_t row) { return graph_.rows.data()[row].vertex; });
  }

 private:
  std::span<const int32_t> FrontierRows(int64_t begin, int64_t end) const {
    return std::span(frontier_).subspan(begin, end - begin);
  }

  // Turns stable ids into positions, and marks them as seen.
  template <typename Sampling>
  void NotePositions(const Sampling& sampling, std::span<int32_t> sampled) {
    for (int32_t& source : sampled) source = sampling.PositionOf(source);
    seen_.Insert(sampled, /*shared=*/threads_ > 1);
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
  std::vector<int32_t> edge_types_;  // Of this layer's edges, for a relational model.
  Draft* draft_ = nullptr;
};

}  // namespace

std::unique_ptr<FragmentBuilder> MakeCpuBuilder(const GraphPart& graph, int threads) {
  return std::make_unique<CpuBuilder>(graph, threads);
}

}  // namespace cleave
