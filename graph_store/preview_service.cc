#include "graph_store/preview_service.h"

#include <thread>

#include "cleave/v1/prediction.grpc.pb.h"
#include "common/rpc/status.h"
#include "graph_store/new_version.h"

namespace cleave::store {
namespace {

class PreviewAdapter final : public v1::PreviewService::Service {
 public:
  explicit PreviewAdapter(Database& database) : database_(database) {}

  grpc::Status PreviewAppend(grpc::ServerContext* context, const v1::PreviewAppendRequest* request,
                             grpc::ServerWriter<v1::PreviewAppendResponse>* writer) override {
    const auto hold = [&](const v1::PreviewAppendResponse& preview) {
      constexpr std::chrono::milliseconds kPollInterval{20};
      writer->Write(preview);
      // The synchronous API says that a call was cancelled only when asked.
      while (!context->IsCancelled()) std::this_thread::sleep_for(kPollInterval);
      return absl::OkStatus();
    };
    return ToGrpc(store::PreviewAppend(database_, *request, hold));
  }

 private:
  Database& database_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakePreviewService(Database& database) {
  return std::make_unique<PreviewAdapter>(database);
}

}  // namespace cleave::store
