#include "client/cli/served_links.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/cli/served_request.h"
#include "client/cli/terminal.h"
#include "common/job/recommendations.h"
#include "common/status.h"

namespace cleave {
namespace {

// These keep a call of long ids well within a message.
constexpr size_t kIdBytesPerCall = size_t{8} << 20;
constexpr int32_t kRecommendationsPerCall = kMaxRecommendationsInCall / 8;

// Makes the calls. The request names the model and the graph, and has no ids.
using AskAboutLinks =
    absl::FunctionRef<absl::Status(const Client&, const v1::PredictRequest&, ServedPairs&)>;

IdFormat IdFormatOf(const v1::Dataset& dataset) {
  const auto& types = dataset.vertex_types();
  const bool shared =
      std::ranges::count(types, types[0].id_type(), &v1::VertexType::id_type) == types.size();
  return {std::ranges::none_of(types, &v1::VertexType::text_ids), shared ? types[0].id_type() : ""};
}

absl::Status AskThrough(const Services& services, const Invocation& call, Job& job,
                        AskAboutLinks ask, ServedPairs& answer) {
  const Client client(services.address(), call.stop.token());
  CLEAVE_ASSIGN_OR_RETURN(v1::PredictRequest model, ServedRequest(call.arguments, job, client));
  model.clear_ids();
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, client.GetDataset(model.config().dataset()));
  answer.ids = IdFormatOf(dataset);
  CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
  return ask(client, model, answer);
}

absl::StatusOr<ServedPairs> OnServingWorker(const Invocation& call, Job& job, AskAboutLinks ask) {
  CLEAVE_ASSIGN_OR_RETURN(const auto services,
                          OpenServices(call, job.dataset, /*workers=*/1, job.modules));
  ServedPairs answer;
  const absl::Status status = services->Blame(AskThrough(*services, call, job, ask, answer));
  if (status.ok()) return answer;
  // A module's error is a traceback.
  return job.modules.names().empty() ? status : WithLines(status);
}

// `request` has no pairs yet. It scores as many of `pairs` as one call takes, and says how many.
absl::StatusOr<size_t> ScoreSome(const Client& client, v1::ScoreRequest request,
                                 std::span<ScoredPair* const> pairs) {
  for (size_t bytes = 0; const ScoredPair* pair : pairs) {
    if (request.destinations_size() == kMaxPairsInCall || bytes > kIdBytesPerCall) break;
    request.mutable_sources()->add_ids(pair->source);
    request.add_destinations(pair->destination);
    bytes += pair->source.size() + pair->destination.size();
  }
  const int count = request.destinations_size();
  CLEAVE_ASSIGN_OR_RETURN(const v1::ScoreResponse response, client.Score(std::move(request)));
  if (response.scores_size() != count) return absl::DataLossError("the server sent too few scores");
  for (int i = 0; i < count; ++i) {
    pairs[i]->type = response.type();
    pairs[i]->score = response.scores(i);
  }
  return static_cast<size_t>(count);
}

void AppendRecommendations(const v1::RecommendResponse& response, std::vector<ScoredPair>& pairs) {
  for (const v1::Recommendations& own : response.recommendations()) {
    for (int i = 0; i < std::min(own.destinations_size(), own.scores_size()); ++i) {
      pairs.push_back({own.source(), own.destinations(i), response.type(), own.scores(i)});
    }
  }
}

}  // namespace

absl::StatusOr<ServedPairs> ScoreOnWorker(const Invocation& call, Job& job,
                                          std::vector<ScoredPair> pairs) {
  std::map<std::string, std::vector<ScoredPair*>> by_type;
  for (ScoredPair& pair : pairs) by_type[pair.type].push_back(&pair);
  const auto ask = [&](const Client& client, const v1::PredictRequest& model,
                       ServedPairs& answer) -> absl::Status {
    v1::ScoreRequest request;
    *request.mutable_sources() = model;
    request.set_from_type(call.arguments.link.from);
    for (const auto& [type, all] : by_type) {
      request.set_type(type);
      for (std::span left = all; !left.empty();) {
        CLEAVE_ASSIGN_OR_RETURN(const size_t scored, ScoreSome(client, request, left));
        left = left.subspan(scored);
      }
    }
    answer.pairs = std::move(pairs);
    return absl::OkStatus();
  };
  return OnServingWorker(call, job, ask);
}

absl::StatusOr<ServedPairs> RecommendOnWorker(const Invocation& call, Job& job,
                                              const std::vector<std::string>& ids, int32_t top) {
  const LinkArguments& link = call.arguments.link;
  const size_t most = std::clamp(kRecommendationsPerCall / top, 1, kMaxSourcesInCall);
  const auto ask = [&](const Client& client, const v1::PredictRequest& model,
                       ServedPairs& answer) -> absl::Status {
    v1::RecommendRequest request;
    *request.mutable_sources() = model;
    request.set_top(top);
    request.set_type(link.type);
    request.set_from_type(link.from);
    request.set_with_known(link.with_known);
    for (size_t first = 0; first < ids.size(); first += most) {
      const std::span some = std::span(ids).subspan(first, std::min(most, ids.size() - first));
      request.mutable_sources()->mutable_ids()->Assign(some.begin(), some.end());
      CLEAVE_ASSIGN_OR_RETURN(const v1::RecommendResponse response, client.Recommend(request));
      AppendRecommendations(response, answer.pairs);
    }
    return absl::OkStatus();
  };
  return OnServingWorker(call, job, ask);
}

}  // namespace cleave
