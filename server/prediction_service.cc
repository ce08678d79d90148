// Serves PredictionService: checks what a request asks of its model, and puts the worker's rows in
// the request's order.

#include <algorithm>
#include <utility>

#include "cleave/v1/prediction.grpc.pb.h"
#include "common/job/dataset_view.h"
#include "common/rpc/bytes.h"
#include "server/services.h"
#include "server/serving.h"

namespace cleave {
namespace {

constexpr int kMaxIds = 1024;
// Of an answer's values. The rest of a message is left for ids and names.
constexpr size_t kMostAnswerBytes = size_t{kMaxMessageBytes} / 4 * 3;

v1::Prediction& AddPrediction(const std::string& id, std::span<const float> row,
                              const v1::Classes& classes, v1::PredictResponse& response) {
  const std::span logits = row.first(classes.names_size());
  v1::Prediction& prediction = *response.add_predictions();
  prediction.set_id(id);
  if (KindOf(classes) == OutputKind::kClassLogits) {
    prediction.set_prediction(
        classes.names(static_cast<int>(std::ranges::max_element(logits) - logits.begin())));
  }
  prediction.mutable_logits()->Assign(logits.begin(), logits.end());
  prediction.mutable_embedding()->Assign(logits.end(), row.end());
  return prediction;
}

absl::Status CheckCounts(const v1::PredictRequest& request) {
  if (request.ids().empty() || request.ids_size() > kMaxIds) {
    return BadInput("there are ", request.ids_size(), " ids; a prediction takes 1 to ", kMaxIds,
                    ", and an inference job all of them");
  }
  if (!request.times().empty() && request.times_size() != request.ids_size()) {
    return BadInput("there are ", request.ids_size(), " ids and ", request.times_size(),
                    " times; give a time for each id, or none");
  }
  return absl::OkStatus();
}

absl::StatusOr<int32_t> VertexTypeAsked(const std::string& name, const ServingCall& call) {
  const v1::Dataset& dataset = call.dataset();
  const auto& types = dataset.vertex_types();
  const bool any_type = call.job().predicts_links();
  const int32_t predicted = any_type ? 0 : dataset.outputs().vertex_type();
  if (name.empty()) {
    if (!any_type || types.size() == 1) return predicted;
    return BadInput("this model embeds several vertex types; name that of the ids with --type: ",
                    ListVertexTypes(dataset));
  }
  const auto named = std::ranges::find(types, name, &v1::VertexType::name);
  if (named == types.end()) {
    return BadInput("the dataset has no vertex type '", name, "'; it has ",
                    ListVertexTypes(dataset));
  }
  const auto type = static_cast<int32_t>(named - types.begin());
  if (any_type || type == predicted) return type;
  return BadInput("this model predicts the vertex type '", types[predicted].name(), "', not '",
                  name, "'");
}

absl::Status PredictVertices(const v1::PredictRequest& request, ServingCall& call,
                             v1::PredictResponse& response) {
  const v1::Classes& classes = call.dataset().outputs();
  const int64_t width = classes.names_size() + call.job().embedding_width;
  if (sizeof(float) * width * request.ids_size() > kMostAnswerBytes) {
    return BadInput("the answer for ", request.ids_size(),
                    " ids would be too large; ask for fewer");
  }
  if (!request.destinations().empty()) {
    return BadInput("destinations are for a model of an edge task, and this one is of vertices");
  }
  const bool timed = !request.times().empty();
  if (timed && !call.job().sampling.temporal) {
    return BadInput("this model is not temporal, so it cannot predict at a time (--at)");
  }
  CLEAVE_ASSIGN_OR_RETURN(const int32_t type, VertexTypeAsked(request.vertex_type(), call));
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int64_t> found, call.Find(type, request.ids()));

  const int64_t first = FirstVertex(call.dataset(), type);
  std::vector<std::pair<int32_t, int64_t>> asked;  // A vertex and its time.
  asked.reserve(found.size());
  for (int i = 0; i < request.ids_size(); ++i) {
    asked.emplace_back(first + found[i], timed ? request.times(i) : 0);
  }
  std::vector distinct = asked;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  v1::ComputeRequest compute;
  for (const auto& [vertex, time] : distinct) {
    compute.add_vertices(vertex);
    if (timed) compute.add_times(time);
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::ComputeResponse computed, call.Compute(std::move(compute)));
  const std::span rows = ValuesIn<float>(computed.rows());
  if (rows.size() != distinct.size() * width) {
    return absl::InternalError("the worker sent too few rows");
  }

  for (int i = 0; i < request.ids_size(); ++i) {
    const auto row = std::ranges::lower_bound(distinct, asked[i]) - distinct.begin();
    v1::Prediction& prediction =
        AddPrediction(request.ids(i), rows.subspan(row * width, width), classes, response);
    if (timed) prediction.set_time(request.times(i));
  }
  response.set_text_ids(call.dataset().vertex_types(type).text_ids());
  return absl::OkStatus();
}

absl::Status PredictEdges(const v1::PredictRequest& request, ServingCall& call,
                          v1::PredictResponse& response) {
  if (request.destinations_size() != request.ids_size()) {
    return BadInput("this model predicts edges, so each id needs one of destinations");
  }
  if (!request.times().empty() || !request.vertex_type().empty()) {
    return BadInput("this model predicts edges, which have their own times and vertex types; ",
                    "leave out --at and --type");
  }
  const v1::Dataset& dataset = call.dataset();
  const v1::EdgeType& type = dataset.edge_types(call.job().target());
  CLEAVE_ASSIGN_OR_RETURN(const auto sources, call.Find(type.from(), request.ids()));
  CLEAVE_ASSIGN_OR_RETURN(const auto destinations, call.Find(type.to(), request.destinations()));
  v1::ComputeRequest compute;
  for (size_t pair = 0; pair < sources.size(); ++pair) {
    compute.add_sources(static_cast<int32_t>(FirstVertex(dataset, type.from()) + sources[pair]));
    compute.add_vertices(
        static_cast<int32_t>(FirstVertex(dataset, type.to()) + destinations[pair]));
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::ComputeResponse computed, call.Compute(std::move(compute)));
  const size_t width = dataset.outputs().names_size();
  const std::span rows = ValuesIn<float>(computed.rows());
  if (rows.size() != computed.pairs_size() * width) {
    return absl::InternalError("the worker sent too few rows");
  }

  int row = 0;
  for (int pair = 0; pair < request.ids_size(); ++pair) {
    const int first = row;
    for (; row < computed.pairs_size() && computed.pairs(row) == pair; ++row) {
      v1::Prediction& prediction = AddPrediction(
          request.ids(pair), rows.subspan(row * width, width), dataset.outputs(), response);
      prediction.set_destination(request.destinations(pair));
      if (row < computed.times_size()) prediction.set_time(computed.times(row));
    }
    if (row > first) continue;
    return absl::NotFoundError(absl::StrCat("there is no edge to predict from '", request.ids(pair),
                                            "' to '", request.destinations(pair),
                                            "'; give a new one with --with"));
  }
  response.set_text_ids(dataset.vertex_types(type.from()).text_ids());
  response.set_text_destinations(dataset.vertex_types(type.to()).text_ids());
  return absl::OkStatus();
}

class PredictionService final : public v1::PredictionService::Service {
 public:
  explicit PredictionService(Serving& serving) : serving_(serving) {}

  grpc::Status Predict(grpc::ServerContext* context, const v1::PredictRequest* request,
                       v1::PredictResponse* response) override {
    ServingMetrics::Method& method = serving_.metrics().predict;
    if (const absl::Status counted = CheckCounts(*request); !counted.ok()) {
      method.Count(counted, 0);
      return ToGrpc(counted);
    }
    return serving_.Serve(method, *context, *request, [&](ServingCall& call) {
      response->Clear();
      *response->mutable_classes() = call.dataset().outputs();
      *response->mutable_dataset() = call.version();
      return (call.job().labels_edges() ? PredictEdges : PredictVertices)(*request, call,
                                                                          *response);
    });
  }

  grpc::Status UploadModel(grpc::ServerContext* context,
                           grpc::ServerReader<v1::UploadModelRequest>* reader,
                           v1::UploadModelResponse* response) override {
    std::string model;
    for (v1::UploadModelRequest piece; reader->Read(&piece); model += piece.model()) {
      const absl::Status servable = CheckServable(std::ssize(model) + std::ssize(piece.model()));
      if (!servable.ok()) return ToGrpc(servable);
    }
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
    if (model.empty()) return ToGrpc(BadInput("the model is empty"));
    response->set_sha256(serving_.models().Upload(std::move(model)));
    return grpc::Status::OK;
  }

 private:
  Serving& serving_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakePredictionService(Serving& serving) {
  return std::make_unique<PredictionService>(serving);
}

}  // namespace cleave
