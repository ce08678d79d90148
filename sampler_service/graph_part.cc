#include "sampler_service/graph_part.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <stdexcept>

namespace cleave {
namespace {

constexpr int64_t kValueBytes = 4;

std::vector<int32_t> PartStarts(const VertexTable& vertices, int parts) {
  std::vector<int32_t> starts(parts + 1);
  for (const int32_t owner : vertices.owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Space for so many bytes an edge, in its share of the room.
TieredBytes EdgeArray(const Processor& processor, const VertexTable& vertices,
                      const PartOptions& options, bool wanted, int64_t bytes = kValueBytes) {
  if (!wanted) return {processor, 0, {}, 0};
  int64_t edges = options.self_loops;
  int64_t longest = 0;
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertices.owners[vertex] != options.part) continue;
    edges += vertices.degrees[vertex];
    longest = std::max(longest, vertices.degrees[vertex] + options.self_loops);
  }
  DeviceBudget room = options.room;
  const int64_t values = 1 + (options.with_weights ? 1 : 0) + (options.with_types ? 1 : 0) +
                         (options.with_times ? 2 : 0);
  room.bytes = room.bytes / values * (bytes / kValueBytes);
  return {processor, edges * bytes, room, longest * bytes};
}

std::vector<int32_t> SweepBounds(const VertexTable& vertices, int64_t most) {
  std::vector<int32_t> bounds = {0};
  int64_t size = 0;
  for (int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
    const int64_t added = int64_t{vertices.degrees[vertex]} + 1;
    if (size > 0 && size + added > most) {
      bounds.push_back(vertex);
      size = 0;
    }
    size += added;
  }
  bounds.push_back(static_cast<int32_t>(vertices.size()));
  return bounds;
}

// Moves edges from the store's chunks straight to their places.
class EdgeLoader {
 public:
  EdgeLoader(const VertexTable& vertices, const PartOptions& options, bool on_gpu, GraphPart& graph)
      : vertices_(vertices), options_(options), graph_(graph) {
    const int64_t count = vertices.SizeOf(options.part);
    // The CPU's rows are written in place, since two copies would set the peak of memory.
    if (on_gpu) staged_rows_.resize(count);
    rows_ = {on_gpu ? staged_rows_.data() : graph.rows.Resize(count), static_cast<size_t>(count)};
    drawable_.resize(options.with_weights ? count : 0);
  }

  void Take(const TopologyChunk& chunk) {
    if (options_.with_weights && chunk.weights.size() != chunk.sources.size()) {
      throw std::runtime_error("the store sent edges without their weights");
    }
    size_t next = Append(chunk, 0);
    for (const int64_t count : chunk.edge_counts) {
      BeginVertex(count);
      next = Append(chunk, next);
    }
    if (next != chunk.sources.size()) ThrowMismatch();
    const int64_t count = std::ssize(sources_);
    Flush(sources_, graph_.sources);
    Flush(weights_, graph_.weights);
    Flush(types_, graph_.types);
    Flush(times_, graph_.times);
    written_ += count;
  }

  void Finish() {
    if (missing_ > 0 || begun_ != std::ssize(rows_)) ThrowMismatch();
    if (!staged_rows_.empty()) graph_.rows.Assign(staged_rows_);
    graph_.drawable.Assign(drawable_);
  }

 private:
  [[noreturn]] static void ThrowMismatch() {
    throw std::runtime_error("the store's edges do not match its vertices");
  }

  template <typename T>
  void Flush(std::vector<T>& values, TieredBytes& array) {
    array.Write(written_ * sizeof(T), values.data(), values.size() * sizeof(T));
    values.clear();
  }

  void BeginVertex(int64_t count) {
    if (missing_ > 0 || begun_++ == std::ssize(rows_)) ThrowMismatch();
    do ++vertex_;
    while (vertices_.owners[vertex_] != options_.part);
    rows_[vertices_.rows[vertex_]] = {written_ + std::ssize(sources_), 0, vertex_};
    missing_ = count;
  }

  // Adds the chunk's edges of the current vertex, from `first` on, and returns where they end.
  size_t Append(const TopologyChunk& chunk, size_t first) {
    const size_t end = std::min<size_t>(chunk.sources.size(), first + missing_);
    if (first == end) return end;
    const int32_t row = vertices_.rows[vertex_];
    const int64_t dropped = options_.model.replaces_loops() ? vertex_ : -1;
    const size_t earlier = sources_.size();
    if (options_.with_weights || options_.with_types || options_.with_times ||
        options_.split != nullptr) {
      for (size_t edge = first; edge < end; ++edge) {
        if (chunk.sources[edge] != dropped) Add(TypedEdge::Of(chunk, edge, vertex_), row);
      }
    } else {
      sources_.resize(earlier + end - first);
      size_t kept = earlier;
      for (size_t edge = first; edge < end; ++edge) {
        sources_[kept] = static_cast<int32_t>(chunk.sources[edge]);
        kept += chunk.sources[edge] != dropped ? 1 : 0;
      }
      sources_.resize(kept);
    }
    rows_[row].degree += static_cast<int32_t>(sources_.size() - earlier);
    missing_ -= static_cast<int64_t>(end - first);
    if (written_ + std::ssize(sources_) > capacity_) ThrowMismatch();
    return end;
  }

  void Add(const TypedEdge& edge, int32_t row) {
    if (options_.split != nullptr && !options_.split->CarriesMessages(edge)) return;
    sources_.push_back(edge.source);
    if (options_.with_types) types_.push_back(edge.type);
    if (options_.with_times) times_.push_back(edge.time);
    if (!options_.with_weights) return;
    weights_.push_back(edge.weight);
    drawable_[row] += edge.weight > 0 ? 1 : 0;
  }

  const VertexTable& vertices_;
  const PartOptions& options_;
  GraphPart& graph_;
  const int64_t capacity_ = graph_.sources.size() / kValueBytes;
  std::vector<GraphPart::Row> staged_rows_;
  std::span<GraphPart::Row> rows_;
  std::vector<int32_t> drawable_;
  int32_t vertex_ = -1;
  int64_t begun_ = 0;
  int64_t missing_ = 0;  // Of the edges of `vertex_`.
  int64_t written_ = 0;
  std::vector<int32_t> sources_;
  std::vector<float> weights_;
  std::vector<int32_t> types_;
  std::vector<int64_t> times_;
};

}  // namespace

GraphPart::GraphPart(const Processor& processor, const VertexTable& vertices,
                     const PartOptions& options,
                     const std::function<void(const TakeTopology&)>& read)
    : part(options.part),
      part_starts(PartStarts(vertices, options.parts)),
      rows(MakeStream(processor)),
      drawable(MakeStream(processor)),
      positions(MakeStream(processor)),
      degrees(MakeStream(processor)),
      weighted_degrees(MakeStream(processor), vertices.weighted_degrees),
      sources(EdgeArray(processor, vertices, options, /*wanted=*/true)),
      weights(EdgeArray(processor, vertices, options, options.with_weights)),
      types(EdgeArray(processor, vertices, options, options.with_types)),
      times(EdgeArray(processor, vertices, options, options.with_times, sizeof(int64_t))) {
  host_positions.resize(vertices.size());
  for (int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
    const int32_t row = vertices.rows[vertex];
    const bool owned = vertices.owners[vertex] == part;
    host_positions[vertex] = part_starts[vertices.owners[vertex]] + row;
    if (vertices.splits[vertex] == Split::kTrain) training.push_back({vertex, owned ? row : -1});
    if (owned && vertices.splits[vertex] == Split::kValidation) validation_rows.push_back(row);
  }
  if (!std::ranges::is_sorted(host_positions)) positions.Assign(host_positions);
  if (!processor.is_gpu() || positions.size() == 0) host_positions = std::vector<int32_t>();
  if (options.model.weighs_by_degree()) degrees.Assign(vertices.degrees);
  if (options.chunk_size > 0) sweep_bounds = SweepBounds(vertices, options.chunk_size);

  EdgeLoader loader(vertices, options, processor.is_gpu(), *this);
  read([&](const TopologyChunk& chunk) { loader.Take(chunk); });
  loader.Finish();
}

std::vector<std::vector<int32_t>> GraphPart::GroupByOwner(std::span<const int32_t> sorted) const {
  std::vector<std::vector<int32_t>> by_part(parts());
  int owner = 0;
  for (const int32_t position : sorted) {
    while (position >= part_starts[owner + 1]) ++owner;
    by_part[owner].push_back(position - part_starts[owner]);
  }
  return by_part;
}

}  // namespace cleave
