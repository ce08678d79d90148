#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/model_file.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/shard_reader.h"

namespace cleave {

// How samplers and workers call the graph store; graph_store.proto describes each call. Calls
// block, and are cancelled once `stop` is requested. Failures throw, as ThrowIfFailed says.
// Thread-safe.
class StoreClient {
 public:
  StoreClient(const v1::Peer& store, std::stop_token stop);

  // Gives `take` each message of a stream. A graph or a layout comes from all shards at once.
  template <typename Request, typename Response, typename Take>
  void Read(std::unique_ptr<grpc::ClientReader<Response>> (v1::GraphStoreService::Stub::*method)(
                grpc::ClientContext*, const Request&),
            const Request& request, const Take& take) {
    const auto take_any = [&](google::protobuf::Message& any) {
      take(static_cast<Response&>(any));
    };
    if (shards_->Read(request, take_any)) return;
    StoppableCall call(stop_);
    const auto reader = ((*stub_).*method)(call.context(), request);
    for (Response response; reader->Read(&response);) take(response);
    ThrowIfFailed(reader->Finish(), name_);
  }

  v1::HasLayoutResponse HasLayout(const v1::LayoutKey& layout);
  // Appends each vertex's part to `owners`, and its row within that part to `rows`.
  void ReadLayout(const v1::LayoutKey& stored, bool inherited, std::vector<int32_t>& owners,
                  std::vector<int32_t>& rows);
  std::vector<int32_t> ReadOwners(const v1::LayoutKey& stored);
  // For each vertex, whether an earlier attempt of an inference job has stored its row. Empty if
  // none has been stored.
  std::vector<bool> ReadFinished(const v1::Assignment& assignment);
  void ReadIds(const v1::DatasetRef& dataset, int type,
               const std::function<void(const v1::ValueColumn&)>& take);
  // An attempt's predictions, with a row of `width` for every vertex.
  std::vector<float> ReadLogits(const v1::Attempt& attempt, const v1::Dataset& dataset,
                                int64_t width);

  void WriteLayout(const v1::LayoutKey& layout, std::span<const int32_t> owners,
                   std::span<const int32_t> rows);

  // Streams what one rank has of a job's results. The client must outlive it.
  class ResultsWriter {
   public:
    // An inference job stores its results in several parts, each through a writer of its own whose
    // `part_width` is the length of a row. For any other results it is 0.
    ResultsWriter(StoreClient& store, const v1::Assignment& assignment, const JobPlan& job,
                  int64_t part_width = 0);

    // The values in a row, if they are more than the task's outputs. Comes before any row.
    void set_width(int64_t width) { request_.set_width(width); }
    // Spares the store a sort, if the vertices of all calls will ascend. Comes before any row.
    void PromiseAscending() { request_.set_ascending(true); }
    // `logits` has a row for each of `vertices`, and both fit one message.
    void AddPredictions(std::span<const int64_t> vertices, std::span<const float> logits);
    // Some of this rank's learned embeddings, as WriteResultsRequest.embedding_records has them.
    // Rank 0 of a job that learns any must call it, even with no records.
    void AddEmbeddings(std::span<const float> records, int64_t width);
    // Copies a whole model, in place of the one that Finish takes.
    void AddModel(const ModelFile& model);
    // Nothing is stored until this returns. Both files are empty except on rank 0.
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

  // A rank writes its own learned embeddings for a checkpoint, and reads those of every rank. The
  // bytes may be cut anywhere, even within a record.
  using TakeBytes = std::function<void(std::string_view)>;
  void WriteEmbeddings(const v1::Attempt& attempt, int64_t step,
                       const std::function<void(const TakeBytes&)>& produce);
  void ReadEmbeddings(const std::string& job_id, int64_t step, const TakeBytes& take);

 private:
  void SendCheckpoint(const v1::Attempt& attempt, int64_t step, bool embeddings,
                      const std::function<void(const TakeBytes&)>& produce);

  const std::string name_;
  const std::stop_token stop_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<v1::GraphStoreService::Stub> stub_;
  const std::unique_ptr<ShardReader> shards_;
};

}  // namespace cleave
