#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/graph/edge_split.h"
#include "common/graph/timed_vertex.h"
#include "common/job/job_plan.h"
#include "common/rpc/store_client.h"

namespace cleave {

// Reads a dataset version from the graph store as one graph, in which each type's vertices follow
// those of the type before. Every call streams from the store anew, and nothing is cached. One
// thread at a time uses a reader. Failures throw.
class GraphReader {
 public:
  using TakeRows = std::function<void(std::span<const int32_t> rows, const void* values)>;

  // The references must outlive it.
  GraphReader(StoreClient& store, const v1::Dataset& dataset);

  // Every vertex, with its owner and row under `layout`. Only those of the vertex type `target` are
  // given a split, and none if that is -1.
  VertexTable ReadVertices(const v1::LayoutKey& layout, int target);
  // The stored split of every vertex, whatever its type.
  std::vector<Split> ReadSplits();
  // The dataset's types, with the list of removed vertices filled in.
  GraphTypes ReadTypes();
  // As GraphTypes::times.
  std::vector<int64_t> ReadVertexTimes();
  // The cut-off that shows every vertex and edge. It scans them all.
  int64_t ReadPresent();
  // A vertex without a time is a target at the present.
  TimedTargets ReadTimedTargets(int type);

  // Streams the in-edges of one part's vertices, without the held-out ones, and with those of
  // `columns` that the dataset has.
  void ReadTopology(const v1::LayoutKey& layout, int part, EdgeColumnSet columns,
                    const TakeTopology& take);
  // The same for all vertices.
  void ReadWholeTopology(EdgeColumnSet columns, const TakeTopology& take);
  // Every edge, held out or not. The reader must outlive what this returns.
  ScanEdges Edges(bool with_weights = false);
  // The edges into one part's vertices, by destination, with their types, times and labels. With
  // `held_out` they are the stored validation and test edges, and otherwise the rest.
  void ScanPart(const v1::LayoutKey& layout, int part, const VertexTable& vertices, bool held_out,
                const TakeEdge& take, bool with_weights = false);
  // The encoded features of the same edges in the same order, some whole rows at a time.
  void ReadEdgeFeatures(const v1::LayoutKey& layout, int part, bool held_out,
                        const std::function<void(std::span<const float>)>& take);
  // The settled split of a job that predicts links or edges. It scans all edges a few times.
  EdgeSplit ReadEdgeSplit(const JobPlan& job);

  // Streams a matrix row for each of the part's vertices of one type: its features, which the
  // dataset's encoders have turned into inputs, or its label's values. `take` gets the vertices'
  // rows within the part, and their packed values.
  enum class Rows { kFeatures, kValues };
  void ReadRows(const v1::LayoutKey& layout, int part, const VertexTable& vertices, int type,
                Rows kind, const TakeRows& take);

 private:
  // With `held_out`, it streams the stored validation and test edges in place of the others.
  void StreamEdges(const v1::LayoutKey& layout, int part, EdgeColumnSet columns, bool held_out,
                   const TakeTopology& take);
  std::vector<uint64_t> ReadIdHashes();
  void ForEachVertexChunk(int type,
                          const std::function<void(const v1::ReadVerticesResponse&)>& take,
                          bool with_times = false);
  TimedTargets ReadTableOfTargets(int type);

  StoreClient& store_;
  const v1::Dataset& dataset_;
  const GraphTypes types_;
};

}  // namespace cleave
