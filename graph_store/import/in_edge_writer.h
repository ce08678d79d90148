#pragma once

// Turns an import's sorted edges into one vertex type's CSC arrays. On the way it adds the missing
// reverses of undirected edges, and counts what the import reports. Its memory does not grow with a
// vertex's degree.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "graph_store/array_writer.h"
#include "graph_store/edge_attributes.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// An InEdge in a quarter of the space, for a graph that has none of the optional columns. It packs
// the destination, the source and the `reverse` flag, from the top bit down. The source takes only
// `source_bits`, which saves the radix sort passes.
struct PlainInEdge {
  static constexpr bool kKeyIsWhole = true;
  uint64_t key() const { return bits; }
  bool operator<(const PlainInEdge& other) const { return bits < other.bits; }

  static PlainInEdge Pack(const InEdge& edge, int source_bits) {
    return {(uint64_t{edge.destination} << source_bits | edge.source) * 2 + (edge.reverse ? 1 : 0)};
  }
  uint32_t destination(int source_bits) const { return bits / 2 >> source_bits; }
  uint32_t source(int source_bits) const { return bits / 2 & ((uint64_t{1} << source_bits) - 1); }
  bool reverse() const { return bits % 2 == 1; }

  uint64_t bits;
};

// The statistics of one edge type, for v1::EdgeType.
struct EdgeCounts {
  int64_t reverses_added = 0;
  int64_t duplicates = 0;
  int64_t self_loops = 0;
  int64_t negative_weights = 0;
  std::array<int64_t, v1::Split_ARRAYSIZE> by_split = {};
};

// Writes one CSC: that of the edges that carry messages, or that of the held-out ones. For every
// vertex in order, add its in-edges and then call EndVertex. At the end call Finish. Only `columns`
// get an array. `draft` must outlive it.
class CscWriter {
 public:
  CscWriter(Draft& draft, int32_t vertex_type, bool held_out, ColumnSet columns);

  void Add(const InEdge& edge);
  // The same as Add, if there are no columns.
  void AddSource(uint32_t source) {
    sources_.Add<int64_t>(source);
    ++edges_;
  }
  void EndVertex() { offsets_.Add(edges_); }
  const absl::Status& status() const { return sources_.status(); }
  absl::Status Finish();

 private:
  ColumnSet columns_;
  int64_t edges_ = 0;
  ArrayWriter offsets_;
  ArrayWriter sources_;
  std::vector<ArrayWriter> column_arrays_;  // By each column's kIndex.
};

// Takes all the edges into one vertex type, sorted. Add AttributedEdges after WriteAttributes, and
// otherwise InEdges, or PlainInEdges if `columns` is empty. The constructor's references must
// outlive it.
//
// Each undirected edge comes with a candidate reverse, which is kept only if the input lacks it. If
// there are n undirected edges u -> v at some time, and the input has k edges v -> u of the reverse
// type at that time, then n - k reverses are added. Each has its original's other columns.
class InEdgeWriter {
 public:
  // `counts` has an entry for each of the dataset's edge types.
  InEdgeWriter(const v1::Dataset& dataset, int32_t vertex_type, ColumnSet columns,
               bool has_held_out, std::vector<EdgeCounts>& counts, const ScratchDisk& disk,
               Draft& draft);

  // Makes it write the edges' attributes too. `rows` has their rows, and must outlive it.
  void WriteAttributes(const Spool& rows, int32_t vertex_type, Draft& draft);

  template <typename Edge>
  void Add(std::span<const Edge> edges);
  void Add(std::span<const PlainInEdge> edges, int source_bits);
  // An error here makes the rest pointless. Only Finish reports every error.
  const absl::Status& status() const { return messages_.status(); }
  absl::Status Finish();

 private:
  // Writes the parallel edges from the input, and as many reverses as outnumber them, choosing
  // reverses that no input edge equals.
  template <typename Edge>
  void EndParallelEdges();
  void EndPlainParallelEdges();
  void Write(const InEdge& edge);
  void Write(const AttributedEdge& edge);
  bool RepeatsEndpoints(const InEdge& edge);
  void EndVerticesBefore(int64_t vertex);

  const int64_t vertex_count_;
  const ColumnSet columns_;
  std::vector<uint8_t> can_loop_;  // By edge type.
  std::vector<EdgeCounts>& counts_;

  // The run of parallel edges being read: its first, the others if they can differ, and its sizes.
  AttributedEdge first_;
  Spool others_;
  int64_t given_ = 0;
  int64_t reverses_ = 0;

  int64_t vertex_ = 0;  // The destination being written.
  int64_t degree_ = 0;  // In `messages_`, without self-loops.
  InEdge last_written_ = {.type = -1};
  // For counting duplicates in a timed graph, where sorting by time separates the edges of one
  // source. Each run of one destination and type gets a number, and `last_runs_` has for each
  // source the last run that it was in.
  int64_t run_ = 0;
  std::vector<int64_t> last_runs_;

  ArrayWriter degrees_;
  CscWriter messages_;
  std::optional<CscWriter> held_out_;  // Validation and test edges.
  const Spool* attribute_rows_ = nullptr;
  std::string row_;
  std::vector<EdgeAttributeWriter> attributes_;  // For `messages_`, and then for `held_out_`.
};

}  // namespace cleave::store
