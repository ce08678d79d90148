#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/graph/edge_split.h"
#include "common/rpc/store_client.h"

namespace cleave {

struct EdgeColumns {
  bool weights = false;
  bool times = false;
  bool held_out = false;  // Asks for the stored validation and test edges instead.
};

// Reads a dataset version as one graph, in which each type's vertices follow those of the type
// before. Failures throw.
class GraphReader {
 public:
  using TakeRows = std::function<void(std::span<const int32_t> rows, const void* values)>;

  // The references must outlive it.
  GraphReader(StoreClient& store, const v1::Dataset& dataset);

  // Only the vertices of the type `target` have a split, and none if that is -1.
  VertexTable ReadVertices(const v1::LayoutKey& layout, int target);
  // Those of every type.
  std::vector<Split> ReadSplits();
  // With the removed vertices.
  GraphTypes ReadTypes();

  void ReadTopology(const v1::LayoutKey& layout, int part, EdgeColumns columns,
                    const TakeTopology& take);
  void ReadWholeTopology(EdgeColumns columns, const TakeTopology& take);
  // Every edge, held out or not. The reader must outlive what this returns.
  ScanEdges Edges(bool with_weights = false);
  // For a job that trains links.
  EdgeSplit ReadEdgeSplit(const v1::JobConfig& config);

  // Hands over runs of the part's rows of one type, with their labels' values or their features,
  // which the dataset's encoders have turned into inputs.
  enum class Rows { kFeatures, kValues };
  void ReadRows(const v1::LayoutKey& layout, int part, const VertexTable& vertices, int type,
                Rows kind, const TakeRows& take);

 private:
  std::vector<uint64_t> ReadIdHashes();
  void ForEachVertexChunk(int type,
                          const std::function<void(const v1::ReadVerticesResponse&)>& take);

  StoreClient& store_;
  const v1::Dataset& dataset_;
  const GraphTypes types_;
};

}  // namespace cleave
