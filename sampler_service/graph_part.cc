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

// Space for four bytes an edge, in its share of the room.
TieredBytes EdgeArray(const Processor& processor, const VertexTable& vertices,
                      const PartOptions& options) {
  int64_t edges = options.self_loops;
  int64_t longest = 0;
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertices.owners[vertex] != options.part) continue;
    edges += vertices.degrees[vertex];
    longest = std::max(longest, vertices.degrees[vertex] + options.self_loops);
  }
  Room room = options.room;
  if (options.with_weights) room.bytes /= 2;
  return {processor, edges * kValueBytes, room, longest * kValueBytes};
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
    graph_.sources.Write(written_ * kValueBytes, sources_.data(),
                         std::ssize(sources_) * kValueBytes);
    graph_.weights.Write(written_ * kValueBytes, weights_.data(),
                         std::ssize(weights_) * kValueBytes);
    written_ += std::ssize(sources_);
    sources_.clear();
    weights_.clear();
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
    sources_.resize(earlier + end - first);
    size_t kept = earlier;
    for (size_t edge = first; edge < end; ++edge) {
      sources_[kept] = static_cast<int32_t>(chunk.sources[edge]);
      kept += chunk.sources[edge] != dropped ? 1 : 0;
    }
    sources_.resize(kept);
    for (size_t edge = first; options_.with_weights && edge < end; ++edge) {
      if (chunk.sources[edge] == dropped) continue;
      weights_.push_back(chunk.weights[edge]);
      drawable_[row] += chunk.weights[edge] > 0 ? 1 : 0;
    }
    rows_[row].degree += static_cast<int32_t>(kept - earlier);
    missing_ -= static_cast<int64_t>(end - first);
    if (written_ + std::ssize(sources_) > capacity_) ThrowMismatch();
    return end;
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
};

}  // namespace

GraphPart::GraphPart(const Processor& processor, const VertexTable& vertices,
                     const PartOptions& options,
                     const std::function<void(const TakeTopology&)>& read)
    : part(options.part),
      part_starts(PartStarts(vertices, options.parts)),
      rows(MakeMemory(processor)),
      drawable(MakeMemory(processor)),
      positions(MakeMemory(processor)),
      degrees(MakeMemory(processor)),
      sources(EdgeArray(processor, vertices, options)),
      weights(options.with_weights ? EdgeArray(processor, vertices, options)
                                   : TieredBytes(processor, 0, {}, 0)) {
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
  if (options.sweep_size > 0) sweep_bounds = SweepBounds(vertices, options.sweep_size);

  EdgeLoader loader(vertices, options, processor.is_gpu(), *this);
  read([&](const TopologyChunk& chunk) { loader.Take(chunk); });
  loader.Finish();
}

}  // namespace cleave
