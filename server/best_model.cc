#include "server/best_model.h"

#include <bit>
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
  CheckpointReader(const v1::Job& job, const v1::Daemon& store, const grpc::ServerContext& caller)
      : job_(job), channel_(Connect(store.address())), caller_(caller) {}

  absl::StatusOr<v1::Checkpoint> ReadMessage() const {
    std::string bytes;
    const absl::Status read = Read({}, [&](const std::string& chunk) { bytes += chunk; });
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

  // Adds each learned type's embeddings at the best validation. checkpoint.proto has their records.
  absl::Status AddEmbeddings(const JobPlan& plan, int64_t step,
                             std::vector<NamedTensor>& tensors) const {
    const EmbeddingOptions& options = plan.inputs.embeddings;
    const int64_t width = options.width;
    const size_t first_tensor = tensors.size();
    for (const EmbeddingOptions::Type& type : options.types) {
      tensors.push_back({type.tensor, {type.count, width}, std::vector<float>(type.count * width)});
    }
    v1::ReadCheckpointRequest request;
    request.set_embeddings(true);
    request.set_step(step);
    const size_t record_floats =
        EmbeddingRecordFloats(width, std::ssize(StateNames(plan.training.optimizer.type)));
    std::string held;  // A record may span messages.
    return Read(request, [&](const std::string& chunk) {
      std::span records = ValuesIn<float>(held += chunk);
      const size_t floats = records.size();
      for (; records.size() >= record_floats; records = records.subspan(record_floats)) {
        const auto vertex = std::bit_cast<int32_t>(records.front());
        for (size_t tensor = first_tensor; const EmbeddingOptions::Type& type : options.types) {
          std::vector<float>& values = tensors[tensor++].values;
          if (vertex < type.first || vertex - type.first >= type.count) continue;
          std::ranges::copy(records.subspan(record_floats - width, width),
                            &values[(vertex - type.first) * width]);
        }
      }
      held.erase(0, (floats - records.size()) * sizeof(float));
    });
  }

 private:
  absl::Status Read(v1::ReadCheckpointRequest request,
                    absl::FunctionRef<void(const std::string&)> take) const {
    request.set_job_id(job_.id());
    const auto call = grpc::ClientContext::FromServerContext(caller_);
    const auto stream = v1::GraphStoreService::Stub(channel_).ReadCheckpoint(call.get(), request);
    for (v1::ReadCheckpointResponse chunk; stream->Read(&chunk);) take(chunk.data());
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

absl::Status SendDownload(v1::Dataset dataset, std::string_view model, std::string_view report,
                          grpc::ServerWriter<v1::DownloadResultsResponse>& writer) {
  v1::DownloadResultsResponse chunk;
  *chunk.mutable_dataset() = std::move(dataset);
  bool open = writer.Write(chunk);
  for (size_t index = 0; open && index < ChunkCount(model); ++index) {
    chunk.set_model(ChunkOf(model, index));
    open = writer.Write(chunk);
  }
  for (size_t index = 0; open && index < ChunkCount(report); ++index) {
    chunk.set_report(ChunkOf(report, index));
    open = writer.Write(chunk);
  }
  return open ? absl::OkStatus() : absl::CancelledError("the receiver went away");
}

}  // namespace

absl::Status SendBestModel(const v1::Job& job, const v1::Daemon& store,
                           const grpc::ServerContext& caller,
                           grpc::ServerWriter<v1::DownloadResultsResponse>& writer) {
  const CheckpointReader reader(job, store, caller);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, reader.ReadMessage());
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset dataset, reader.ReadDataset());
  const std::string& saved = checkpoint.best_model();
  CLEAVE_ASSIGN_OR_RETURN(auto tensors, DecodeSafetensors(saved, saved.size()));
  CLEAVE_ASSIGN_OR_RETURN(const auto encoders, DecodeEncoders(saved));
  if (encoders) *dataset.mutable_encoders() = *encoders;
  const JobPlan plan = CompileJob(job.config(), dataset);
  if (!plan.inputs.embeddings.types.empty()) {
    CLEAVE_RETURN_IF_ERROR(
        reader.AddEmbeddings(plan, std::ssize(ValuesIn<Step>(checkpoint.steps())), tensors));
  }
  NoteDataset(tensors, plan, dataset);
  const std::string model = EncodeSafetensors(tensors, encoders ? &*encoders : nullptr);
  CLEAVE_ASSIGN_OR_RETURN(const std::string report, CompleteReport(job, checkpoint));
  return SendDownload(WithOutputs(dataset, OutputsOf(plan.task, plan.target_type, dataset)), model,
                      report, writer);
}

}  // namespace cleave
