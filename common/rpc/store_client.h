#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/graph/memory.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// How samplers and workers read a graph of one vertex type from the store. Failures throw, as
// ThrowIfFailed says.
class StoreClient {
 public:
  StoreClient(const v1::Peer& store, std::stop_token stop);

  VertexTable ReadVertices(const v1::LayoutKey& layout);
  Topology ReadTopology(const v1::LayoutKey& layout, int part);
  // Fills `features` with the part's rows, in the layout's order.
  void ReadFeatures(const v1::LayoutKey& layout, int part, const VertexTable& vertices,
                    int64_t width, Array<float>& features);

  void WriteLayout(const v1::LayoutKey& layout, std::span<const int32_t> owners,
                   std::span<const int32_t> rows);

  // What one rank has of a job's results. `logits` has a row for each of `vertices`.
  struct Results {
    std::string model;
    std::string report;
    std::span<const int64_t> vertices;
    std::span<const float> logits;
  };
  void WriteResults(const v1::Assignment& assignment, const Results& results);

  // A checkpoint is the bytes of a v1::Checkpoint.
  void WriteCheckpoint(const v1::Attempt& attempt, int64_t step, std::string_view checkpoint);
  std::string ReadCheckpoint(const std::string& job_id);

 private:
  template <typename Request, typename Response, typename Take>
  void Read(std::unique_ptr<grpc::ClientReader<Response>> (v1::GraphStoreService::Stub::*method)(
                grpc::ClientContext*, const Request&),
            const Request& request, Take take);

  const std::string name_;
  const std::stop_token stop_;
  const std::unique_ptr<v1::GraphStoreService::Stub> stub_;
};

}  // namespace cleave
