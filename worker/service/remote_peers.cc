#include "worker/service/remote_peers.h"

#include <map>
#include <utility>

#include "cleave/v1/coordinator.grpc.pb.h"
#include "cleave/v1/rendezvous.grpc.pb.h"
#include "cleave/v1/sampler.grpc.pb.h"
#include "common/graph/prefetcher.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/batch_stream.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

// One call of StreamBatches.
class BatchReader {
 public:
  BatchReader(v1::SamplerService::Stub& stub, const v1::Assignment& assignment, BatchKind kind,
              const std::stop_token& stop, v1::StreamBatchesRequest request = {})
      : name_(assignment.samplers(assignment.rank()).name()), call_(stop) {
    *request.mutable_attempt() = assignment.attempt();
    request.set_kind(static_cast<v1::BatchKind>(kind));
    reader_ = stub.StreamBatches(call_.context(), request);
  }

  void Read(Batch& batch) {
    ReadBatch(
        [this](v1::StreamBatchesResponse& message) {
          if (reader_->Read(&message)) return;
          ThrowIfFailed(reader_->Finish(), name_);
          throw std::runtime_error(name_ + " sent too few batches");
        },
        batch);
  }

 private:
  const std::string name_;
  StoppableCall call_;
  std::unique_ptr<grpc::ClientReader<v1::StreamBatchesResponse>> reader_;
};

class RemoteSampler final : public BatchSource {
 public:
  RemoteSampler(const v1::Assignment& assignment, const JobPlan& job, const Processor& processor,
                std::stop_token stop, Hosting hosting)
      : assignment_(assignment),
        layers_(job.model.layers),
        hosting_(hosting),
        processor_(processor),
        stop_(std::move(stop)),
        stub_(
            v1::SamplerService::NewStub(Connect(assignment.samplers(assignment.rank()).address()))),
        training_(ReadAhead(BatchKind::kTraining, layers_, TrainingBatchesOf(assignment, job),
                            {.held = PrefetchDepthOf(assignment).held})) {}

  const Batch& NextTraining() override { return training_->Next(stop_); }

  const Batch& NextChunk(BatchKind kind) override {
    std::unique_ptr<Prefetcher>& chunks = chunks_[kind];
    if (chunks == nullptr) chunks = ReadAhead(kind, 1, Prefetcher::kEndless, {});
    return chunks->Next(stop_);
  }

  void BuildHalo(std::span<const int32_t> vertices, Batch& batch) override {
    v1::StreamBatchesRequest request;
    request.set_vertices(AsBytes(vertices));
    if (hosting_ == Hosting::kStandby) *request.mutable_standby() = assignment_;
    BatchReader(*stub_, assignment_, BatchKind::kHalo, stop_, std::move(request)).Read(batch);
  }

  void BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                    Batch& batch) override {
    std::vector<int32_t> vertices(targets.size());
    std::vector<int64_t> cutoffs(targets.size());
    std::ranges::transform(targets, vertices.begin(), &TimedVertex::vertex);
    std::ranges::transform(targets, cutoffs.begin(), &TimedVertex::cutoff);
    v1::StreamBatchesRequest request;
    request.set_vertices(AsBytes(vertices));
    request.set_cutoffs(AsBytes(cutoffs));
    request.set_hides_held_out(hides_held_out);
    if (hosting_ == Hosting::kStandby) *request.mutable_standby() = assignment_;
    BatchReader(*stub_, assignment_, BatchKind::kAtTimes, stop_, std::move(request)).Read(batch);
  }

  Batch Evaluation(BatchKind kind) override {
    Batch batch(MakeStream(processor_), layers_);
    BatchReader(*stub_, assignment_, kind, stop_).Read(batch);
    return batch;
  }

 private:
  std::unique_ptr<Prefetcher> ReadAhead(BatchKind kind, int layers, int64_t count,
                                        PrefetchDepth depth) {
    return std::make_unique<Prefetcher>(
        MakeStream(processor_), layers, count, depth,
        [this, kind, reader = std::shared_ptr<BatchReader>()](
            int64_t first, std::span<Batch> batches, const std::stop_token& stop) mutable {
          if (first == 0) reader = std::make_shared<BatchReader>(*stub_, assignment_, kind, stop);
          for (Batch& batch : batches) reader->Read(batch);
        });
  }

  const v1::Assignment assignment_;
  const int layers_;
  const Hosting hosting_;
  const Processor processor_;
  const std::stop_token stop_;
  const std::unique_ptr<v1::SamplerService::Stub> stub_;
  // Last, since their threads use the rest.
  std::unique_ptr<Prefetcher> training_;
  std::map<BatchKind, std::unique_ptr<Prefetcher>> chunks_;
};

class CoordinatorRendezvous final : public Rendezvous {
 public:
  CoordinatorRendezvous(const std::string& coordinator, v1::Attempt attempt, std::stop_token stop)
      : attempt_(std::move(attempt)),
        stop_(std::move(stop)),
        stub_(v1::RendezvousService::NewStub(Connect(coordinator))) {}

  void Set(const std::string& key, const std::string& value) override {
    v1::SetKeyRequest request;
    request.set_value(value);
    Call(&Stub::SetKey, key, request);
  }

  std::optional<std::string> Get(const std::string& key, std::chrono::milliseconds wait) override {
    v1::GetKeyRequest request;
    request.set_wait_ms(wait.count());
    const v1::GetKeyResponse response = Call(&Stub::GetKey, key, request);
    return response.has_value() ? std::optional(response.value()) : std::nullopt;
  }

  int64_t Add(const std::string& key, int64_t amount) override {
    v1::AddToKeyRequest request;
    request.set_amount(amount);
    return Call(&Stub::AddToKey, key, request).value();
  }

 private:
  using Stub = v1::RendezvousService::Stub;

  template <typename Request, typename Response>
  Response Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const std::string& key, Request& request) {
    *request.mutable_attempt() = attempt_;
    request.set_key(key);
    StoppableCall call(stop_);
    SetDeadline(*call.context());
    Response response;
    ThrowIfFailed(((*stub_).*method)(call.context(), request, &response), "coordinator");
    return response;
  }

  const v1::Attempt attempt_;
  const std::stop_token stop_;
  const std::unique_ptr<Stub> stub_;
};

class CoordinatorModel final : public ModelFile {
 public:
  CoordinatorModel(const std::string& coordinator, const v1::TrainRequest& request,
                   std::stop_token stop)
      : stub_(v1::CoordinatorService::NewStub(Connect(coordinator))),
        job_id_(request.assignment().attempt().job_id()),
        size_(request.large_model_bytes()),
        stop_(std::move(stop)) {}

  int64_t size() const override { return size_; }

  absl::Status Stream(int64_t offset, int64_t bytes, TakePiece take) const override {
    v1::ReadModelRequest request;
    request.set_job_id(job_id_);
    request.set_offset(offset);
    request.set_size(bytes);
    StoppableCall call(stop_);
    const auto stream = stub_->ReadModel(call.context(), request);
    for (v1::ReadModelResponse response; stream->Read(&response);) {
      CLEAVE_RETURN_IF_ERROR(take(response.model()));
    }
    ThrowIfFailed(stream->Finish(), "the coordinator");
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<v1::CoordinatorService::Stub> stub_;
  const std::string job_id_;
  const int64_t size_;
  const std::stop_token stop_;
};

}  // namespace

std::shared_ptr<BatchSource> ConnectToSampler(const v1::Assignment& assignment, const JobPlan& job,
                                              const Processor& processor, std::stop_token stop,
                                              Hosting hosting) {
  return std::make_shared<RemoteSampler>(assignment, job, processor, std::move(stop), hosting);
}

std::shared_ptr<Rendezvous> ConnectToRendezvous(const std::string& coordinator,
                                                const v1::Attempt& attempt, std::stop_token stop) {
  return std::make_shared<CoordinatorRendezvous>(coordinator, attempt, std::move(stop));
}

std::unique_ptr<ModelFile> ModelOfJob(const std::string& coordinator,
                                      const v1::TrainRequest& request, std::stop_token stop) {
  if (!request.large_model()) return std::make_unique<ModelInMemory>(request.model());
  return std::make_unique<CoordinatorModel>(coordinator, request, std::move(stop));
}

}  // namespace cleave
