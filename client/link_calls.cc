// Client's calls that ask a link prediction model online.

#include "cleave/v1/links.grpc.pb.h"
#include "client/client.h"
#include "client/connection.h"

namespace cleave {

absl::StatusOr<v1::ScoreResponse> Client::Score(v1::ScoreRequest request) const {
  CLEAVE_ASSIGN_OR_RETURN(auto links, connection_->MakeUploadStub<v1::LinkService::Stub>(stop_));
  v1::ScoreResponse response;
  CLEAVE_RETURN_IF_ERROR(CallWithModel(*request.mutable_sources(), [&] {
    StoppableContext context(stop_);
    const UploadWatchdog watchdog = connection_->Watch(context);
    return connection_->Explain(watchdog.Outcome(links.Score(&context, request, &response)));
  }));
  return response;
}

absl::StatusOr<v1::RecommendResponse> Client::Recommend(v1::RecommendRequest request) const {
  CLEAVE_ASSIGN_OR_RETURN(auto links, connection_->MakeUploadStub<v1::LinkService::Stub>(stop_));
  v1::RecommendResponse response;
  CLEAVE_RETURN_IF_ERROR(CallWithModel(*request.mutable_sources(), [&] {
    StoppableContext context(stop_);
    const UploadWatchdog watchdog = connection_->Watch(context);
    return connection_->Explain(watchdog.Outcome(links.Recommend(&context, request, &response)));
  }));
  return response;
}

}  // namespace cleave
