#pragma once

// Turns sorted edges into the arrays of a vertex type, adding missing reverses and counting what
// import reports. It holds nothing in proportion to a vertex's edges.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "graph_store/array_writer.h"
#include "graph_store/import/edge_batch.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// An edge, with stable ids and its sorted type's number, as a SpoolSorter's record.
struct InEdge {
  static constexpr bool kKeyIsWhole = false;
  uint64_t key() const { return destination; }
  bool operator<(const InEdge& other) const { return Order() < other.Order(); }

  std::tuple<uint32_t, int32_t, int64_t, uint32_t, float, uint8_t, bool> Order() const {
    return {destination, type, time, source, weight, split, reverse};
  }
  bool Parallels(const InEdge& other) const {
    return source == other.source && destination == other.destination && type == other.type &&
           time == other.time;
  }
  bool IsHeldOut() const { return split == kVal || split == kTest; }

  int64_t time = 0;
  uint32_t destination = 0;
  uint32_t source = 0;
  int32_t type = 0;
  float weight = kDefaultWeight;
  uint8_t split = kNoSplit;
  bool reverse = false;  // Not in the input: kept only if it is missing.
};

// An InEdge of a graph with one edge type and no attributes, in a quarter of the room. Its source
// takes only the bits that it needs, which leaves a radix sort fewer to go through.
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

// Which optional arrays a graph needs.
struct EdgeAttributes {
  bool any() const { return types || weights || times || splits; }

  bool types = false;
  bool weights = false;
  bool times = false;
  bool splits = false;
};

struct EdgeCounts {
  int64_t reverses_added = 0;
  int64_t duplicates = 0;
  int64_t self_loops = 0;
  int64_t negative_weights = 0;
  std::array<int64_t, 4> by_split = {};
};

// The arrays of one CSC.
class CscWriter {
 public:
  // `offsets` is kOffsets or kHeldOutOffsets.
  CscWriter(Draft& draft, ArrayId offsets, EdgeAttributes attributes);

  void Add(const InEdge& edge);
  void AddSource(uint32_t source) {
    sources_.Add<int64_t>(source);
    ++edges_;
  }
  void EndVertex() { offsets_.Add(edges_); }
  const absl::Status& status() const { return sources_.status(); }
  absl::Status Finish();

 private:
  EdgeAttributes attributes_;
  int64_t edges_ = 0;
  ArrayWriter offsets_;
  ArrayWriter sources_;
  ArrayWriter types_;
  ArrayWriter weights_;
  ArrayWriter times_;
  ArrayWriter splits_;
};

// Takes all the edges into one vertex type, in order, through one of its two kinds of Add.
//
// If the reverse type has k edges v -> u at some time, and n undirected edges u -> v have that
// time, then n - k reverses are missing. An added reverse has its original's weight and split.
class InEdgeWriter {
 public:
  // `counts` has an entry for each of the dataset's edge types.
  InEdgeWriter(const v1::Dataset& dataset, int32_t vertex_type, EdgeAttributes attributes,
               bool has_held_out, std::vector<EdgeCounts>& counts, const ScratchDisk& disk,
               Draft& draft);

  void Add(std::span<const InEdge> edges);
  void Add(std::span<const PlainInEdge> edges, int source_bits);
  // An error here makes the rest pointless. Only Finish reports every error.
  const absl::Status& status() const { return messages_.status(); }
  absl::Status Finish();

 private:
  // Writes the parallel edges from the input, and as many reverses as outnumber them, choosing
  // reverses that no input edge equals.
  void EndParallelEdges();
  void EndPlainParallelEdges();
  void Write(const InEdge& edge);
  bool RepeatsEndpoints(const InEdge& edge);
  void EndVerticesBefore(int64_t vertex);

  const int64_t vertex_count_;
  const EdgeAttributes attributes_;
  std::vector<uint8_t> can_loop_;  // By edge type.
  std::vector<EdgeCounts>& counts_;

  // The run of parallel edges being read: its first, the others if they can differ, and its sizes.
  InEdge first_;
  Spool others_;
  int64_t given_ = 0;
  int64_t reverses_ = 0;

  int64_t vertex_ = 0;  // The destination being written.
  int64_t degree_ = 0;  // In `messages_`, without self-loops.
  InEdge last_written_ = {.type = -1};
  // Times part the edges of one source. So each run of a destination and a type gets a number, and
  // each source remembers the last run that it was in.
  int64_t run_ = 0;
  std::vector<int64_t> last_runs_;

  ArrayWriter degrees_;
  CscWriter messages_;
  std::optional<CscWriter> held_out_;  // Validation and test edges.
};

}  // namespace cleave::store
