// Serves LayoutService by way of a sampler.

#include "cleave/v1/layout.grpc.pb.h"
#include "cleave/v1/sampler.grpc.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "server/coordinator.h"
#include "server/services.h"

namespace cleave {
namespace {

class LayoutRelay final : public v1::LayoutService::Service {
 public:
  explicit LayoutRelay(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status MakeLayout(grpc::ServerContext* context, const v1::MakeLayoutRequest* request,
                          grpc::ServerWriter<v1::MakeLayoutResponse>* writer) override {
    const auto plan =
        coordinator_.PlanLayout(*request, [context] { return context->IsCancelled(); });
    if (!plan.ok()) return ToGrpc(plan.status());
    const auto stub = v1::SamplerService::NewStub(Connect(plan->sampler.address()));
    const auto call = grpc::ClientContext::FromServerContext(*context);
    const auto reader = stub->ComputeLayout(call.get(), plan->request);
    for (v1::ComputeLayoutResponse response; reader->Read(&response);) {
      if (!writer->Write(response.layout())) call->TryCancel();
    }
    return ToGrpc(Blame(plan->sampler, FromGrpc(reader->Finish())));
  }

 private:
  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeLayoutRelay(Coordinator& coordinator) {
  return std::make_unique<LayoutRelay>(coordinator);
}

}  // namespace cleave
