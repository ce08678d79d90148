#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/rpc/attempt_calls.h"

namespace cleave {

// How samplers and workers call the store. Failures throw, as ThrowIfFailed says.
class StoreClient {
 public:
  StoreClient(const v1::Peer& store, std::stop_token stop);

  // Gives `take` each message of a stream.
  template <typename Request, typename Response, typename Take>
  void Read(std::unique_ptr<grpc::ClientReader<Response>> (v1::GraphStoreService::Stub::*method)(
                grpc::ClientContext*, const Request&),
            const Request& request, const Take& take) {
    StoppableCall call(stop_);
    const auto reader = ((*stub_).*method)(call.context(), request);
    for (Response response; reader->Read(&response);) take(response);
    ThrowIfFailed(reader->Finish(), name_);
  }

  v1::HasLayoutResponse HasLayout(const v1::LayoutKey& layout);
  // Appends to both arrays.
  void ReadLayout(const v1::LayoutKey& stored, bool inherited, std::vector<int32_t>& owners,
                  std::vector<int32_t>& rows);
  std::vector<int32_t> ReadOwners(const v1::LayoutKey& stored);
  // By vertex, what an inference job has stored. Empty if nothing.
  std::vector<bool> ReadFinished(const v1::Assignment& assignment);
  void ReadIds(const v1::DatasetRef& dataset, int type,
               const std::function<void(const v1::ValueColumn&)>& take);
  // A row for every vertex.
  std::vector<float> ReadLogits(const v1::Attempt& attempt, const v1::Dataset& dataset,
                                int64_t width);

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

  // One rank's learned embeddings for a checkpoint, and every rank's. Both come in any pieces.
  using TakeBytes = std::function<void(std::string_view)>;
  void WriteEmbeddings(const v1::Attempt& attempt, int64_t step,
                       const std::function<void(const TakeBytes&)>& produce);
  void ReadEmbeddings(const std::string& job_id, int64_t step, const TakeBytes& take);

 private:
  void SendCheckpoint(const v1::Attempt& attempt, int64_t step, bool embeddings,
                      const std::function<void(const TakeBytes&)>& produce);

  const std::string name_;
  const std::stop_token stop_;
  const std::unique_ptr<v1::GraphStoreService::Stub> stub_;
};

}  // namespace cleave
