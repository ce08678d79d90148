#pragma once

// Turns edge lists into sorted in-edges, adding missing reverses and counting what import reports.

#include <array>
#include <cstdint>
#include <vector>

namespace cleave::store {

// The numbers of v1::Split.
inline constexpr uint8_t kNoSplit = 0;
inline constexpr uint8_t kTrain = 1;
inline constexpr uint8_t kVal = 2;
inline constexpr uint8_t kTest = 3;

inline constexpr float kDefaultWeight = 1;

// The input edges of one type, in any order. The last four arrays may stop short; the edges past
// their ends have the default weight, time 0, no split and no reverse.
struct EdgeList {
  int32_t from = 0;
  int32_t to = 0;
  int32_t reverse_type = -1;  // The type of its edges' reverses, if any is undirected.
  std::vector<uint32_t> sources;
  std::vector<uint32_t> destinations;
  std::vector<float> weights;
  std::vector<int64_t> times;
  std::vector<uint8_t> splits;
  std::vector<uint8_t> undirected;
};

// Compressed sparse columns: vertex v's in-edges are those from offsets[v] up to offsets[v + 1].
// The last four arrays are empty unless the graph has several types, or any weight, time or split.
struct Csc {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> sources;
  std::vector<int32_t> types;
  std::vector<float> weights;
  std::vector<int64_t> times;
  std::vector<uint8_t> splits;
};

// The in-edges of one vertex type, each vertex's sorted by type, time, source, weight and split.
struct InEdges {
  Csc messages;
  Csc held_out;                  // Validation and test edges.
  std::vector<int64_t> degrees;  // In `messages`, without self-loops.
};

struct EdgeCounts {
  int64_t reverses_added = 0;
  int64_t duplicates = 0;
  int64_t self_loops = 0;
  std::array<int64_t, 4> by_split = {};
};

// `lists` has every edge type, with stable ids. Adds to `counts`, which has an entry for each.
//
// If the reverse type has k edges v -> u at some time, and n undirected edges u -> v have that
// time, then n - k reverses are missing. An added reverse has its original's weight and split.
InEdges BuildInEdges(const std::vector<EdgeList>& lists, int32_t vertex_type, int64_t vertex_count,
                     std::vector<EdgeCounts>& counts);

// How many vertices of a type are in no edge.
int64_t CountIsolated(const std::vector<EdgeList>& lists, int32_t vertex_type,
                      int64_t vertex_count);

}  // namespace cleave::store
