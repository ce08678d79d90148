#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/graph/vertex_table.h"
#include "common/rpc/attempt_calls.h"

namespace cleave {

// How samplers and workers read a graph of one vertex type from the store. Failures throw, as
// ThrowIfFailed says.
class StoreClient {
 public:
  StoreClient(const v1::Peer& store, std::stop_token stop);

  VertexTable ReadVertices(const v1::LayoutKey& layout, int64_t count);
  bool HasLayout(const v1::LayoutKey& layout);
  std::vector<int32_t> ReadOwners(const v1::LayoutKey& stored);
  // By stable id, what an inference job has stored. Empty if nothing.
  std::vector<bool> ReadFinished(const v1::Assignment& assignment);
  std::vector<Split> ReadSplits(const v1::DatasetRef& dataset);
  void ReadIds(const v1::DatasetRef& dataset,
               const std::function<void(const v1::ValueColumn&)>& take);
  // A row for every vertex.
  std::vector<float> ReadLogits(const v1::Attempt& attempt, const v1::Dataset& dataset);
  void ReadTopology(const v1::LayoutKey& layout, int part, bool with_weights,
                    const TakeTopology& take);
  // Hands over runs of the part's rows, and their features of `row_bytes` each.
  void ReadFeatures(
      const v1::LayoutKey& layout, int part, const VertexTable& vertices, int64_t row_bytes,
      const std::function<void(std::span<const int32_t> rows, const void* features)>& take);

  void WriteLayout(const v1::LayoutKey& layout, std::span<const int32_t> owners,
                   std::span<const int32_t> rows);

  // Streams what one rank has of a job's results. The client must outlive it.
  class ResultsWriter {
   public:
    // With a `part_width`, it is a part of an inference job's, whose rows have that many values.
    ResultsWriter(StoreClient& store, const v1::Assignment& assignment, int64_t part_width = 0);

    // `logits` has a row for each of `vertices`, and both fit one message.
    void AddPredictions(std::span<const int64_t> vertices, std::span<const float> logits);
    void Finish(std::string_view model, std::string_view report);

   private:
    void Send();

    const std::string& name_;
    StoppableCall call_;
    v1::WriteResultsRequest request_;
    v1::WriteResultsResponse response_;
    const std::unique_ptr<grpc::ClientWriter<v1::WriteResultsRequest>> writer_;
  };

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
