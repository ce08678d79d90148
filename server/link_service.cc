// Serves LinkService: checks a request against its model, and has a serving worker answer it.

#include <numeric>
#include <utility>

#include "cleave/v1/links.grpc.pb.h"
#include "common/job/recommendations.h"
#include "common/job/validation/checks.h"
#include "server/services.h"
#include "server/serving.h"

namespace cleave {
namespace {

// Settles the edge type and looks the sources up, which both calls begin with.
template <typename Request, typename Response>
absl::StatusOr<v1::LinkQuery> BeginLinkQuery(const Request& request, ServingCall& call,
                                             Response& response) {
  if (!request.sources().times().empty() || !request.sources().destinations().empty()) {
    return BadInput("sources.times and sources.destinations are only for Predict");
  }
  const v1::Dataset& dataset = call.dataset();
  CLEAVE_ASSIGN_OR_RETURN(
      const int index, FindLinkType(call.config(), dataset, {request.type(), request.from_type()}));
  const v1::EdgeType& type = dataset.edge_types(index);
  CLEAVE_ASSIGN_OR_RETURN(const auto sources, call.Find(type.from(), request.sources().ids()));
  response.Clear();
  *response.mutable_dataset() = call.version();
  response.set_type(type.name());
  response.set_text_sources(dataset.vertex_types(type.from()).text_ids());
  response.set_text_destinations(dataset.vertex_types(type.to()).text_ids());
  v1::LinkQuery query;
  query.set_edge_type(index);
  for (const int64_t source : sources) query.add_sources(static_cast<int32_t>(source));
  return query;
}

absl::StatusOr<v1::LinkAnswer> AskWorkerAbout(v1::LinkQuery query, ServingCall& call) {
  v1::ComputeRequest request;
  *request.mutable_links() = std::move(query);
  CLEAVE_ASSIGN_OR_RETURN(v1::ComputeResponse response, call.Compute(std::move(request)));
  return std::move(*response.mutable_links());
}

absl::Status AnswerScore(const v1::ScoreRequest& request, ServingCall& call,
                         v1::ScoreResponse& response) {
  const int count = request.sources().ids_size();
  CLEAVE_RETURN_IF_ERROR(CheckRange("the number of pairs", count, 1, kMaxPairsInCall));
  if (request.destinations_size() != count) {
    return BadInput("there are ", count, " sources and ", request.destinations_size(),
                    " destinations; give one for each source");
  }
  CLEAVE_ASSIGN_OR_RETURN(v1::LinkQuery query, BeginLinkQuery(request, call, response));
  CLEAVE_ASSIGN_OR_RETURN(
      const auto destinations,
      call.Find(call.dataset().edge_types(query.edge_type()).to(), request.destinations()));
  for (const int64_t vertex : destinations) query.add_destinations(static_cast<int32_t>(vertex));
  CLEAVE_ASSIGN_OR_RETURN(const v1::LinkAnswer answer, AskWorkerAbout(std::move(query), call));
  if (answer.scores_size() != count) return absl::InternalError("the worker sent too few scores");
  *response.mutable_scores() = answer.scores();
  return absl::OkStatus();
}

absl::Status AnswerRecommend(const v1::RecommendRequest& request, ServingCall& call,
                             v1::RecommendResponse& response) {
  const auto& ids = request.sources().ids();
  const int32_t top = request.has_top() ? request.top() : kDefaultTop;
  CLEAVE_RETURN_IF_ERROR(CheckRange("the number of ids", ids.size(), 1, kMaxSourcesInCall));
  CLEAVE_RETURN_IF_ERROR(CheckRange("top", top, 1, kMaxTop));
  CLEAVE_RETURN_IF_ERROR(CheckRange("the number of ids times top", int64_t{ids.size()} * top, 1,
                                    kMaxRecommendationsInCall));
  CLEAVE_ASSIGN_OR_RETURN(v1::LinkQuery query, BeginLinkQuery(request, call, response));
  query.set_top(top);
  query.set_with_known(request.with_known());
  CLEAVE_ASSIGN_OR_RETURN(const v1::LinkAnswer answer, AskWorkerAbout(std::move(query), call));
  const int total = std::reduce(answer.counts().begin(), answer.counts().end());
  if (answer.counts_size() != ids.size() || answer.scores_size() != total ||
      answer.destinations_size() != total) {
    return absl::InternalError("the worker sent too few recommendations");
  }
  for (int source = 0, next = 0; source < ids.size(); ++source) {
    v1::Recommendations& own = *response.add_recommendations();
    own.set_source(ids[source]);
    for (const int end = next + answer.counts(source); next < end; ++next) {
      own.add_destinations(answer.destinations(next));
      own.add_scores(answer.scores(next));
    }
  }
  return absl::OkStatus();
}

class LinkService final : public v1::LinkService::Service {
 public:
  explicit LinkService(Serving& serving) : serving_(serving) {}

  grpc::Status Score(grpc::ServerContext* context, const v1::ScoreRequest* request,
                     v1::ScoreResponse* response) override {
    return serving_.Serve(
        serving_.metrics().score, *context, request->sources(),
        [&](ServingCall& call) { return AnswerScore(*request, call, *response); });
  }

  grpc::Status Recommend(grpc::ServerContext* context, const v1::RecommendRequest* request,
                         v1::RecommendResponse* response) override {
    return serving_.Serve(
        serving_.metrics().recommend, *context, request->sources(),
        [&](ServingCall& call) { return AnswerRecommend(*request, call, *response); });
  }

 private:
  Serving& serving_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeLinkService(Serving& serving) {
  return std::make_unique<LinkService>(serving);
}

}  // namespace cleave
