#include "server/services.h"

#include <utility>

#include "cleave/v1/coordinator.grpc.pb.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "cleave/v1/rendezvous.grpc.pb.h"
#include "common/rpc/bytes.h"
#include "common/rpc/status.h"
#include "common/version.h"
#include "server/coordinator.h"
#include "server/relay.h"

namespace cleave {
namespace {

using grpc::ServerContext;

class CoordinatorService final : public v1::CoordinatorService::Service {
 public:
  explicit CoordinatorService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status SubmitJob(ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return Reply(coordinator_.Submit(*request, WhenCancelled(context)), response->mutable_job());
  }

  grpc::Status SubmitLargeJob(ServerContext* context,
                              grpc::ServerReader<v1::SubmitLargeJobRequest>* reader,
                              v1::SubmitLargeJobResponse* response) override {
    JobModel model = coordinator_.NewModel();
    v1::SubmitLargeJobRequest piece;
    while (reader->Read(&piece) && !piece.has_job()) {
      if (const absl::Status added = model.Append(piece.model()); !added.ok()) return ToGrpc(added);
    }
    if (!piece.has_job()) return ToGrpc(BadInput("the stream ended without its job"));
    piece.mutable_job()->clear_model();
    return Reply(coordinator_.Submit(piece.job(), std::move(model), WhenCancelled(context)),
                 response->mutable_job());
  }

  grpc::Status ReadModel(ServerContext*, const v1::ReadModelRequest* request,
                         grpc::ServerWriter<v1::ReadModelResponse>* writer) override {
    const absl::StatusOr<JobInputs> inputs = coordinator_.jobs().Inputs(request->job_id());
    if (!inputs.ok()) return ToGrpc(inputs.status());
    const JobModel& model = inputs->model;
    const int64_t offset = request->offset();
    const int64_t rest = offset < 0 ? -1 : model.size() - offset;
    const int64_t bytes = request->has_size() ? request->size() : rest;
    if (bytes < 0 || bytes > rest) {
      return {grpc::StatusCode::OUT_OF_RANGE, "the job's model has no such range of bytes"};
    }
    v1::ReadModelResponse response;
    return ToGrpc(model.Stream(offset, bytes, [&](std::string_view piece) {
      response.set_model(piece);
      return writer->Write(response) ? absl::OkStatus() : absl::CancelledError();
    }));
  }

  grpc::Status GetJob(ServerContext*, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    return Reply(coordinator_.jobs().Get(request->job_id()), response->mutable_job());
  }

  grpc::Status ListJobs(ServerContext*, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Reply(coordinator_.jobs().List(*request), response);
  }

  grpc::Status WatchJob(ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    const auto send = [writer](const v1::Job& job) {
      v1::WatchJobResponse response;
      *response.mutable_job() = job;
      return writer->Write(response);
    };
    return ToGrpc(coordinator_.jobs().Watch(request->job_id(), WhenCancelled(context), send));
  }

  grpc::Status WatchSteps(ServerContext* context, const v1::WatchStepsRequest* request,
                          grpc::ServerWriter<v1::WatchStepsResponse>* writer) override {
    const auto send = [writer](const v1::WatchStepsResponse& next) { return writer->Write(next); };
    return ToGrpc(coordinator_.WatchSteps(*request, WhenCancelled(context), send));
  }

  grpc::Status CancelJob(ServerContext*, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return Reply(coordinator_.Cancel(request->job_id()), response->mutable_job());
  }

  grpc::Status ResumeJob(ServerContext* context, const v1::ResumeJobRequest* request,
                         v1::ResumeJobResponse* response) override {
    return Reply(coordinator_.Resume(request->job_id(), WhenCancelled(context)),
                 response->mutable_job());
  }

  grpc::Status DeleteJob(ServerContext* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse*) override {
    return ToGrpc(coordinator_.DeleteJob(request->job_id(), WhenCancelled(context)));
  }

 private:
  Coordinator& coordinator_;
};

class MembershipService final : public v1::MembershipService::Service {
 public:
  explicit MembershipService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status RenewLease(ServerContext*, const v1::RenewLeaseRequest* request,
                          v1::RenewLeaseResponse* response) override {
    const absl::StatusOr<bool> in_use = coordinator_.RenewLease(request->daemon());
    response->set_in_use(in_use.value_or(false));
    return ToGrpc(in_use.status());
  }

  grpc::Status ReleaseLease(ServerContext*, const v1::ReleaseLeaseRequest* request,
                            v1::ReleaseLeaseResponse*) override {
    coordinator_.ReleaseLease(request->instance(), request->role());
    return grpc::Status::OK;
  }

  grpc::Status ListDaemons(ServerContext*, const v1::ListDaemonsRequest*,
                           v1::ListDaemonsResponse* response) override {
    for (v1::Daemon& daemon : coordinator_.Daemons()) *response->add_daemons() = std::move(daemon);
    return grpc::Status::OK;
  }

  grpc::Status GetVersion(ServerContext*, const v1::GetVersionRequest*,
                          v1::GetVersionResponse* response) override {
    response->set_version(kVersion);
    response->set_oldest_client(kOldestClient);
    return grpc::Status::OK;
  }

 private:
  Coordinator& coordinator_;
};

class RendezvousService final : public v1::RendezvousService::Service {
 public:
  explicit RendezvousService(Rendezvous& rendezvous) : rendezvous_(rendezvous) {}

  grpc::Status SetKey(ServerContext*, const v1::SetKeyRequest* request,
                      v1::SetKeyResponse*) override {
    return ToGrpc(rendezvous_.Set(request->attempt(), request->key(), request->value()));
  }

  grpc::Status GetKey(ServerContext* context, const v1::GetKeyRequest* request,
                      v1::GetKeyResponse* response) override {
    const auto value =
        rendezvous_.Get(request->attempt(), request->key(),
                        std::chrono::milliseconds(request->wait_ms()), WhenCancelled(context));
    if (value.ok() && value->has_value()) response->set_value(**value);
    return ToGrpc(value.status());
  }

  grpc::Status AddToKey(ServerContext*, const v1::AddToKeyRequest* request,
                        v1::AddToKeyResponse* response) override {
    const auto value = rendezvous_.Add(request->attempt(), request->key(), request->amount());
    if (value.ok()) response->set_value(*value);
    return ToGrpc(value.status());
  }

 private:
  Rendezvous& rendezvous_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCoordinatorService(Coordinator& coordinator) {
  return std::make_unique<CoordinatorService>(coordinator);
}

std::unique_ptr<grpc::Service> MakeMembershipService(Coordinator& coordinator) {
  return std::make_unique<MembershipService>(coordinator);
}

std::unique_ptr<grpc::Service> MakeRendezvousService(Coordinator& coordinator) {
  return std::make_unique<RendezvousService>(coordinator.rendezvous());
}

}  // namespace cleave
