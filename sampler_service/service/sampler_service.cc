#include "sampler_service/service/sampler_service.h"

#include <condition_variable>

#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/batch_stream.h"
#include "common/rpc/bytes.h"
#include "common/rpc/device_description.h"
#include "common/rpc/metrics.h"
#include "common/rpc/status.h"
#include "sampler_service/service/layouts/compute_layout.h"

namespace cleave {

SamplerService::SamplerService(const Processor& processor, prometheus::Registry& metrics)
    : processor_(SamplingProcessorFor(processor)),
      metrics_{AddCounter(metrics, "cleave_sampler_batches_total",
                          "Training batches handed to the worker."),
               AddCounter(metrics, "cleave_sampler_sampled_edges_total",
                          "Edges sampled for those batches.")},
      parts_(metrics, "sampler") {}

v1::Daemon SamplerService::Describe(const Processor& processor) {
  const Processor sampling = SamplingProcessorFor(processor);
  v1::Daemon device = DescribeDevice(sampling);
  device.mutable_rates()->set_edges_per_second(MeasureEdgesPerSecond(sampling));
  return device;
}

std::shared_ptr<HostedAttempt> SamplerService::Standby(const v1::Assignment& assignment) {
  const std::scoped_lock lock(standby_mutex_);
  if (standby_ == nullptr ||
      standby_->assignment().attempt().job_id() != assignment.attempt().job_id()) {
    const JobPlan job = CompileAssignment(assignment);
    standby_.reset();
    standby_ = std::make_shared<HostedAttempt>(assignment, job, processor_, parts_, metrics_,
                                               std::stop_token());
  }
  return standby_;
}

std::shared_ptr<HostedAttempt> SamplerService::Hosted(const v1::Attempt& attempt) {
  const std::scoped_lock lock(mutex_);
  const auto found = hosted_.find({attempt.job_id(), attempt.number()});
  return found == hosted_.end() ? nullptr : found->second;
}

std::shared_ptr<HostedAttempt> SamplerService::Find(const v1::Attempt& attempt) {
  if (auto hosted = Hosted(attempt)) return hosted;
  throw Aborted("the sampler does not host this attempt");
}

grpc::Status SamplerService::ComputeLayout(grpc::ServerContext* context,
                                           const v1::ComputeLayoutRequest* request,
                                           grpc::ServerWriter<v1::ComputeLayoutResponse>* writer) {
  grpc::Status status = ServeCall(*context, [&](const std::stop_token& stop) {
    cleave::ComputeLayout(*request, processor_.threads, stop, [writer](const auto& response) {
      if (!writer->Write(response)) throw Aborted("the coordinator stopped reading");
    });
  });
  ReleaseFreedMemory();
  return status;
}

grpc::Status SamplerService::HostAttempt(grpc::ServerContext* context,
                                         const v1::HostAttemptRequest* request,
                                         grpc::ServerWriter<v1::HostAttemptResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const v1::Assignment& assignment = request->assignment();
    const JobPlan job = CompileAssignment(assignment);
    clients_.Release();
    if (free_memory_) free_memory_(assignment, job);
    std::unique_lock standing_by(standby_mutex_);
    standby_.reset();
    standing_by.unlock();
    // The worker is loading already, and may need the room.
    parts_.DropUnlessFor(assignment);
    const std::pair key(assignment.attempt().job_id(), assignment.attempt().number());
    const auto attempt =
        std::make_shared<HostedAttempt>(assignment, job, processor_, parts_, metrics_, stop);
    std::unique_lock lock(mutex_);
    if (!hosted_.emplace(key, attempt).second) {
      throw std::invalid_argument("the sampler hosts this attempt already");
    }
    lock.unlock();
    writer->Write({});
    lock.lock();
    std::condition_variable_any().wait(lock, stop, [] { return false; });
    hosted_.erase(key);
  });
}

grpc::Status SamplerService::SendFrontier(grpc::ServerContext* /*context*/,
                                          const v1::SendFrontierRequest* request,
                                          v1::SendFrontierResponse* /*response*/) {
  return StatusOf([&] { Find(request->attempt())->Receive(*request); });
}

grpc::Status SamplerService::StreamBatches(grpc::ServerContext* /*context*/,
                                           const v1::StreamBatchesRequest* request,
                                           grpc::ServerWriter<v1::StreamBatchesResponse>* writer) {
  return StatusOf([&] {
    const auto write = [writer](const v1::StreamBatchesResponse& message) {
      if (!writer->Write(message)) throw Aborted("the worker stopped reading");
    };
    const auto kind = static_cast<BatchKind>(request->kind());
    if (kind == BatchKind::kHalo || kind == BatchKind::kAtTimes) {
      StreamHalo(*request, write);
      return;
    }
    const std::shared_ptr<HostedAttempt> attempt = Find(request->attempt());
    attempt->Claim(request->kind());
    while (IsChunked(kind)) {
      WriteBatch(AwaitAhead(std::bind_front(&HostedAttempt::NextChunk, attempt, kind)), write);
    }
    if (kind != BatchKind::kTraining) {
      WriteBatch(attempt->Evaluation(kind), write);
      return;
    }
    for (int64_t left = TrainingBatchesOf(attempt->assignment(), attempt->job()); left > 0;
         --left) {
      WriteBatch(AwaitAhead(std::bind_front(&HostedAttempt::NextTraining, attempt)), write);
    }
  });
}

grpc::Status SamplerService::DrawSubgraphs(grpc::ServerContext* context,
                                           const v1::DrawSubgraphsRequest* request,
                                           grpc::ServerWriter<v1::DrawSubgraphsResponse>* writer) {
  const auto write = [writer](const v1::DrawSubgraphsResponse& message) {
    if (!writer->Write(message)) throw Aborted("the client stopped reading");
  };
  absl::Status refusal;
  const grpc::Status status = ServeCall(*context, [&](const std::stop_token& stop) {
    refusal = clients_.Sample(*request, write, stop);
  });
  return status.ok() ? ToGrpc(refusal) : status;
}

void SamplerService::StreamHalo(
    const v1::StreamBatchesRequest& request,
    const std::function<void(const v1::StreamBatchesResponse&)>& write) {
  const std::shared_ptr<HostedAttempt> attempt =
      request.has_standby() ? Standby(request.standby()) : Find(request.attempt());
  Batch batch(MakeStream(processor_), attempt->job().model.layers);
  const std::span vertices = ValuesIn<int32_t>(request.vertices());
  if (request.kind() == v1::BATCH_KIND_HALO) {
    attempt->BuildHalo(vertices, batch);
  } else {
    const std::span cutoffs = ValuesIn<int64_t>(request.cutoffs());
    if (cutoffs.size() != vertices.size())
      throw std::invalid_argument("a vertex lacks its cut-off");
    std::vector<TimedVertex> targets(vertices.size());
    for (size_t i = 0; i < targets.size(); ++i) targets[i] = {cutoffs[i], vertices[i]};
    attempt->BuildAtTimes(targets, request.hides_held_out(), batch);
  }
  WriteBatch(batch, write);
}

}  // namespace cleave
