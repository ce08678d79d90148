#pragma once

#include <cstdint>
#include <vector>

namespace cleave {

// The numbers are those of the protocol's Split.
enum class Split : uint8_t { kNone = 0, kTrain = 1, kValidation = 2, kTest = 3 };

// What is known of every vertex of a graph under a layout, by stable id.
struct VertexTable {
  int64_t size() const { return std::ssize(owners); }

  // The stable id of each of a part's rows.
  std::vector<int64_t> VerticesOf(int part) const {
    int64_t count = 0;
    for (const int32_t owner : owners) count += owner == part ? 1 : 0;
    std::vector<int64_t> vertices(count);
    for (int64_t vertex = 0; vertex < size(); ++vertex) {
      if (owners[vertex] == part) vertices[rows[vertex]] = vertex;
    }
    return vertices;
  }

  std::vector<int32_t> owners;
  std::vector<int32_t> rows;    // Within the owner's part.
  std::vector<int32_t> labels;  // -1 where there is none.
  std::vector<Split> splits;
  std::vector<int64_t> degrees;  // In-edges, without self-loops.
};

// The in-edges of some vertices, in the order of their stable ids.
struct Topology {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> sources;  // Stable ids.
};

}  // namespace cleave
