#include "sampler_service/graph_part.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <stdexcept>

namespace cleave {
namespace {

constexpr int64_t kSourceBytes = sizeof(int32_t);

std::vector<int32_t> PartStarts(const VertexTable& vertices, int parts) {
  std::vector<int32_t> starts(parts + 1);
  for (const int32_t owner : vertices.owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Space for a value for each of the part's edges. The arrays share the budget in proportion to
// their sizes, so that the device holds the same edges of each.
TieredBytes AllocateEdgeArray(const Processor& processor, const VertexTable& vertices,
                              const PartOptions& options, int64_t value_bytes) {
  int64_t edges = options.self_loops;
  int64_t longest = 0;
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertices.owners[vertex] != options.part) continue;
    edges += vertices.degrees[vertex];
    longest = std::max(longest, vertices.degrees[vertex] + options.self_loops);
  }
  DeviceBudget share = options.budget;
  share.bytes = share.bytes / (kSourceBytes + options.HeldColumns().BytesPerEdge()) * value_bytes;
  return {processor, edges * value_bytes, share, longest * value_bytes};
}

std::vector<TieredBytes> AllocateColumns(const Processor& processor, const VertexTable& vertices,
                                         const PartOptions& options) {
  std::vector<TieredBytes> columns;
  ForEachEdgeColumn([&]<typename Column>(Column) {
    columns.push_back(
        options.HeldColumns().Has<Column>()
            ? AllocateEdgeArray(processor, vertices, options, sizeof(typename Column::Value))
            : TieredBytes(processor, 0, {}, 0));
  });
  return columns;
}

std::vector<int32_t> ChunkBounds(const VertexTable& vertices, int64_t most) {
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

// Moves edges from the store's chunks straight to their places in a GraphPart, dropping those that
// the job must not see.
class EdgeLoader {
 public:
  EdgeLoader(const VertexTable& vertices, const PartOptions& options, bool in_host_memory,
             GraphPart& graph)
      : vertices_(vertices), options_(options), columns_(options.HeldColumns()), graph_(graph) {
    const int64_t count = vertices.SizeOf(options.part);
    // The host's rows are written in place, since two copies would set the peak of memory.
    if (!in_host_memory) staged_rows_.resize(count);
    rows_ = {in_host_memory ? graph.rows.Resize(count) : staged_rows_.data(),
             static_cast<size_t>(count)};
    positive_degrees_.resize(columns_.Has<edge_column::Weight>() ? count : 0);
  }

  void Take(const TopologyChunk& chunk) {
    if (columns_.Has<edge_column::Weight>() &&
        chunk.columns.Get<edge_column::Weight>().size() != chunk.sources.size()) {
      throw std::runtime_error("the store sent edges without their weights");
    }
    const bool counts_places =
        columns_.Has<edge_column::Place>() && chunk.columns.Get<edge_column::Place>().empty();
    places_.resize(counts_places ? chunk.sources.size() : 0);
    size_t next = Append(chunk, 0);
    for (const int64_t count : chunk.edge_counts) {
      BeginVertex(count);
      next = Append(chunk, next);
    }
    if (next != chunk.sources.size()) ThrowMismatch();
    Flush(chunk.columns);
  }

  void Finish() {
    if (missing_ > 0 || begun_ != std::ssize(rows_)) ThrowMismatch();
    if (!staged_rows_.empty()) graph_.rows.Assign(staged_rows_);
    graph_.positive_degrees.Assign(positive_degrees_);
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
    missing_ = stored_degree_ = count;
  }

  // Adds the chunk's edges of the current vertex, from `first` on, and returns where they end.
  size_t Append(const TopologyChunk& chunk, size_t first) {
    const size_t end = std::min<size_t>(chunk.sources.size(), first + missing_);
    if (first == end) return end;
    const size_t earlier = sources_.size();
    if (columns_.empty() && options_.split == nullptr) {
      KeepSources(chunk.sources.subspan(first, end - first));
    } else {
      KeepEdges(chunk, first, end);
    }
    rows_[vertices_.rows[vertex_]].degree += static_cast<int32_t>(sources_.size() - earlier);
    missing_ -= static_cast<int64_t>(end - first);
    if (written_ + std::ssize(sources_) > capacity_) ThrowMismatch();
    return end;
  }

  // The source whose edges into the current vertex are dropped, or -1.
  int64_t DroppedSource() const { return options_.needs.replaces_self_loops ? vertex_ : -1; }

  // The usual case, without columns or a split, and without a branch for each edge.
  void KeepSources(std::span<const int64_t> sources) {
    const int64_t dropped = DroppedSource();
    size_t kept = sources_.size();
    sources_.resize(kept + sources.size());
    for (const int64_t source : sources) {
      sources_[kept] = static_cast<int32_t>(source);
      kept += source != dropped ? 1 : 0;
    }
    sources_.resize(kept);
  }

  void KeepEdges(const TopologyChunk& chunk, size_t first, size_t end) {
    if (!places_.empty()) {
      std::iota(places_.begin() + first, places_.begin() + end,
                static_cast<int32_t>(stored_degree_ - missing_));
    }
    const int64_t dropped = DroppedSource();
    const int32_t row = vertices_.rows[vertex_];
    for (size_t index = first; index < end; ++index) {
      const TypedEdge edge = TypedEdge::Of(chunk, index, vertex_);
      if (edge.source == dropped) continue;
      if (options_.split != nullptr && !options_.split->CarriesMessages(edge)) continue;
      sources_.push_back(edge.source);
      kept_.push_back(index);
      if (!positive_degrees_.empty() && edge.weight > 0) ++positive_degrees_[row];
    }
  }

  // Writes the chunk's kept edges, with their values of every held column.
  void Flush(EdgeColumnValues values) {
    if (!places_.empty()) values.Set<edge_column::Place>(places_);
    Write(sources_, graph_.sources);
    ForEachEdgeColumn([&]<typename Column>(Column) {
      if (!columns_.Has<Column>()) return;
      std::vector<typename Column::Value> column(kept_.size());
      for (size_t i = 0; i < kept_.size(); ++i) column[i] = values.At<Column>(kept_[i]);
      Write(column, graph_.columns[kEdgeColumnIndex<Column>]);
    });
    written_ += std::ssize(sources_);
    sources_.clear();
    kept_.clear();
  }

  template <typename T>
  void Write(const std::vector<T>& values, TieredBytes& array) const {
    array.Write(written_ * sizeof(T), values.data(), values.size() * sizeof(T));
  }

  const VertexTable& vertices_;
  const PartOptions& options_;
  const EdgeColumnSet columns_;
  GraphPart& graph_;
  const int64_t capacity_ = graph_.sources.size() / kSourceBytes;
  std::vector<GraphPart::Row> staged_rows_;
  std::span<GraphPart::Row> rows_;
  std::vector<int32_t> positive_degrees_;
  int64_t begun_ = 0;    // Vertices whose count has come.
  int64_t written_ = 0;  // Edges kept from earlier chunks.

  // The current vertex, how many edges the store has for it, and how many are yet to come.
  int32_t vertex_ = -1;
  int64_t stored_degree_ = 0;
  int64_t missing_ = 0;

  // The current chunk's kept edges, their indices in it, and the Place of each of its edges.
  std::vector<int32_t> sources_;
  std::vector<size_t> kept_;
  std::vector<int32_t> places_;
};

}  // namespace

GraphPart::GraphPart(const Processor& processor, const VertexTable& vertices,
                     const PartOptions& options,
                     const std::function<void(const TakeTopology&)>& read)
    : part(options.part),
      part_starts(PartStarts(vertices, options.parts)),
      rows(MakeStream(processor)),
      positive_degrees(MakeStream(processor)),
      positions(MakeStream(processor)),
      degrees(MakeStream(processor)),
      weighted_degrees(MakeStream(processor), vertices.weighted_degrees),
      sources(AllocateEdgeArray(processor, vertices, options, kSourceBytes)),
      columns(AllocateColumns(processor, vertices, options)) {
  const bool in_host_memory = processor.capabilities().is_host;
  host_positions.resize(vertices.size());
  for (int32_t vertex = 0; vertex < vertices.size(); ++vertex) {
    const int32_t row = vertices.rows[vertex];
    const bool owned = vertices.owners[vertex] == part;
    host_positions[vertex] = part_starts[vertices.owners[vertex]] + row;
    if (vertices.splits[vertex] == Split::kTrain) training.push_back({vertex, owned ? row : -1});
    if (owned && vertices.splits[vertex] == Split::kValidation) validation_rows.push_back(row);
  }
  if (!std::ranges::is_sorted(host_positions)) positions.Assign(host_positions);
  if (in_host_memory || positions.size() == 0) host_positions = std::vector<int32_t>();
  if (options.needs.degree_normalized) degrees.Assign(vertices.degrees);
  if (options.chunk_size > 0) chunk_bounds = ChunkBounds(vertices, options.chunk_size);

  EdgeLoader loader(vertices, options, in_host_memory, *this);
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
