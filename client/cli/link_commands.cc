// `cleave score` and `cleave recommend`.

#include "absl/strings/str_format.h"
#include "client/cli/job_calls.h"
#include "client/cli/json_answer.h"
#include "client/cli/terminal.h"
#include "client/files/job_file.h"
#include "client/files/link_scores.h"
#include "client/files/text.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

absl::Status Deliver(const Invocation& call, const LinkModel& model,
                     const std::vector<ScoredPair>& pairs) {
  if (const std::string& out = call.arguments.out; !out.empty()) {
    CLEAVE_RETURN_IF_ERROR(SavePairs(out, pairs, model.integer_ids()));
    call.print(MakeAnswer(
        absl::StrCat("saved ", Grouped(std::ssize(pairs)), " scores in ", Printable(out), "\n"),
        {{"pairs", pairs.size()}, {"out", fs::absolute(out).string()}}));
    return absl::OkStatus();
  }
  Rows rows = {{"SRC", "DST", "SCORE"}};
  Json json = Json::array();
  for (const auto& [source, destination, type, score] : pairs) {
    rows.push_back({source, destination, absl::StrFormat("%.4f", score)});
    json.push_back({{"src", IdOrLabel(source, !model.integer_ids())},
                    {"dst", IdOrLabel(destination, !model.integer_ids())},
                    {"type", type->name},
                    {"score", score}});
  }
  call.print(MakeAnswer(Aligned(rows), json));
  return absl::OkStatus();
}

absl::Status AskStore(const Client& client, const DatasetSource& source,
                      const LinkModel::EdgeType& type, std::vector<Asker>& askers) {
  v1::ListDestinationsRequest request;
  CLEAVE_ASSIGN_OR_RETURN(*request.mutable_dataset(),
                          source.Resolve(client, 0, /*to_train=*/false));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, client.GetDataset(request.dataset().name()));
  const auto found = std::ranges::find_if(dataset.edge_types(), [&](const v1::EdgeType& edges) {
    return edges.name() == type.name && dataset.vertex_types(edges.from()).name() == type.from &&
           dataset.vertex_types(edges.to()).name() == type.to;
  });
  if (found == dataset.edge_types().end())
    return BadInput("the dataset has no edge type ", Quoted(type.name));
  request.set_edge_type(static_cast<int32_t>(found - dataset.edge_types().begin()));
  for (const Asker& asker : askers) request.add_sources(asker.id);
  return client.ListDestinations(request, [&](const v1::ListDestinationsResponse& edges) {
    for (int i = 0; i < std::min(edges.sources_size(), edges.destinations_size()); ++i) {
      askers.at(edges.sources(i)).known.insert(edges.destinations(i));
    }
    return absl::OkStatus();
  });
}

absl::Status FindKnown(const Invocation& call, const LinkModel::EdgeType& type,
                       std::vector<Asker>& askers) {
  JobFile job{call.arguments.path, ".", {}};
  if (job.dataset.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(job, ReadJobFile(fs::path(call.arguments.model) / "job.yaml", {}));
  }
  CLEAVE_ASSIGN_OR_RETURN(const DatasetSource source, DatasetSource::Find(job.dataset, job.base));
  CLEAVE_ASSIGN_OR_RETURN(
      const auto services,
      Services::Open(call.arguments.server,
                     source.is_path() ? StoreNeed::kCache : StoreNeed::kDatasets, {}, call.stop));
  return services->Blame(
      AskStore(Client(services->address(), call.stop.token()), source, type, askers));
}

}  // namespace

absl::Status ScoreCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  if (std::error_code absent; fs::equivalent(arguments.out, arguments.path, absent)) {
    return BadInput("the scores would replace the pairs in ", arguments.out,
                    "; choose another --out");
  }
  CLEAVE_ASSIGN_OR_RETURN(const LinkModel model, LinkModel::Open(arguments.model));
  CLEAVE_ASSIGN_OR_RETURN(const auto pairs, ScorePairs(model, arguments.path, arguments.link.type,
                                                       arguments.link.from));
  return Deliver(call, model, pairs);
}

absl::Status RecommendCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  CLEAVE_ASSIGN_OR_RETURN(const LinkModel model, LinkModel::Open(arguments.model));
  CLEAVE_ASSIGN_OR_RETURN(const auto* type, model.Find(arguments.link.type, arguments.link.from));
  std::vector<Asker> askers;
  for (std::set<std::string> seen; const std::string& id : arguments.ids) {
    if (!IsText(id)) return BadInput("the id ", Quoted(id), " is not UTF-8 text");
    if (seen.insert(id).second) askers.push_back({id});
  }
  if (!arguments.link.with_known) CLEAVE_RETURN_IF_ERROR(FindKnown(call, *type, askers));
  CLEAVE_ASSIGN_OR_RETURN(const auto pairs, Recommend(model, *type, askers, arguments.link.top));
  return Deliver(call, model, pairs);
}

}  // namespace cleave
