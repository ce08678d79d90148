#pragma once

#include <cstdint>
#include <vector>

#include "common/rpc/bytes.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// The numbers of v1::Split.
inline constexpr uint8_t kNoSplit = 0;
inline constexpr uint8_t kTrain = 1;
inline constexpr uint8_t kVal = 2;
inline constexpr uint8_t kTest = 3;

inline constexpr float kDefaultWeight = 1;

// The edges of one chunk, as they wait for stable ids. Vertices and types are codes.
struct EdgeBatch {
  struct Header {
    int32_t type = 0;  // Of every edge, if `types` is empty.
    int32_t undirected = 0;
  };

  void AppendTo(Spool& spool) {
    spool.Add(header);
    ForEachColumn([&](const auto& column) {
      spool.Add(column.size());
      spool.Append(AsBytes(column));
    });
  }

  // Returns where the next batch starts.
  int64_t ReadFrom(const Spool& spool, int64_t offset) {
    const auto read = [&](void* to, int64_t bytes) {
      spool.Read(offset, to, bytes);
      offset += bytes;
    };
    read(&header, sizeof(header));
    ForEachColumn([&](auto& column) {
      size_t size = 0;
      read(&size, sizeof(size));
      column.resize(size);
      read(column.data(), size * sizeof(column[0]));
    });
    return offset;
  }

  template <typename Visit>
  void ForEachColumn(const Visit& visit) {
    visit(sources);
    visit(destinations);
    visit(types);
    visit(weights);
    visit(times);
    visit(splits);
  }

  Header header;
  std::vector<uint32_t> sources;
  std::vector<uint32_t> destinations;
  // Each is empty if the chunk has none.
  std::vector<int32_t> types;
  std::vector<float> weights;
  std::vector<int64_t> times;
  std::vector<uint8_t> splits;
};

}  // namespace cleave::store
