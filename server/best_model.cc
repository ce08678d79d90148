#include "server/best_model.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/checkpoint/checkpoint_format.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/model_files/weights.h"
#include "common/job/outputs.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "server/job_state.h"

namespace cleave {
namespace {

// As Checkpoint.steps has them.
struct Step {
  double loss;
  double seconds;
};

// Reads from the store on behalf of a client's call, and is cancelled with that call.
class CheckpointReader {
 public:
  using TakeChunk = absl::FunctionRef<bool(const std::string&)>;

  CheckpointReader(const v1::Job& job, const v1::Daemon& store, const grpc::ServerContext& caller)
      : job_(job), channel_(Connect(store.address())), caller_(caller) {}

  absl::StatusOr<v1::Checkpoint> ReadMessage() const {
    std::string bytes;
    const absl::Status read = Read({}, [&](const std::string& chunk) {
      bytes += chunk;
      return true;
    });
    if (!absl::IsNotFound(read)) CLEAVE_RETURN_IF_ERROR(read);
    absl::StatusOr<v1::Checkpoint> checkpoint = ParseCheckpoint(bytes);
    if (checkpoint.ok() && !checkpoint->best_model().empty()) return checkpoint;
    return absl::NotFoundError(
        absl::StrCat("job ", job_.id(), " has no results: its state is ", StateName(job_.state()),
                     read.ok() ? ", and its checkpoint serves only to resume it"
                               : ", and it has no checkpoint"));
  }

  absl::StatusOr<v1::Dataset> ReadDataset() const {
    v1::GetDatasetRequest request;
    *request.mutable_dataset() = job_.config().dataset();
    request.mutable_dataset()->set_created_unix_ms(job_.dataset_created_unix_ms());
    v1::GetDatasetResponse response;
    const auto call = grpc::ClientContext::FromServerContext(caller_);
    CLEAVE_RETURN_IF_ERROR(
        FromGrpc(v1::CatalogService::Stub(channel_).GetDataset(call.get(), request, &response)));
    return response.dataset();
  }

  // Streams the tables of learned embeddings at the best validation, as a model's file ends with
  // them, for as long as `take` returns true. checkpoint.proto has their records.
  absl::Status ReadBestEmbeddings(const JobPlan& plan, int64_t step, TakeChunk take) const {
    constexpr int64_t kFloatBytes = sizeof(float);
    const EmbeddingOptions& options = plan.inputs.embeddings;
    const int64_t states = std::ssize(StateNames(plan.training.optimizer.type));
    v1::ReadCheckpointRequest request;
    request.set_embeddings(true);
    request.set_step(step);
    request.set_record_bytes(EmbeddingRecordFloats(options.width, states) * kFloatBytes);
    request.set_row_bytes(options.width * kFloatBytes);
    int64_t lacking = 0;
    for (const auto& type : options.types) lacking += type.count * request.row_bytes();
    if (lacking == 0) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(Read(request, [&](const std::string& chunk) {
      lacking -= std::ssize(chunk);
      return take(chunk);
    }));
    return lacking == 0 ? absl::OkStatus()
                        : absl::DataLossError("the checkpoint lacks some embeddings");
  }

 private:
  absl::Status Read(v1::ReadCheckpointRequest request, TakeChunk take) const {
    request.set_job_id(job_.id());
    const auto call = grpc::ClientContext::FromServerContext(caller_);
    const auto stream = v1::GraphStoreService::Stub(channel_).ReadCheckpoint(call.get(), request);
    for (v1::ReadCheckpointResponse chunk; stream->Read(&chunk);) {
      if (!take(chunk.data())) call->TryCancel();
    }
    return FromGrpc(stream->Finish());
  }

  const v1::Job& job_;
  const std::shared_ptr<grpc::Channel> channel_;
  const grpc::ServerContext& caller_;
};

// Adds the steps, which a checkpoint's report lacks, and a warning that the job did not finish.
absl::StatusOr<std::string> CompleteReport(const v1::Job& job, const v1::Checkpoint& checkpoint) {
  auto report = nlohmann::ordered_json::parse(checkpoint.report(), nullptr, false);
  if (!report.is_object()) return absl::DataLossError("the checkpoint's report is damaged");
  for (const auto& [loss, seconds] : ValuesIn<Step>(checkpoint.steps())) {
    report["steps"].push_back({{"loss", loss}, {"seconds", seconds}});
  }
  report["warnings"].push_back(
      absl::StrCat("The job ", job.state() == v1::JOB_STATE_FAILED ? "failed" : "was cancelled",
                   ". This is its best model up to step ", report["steps"].size(), " of ",
                   job.progress().total_steps(),
                   ", with no test scores; 'cleave infer' gives its predictions."));
  return report.dump(1) + "\n";
}

// Sends a download's messages. Once the receiver has gone, it sends no more and returns false.
class DownloadSender {
 public:
  explicit DownloadSender(grpc::ServerWriter<v1::DownloadResultsResponse>& writer)
      : writer_(writer) {}

  bool SendDataset(v1::Dataset dataset) {
    *chunk_.mutable_dataset() = std::move(dataset);
    return Send();
  }
  bool SendModel(std::string_view bytes) {
    for (size_t index = 0; open_ && index < ChunkCount(bytes); ++index) {
      chunk_.set_model(ChunkOf(bytes, index));
      Send();
    }
    return open_;
  }
  bool SendReport(std::string_view bytes) {
    for (size_t index = 0; open_ && index < ChunkCount(bytes); ++index) {
      chunk_.set_report(ChunkOf(bytes, index));
      Send();
    }
    return open_;
  }

 private:
  bool Send() { return open_ = open_ && writer_.Write(chunk_); }

  grpc::ServerWriter<v1::DownloadResultsResponse>& writer_;
  v1::DownloadResultsResponse chunk_;
  bool open_ = true;
};

}  // namespace

absl::Status SendBestModel(const v1::Job& job, const v1::Daemon& store,
                           const grpc::ServerContext& caller,
                           grpc::ServerWriter<v1::DownloadResultsResponse>& writer) {
  const CheckpointReader reader(job, store, caller);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, reader.ReadMessage());
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset dataset, reader.ReadDataset());
  CLEAVE_ASSIGN_OR_RETURN(DecodedModel model,
                          DecodeSafetensors(ModelInMemory(checkpoint.best_model()),
                                            std::numeric_limits<int64_t>::max()));
  CLEAVE_ASSIGN_OR_RETURN(const auto encoders, model.encoders);
  if (encoders) *dataset.mutable_encoders() = *encoders;
  const JobPlan plan = CompileJob(job.config(), dataset);
  CompleteModel(model.tensors, plan, dataset);
  CLEAVE_ASSIGN_OR_RETURN(const std::string report, CompleteReport(job, checkpoint));

  DownloadSender sender(writer);
  sender.SendDataset(WithOutputs(dataset, OutputsOf(plan.task, plan.target_type, dataset)));
  sender.SendModel(EncodeSafetensors(model.tensors, encoders ? &*encoders : nullptr));
  CLEAVE_RETURN_IF_ERROR(
      reader.ReadBestEmbeddings(plan, std::ssize(ValuesIn<Step>(checkpoint.steps())),
                                [&](const std::string& rows) { return sender.SendModel(rows); }));
  return sender.SendReport(report) ? absl::OkStatus()
                                   : absl::CancelledError("the receiver went away");
}

}  // namespace cleave
