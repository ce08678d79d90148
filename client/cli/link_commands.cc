// `cleave score` and `cleave recommend`, and their answers from a results folder.

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "client/cli/job_calls.h"
#include "client/cli/json_answer.h"
#include "client/cli/recommend_job.h"
#include "client/cli/served_links.h"
#include "client/cli/served_request.h"
#include "client/cli/terminal.h"
#include "client/files/job_file.h"
#include "client/files/link_scores.h"
#include "client/files/text.h"
#include "common/job/recommendations.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

absl::Status Deliver(const Invocation& call, const std::vector<ScoredPair>& pairs,
                     const IdFormat& ids, Paths inputs) {
  if (!call.arguments.out.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const TableTarget table, LinksTable(call.arguments, std::move(inputs)));
    CLEAVE_RETURN_IF_ERROR(SavePairs(table, pairs, ids));
    CLEAVE_ASSIGN_OR_RETURN(const fs::path out, ResolvePath(call.arguments.out));
    call.print(MakeAnswer(absl::StrCat("saved ", Grouped(std::ssize(pairs)), " scores in ",
                                       Printable(out.string()), "\n"),
                          {{"pairs", pairs.size()}, {"out", Absolute(out)}}));
    return absl::OkStatus();
  }
  Rows rows = {{"SRC", "DST", "SCORE"}};
  Json json = Json::array();
  for (const auto& [source, destination, type, score] : pairs) {
    rows.push_back({source, destination, absl::StrFormat("%.4f", score)});
    json.push_back({{"src", IdOrLabel(source, !ids.integers)},
                    {"dst", IdOrLabel(destination, !ids.integers)},
                    {"type", type},
                    {"score", score}});
  }
  call.print(MakeAnswer(Aligned(rows), json));
  return absl::OkStatus();
}

// What the dataset has to say about a model's recommendations.
struct Catalogue {
  // A model has embeddings of the vertices that there were when it was trained. Another dataset
  // than its own may have only some of them, so it rules out only those that it has removed.
  bool Offers(const std::string& id) const {
    const auto found = present.find(id);
    return found == present.end() ? !lists_all : found->second;
  }

  absl::flat_hash_map<std::string, bool> present;  // False for a removed vertex.
  bool lists_all = false;
  Paths files;
};

absl::Status AskStore(const Invocation& call, const Client& client, const DatasetSource& source,
                      const LinkModel::EdgeType& type, std::vector<Asker>& askers,
                      Catalogue& catalogue) {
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
  // An id that was removed and then added again comes twice, and is present the second time.
  CLEAVE_RETURN_IF_ERROR(client.ListIds(
      request.dataset(), found->to(),
      [&](const std::string& id, bool removed) { catalogue.present[id] = !removed; }));
  catalogue.lists_all = call.arguments.path.empty();
  if (call.arguments.link.with_known) return absl::OkStatus();
  request.set_edge_type(static_cast<int32_t>(found - dataset.edge_types().begin()));
  for (const Asker& asker : askers) request.add_sources(asker.id);
  return client.ListDestinations(request, [&](const v1::ListDestinationsResponse& edges) {
    for (int i = 0; i < std::min(edges.sources_size(), edges.destinations_size()); ++i) {
      askers.at(edges.sources(i)).known.insert(edges.destinations(i));
    }
    return absl::OkStatus();
  });
}

absl::Status ConsultDataset(const Invocation& call, const LinkModel::EdgeType& type,
                            std::vector<Asker>& askers, Catalogue& catalogue) {
  JobFile job{call.arguments.path, ".", {}};
  if (job.dataset.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const fs::path results, ResolvePath(call.arguments.model));
    CLEAVE_ASSIGN_OR_RETURN(job, ReadJobFile(results / "job.yaml", {}));
  }
  CLEAVE_ASSIGN_OR_RETURN(const DatasetSource source, DatasetSource::Find(job.dataset, job.base));
  catalogue.files = source.files();
  CLEAVE_ASSIGN_OR_RETURN(
      const auto services,
      Services::Open(call.arguments.server,
                     source.is_path() ? StoreNeed::kCache : StoreNeed::kDatasets, {}, call.stop));
  const Client client(services->address(), call.stop.token());
  return services->Blame(AskStore(call, client, source, type, askers, catalogue));
}

absl::Status RecommendFromFolder(const Invocation& call, const std::vector<std::string>& ids,
                                 int32_t top) {
  const Arguments& arguments = call.arguments;
  CLEAVE_ASSIGN_OR_RETURN(const LinkModel model, LinkModel::Open(arguments.model));
  CLEAVE_ASSIGN_OR_RETURN(const auto* type, model.Find(arguments.link.type, arguments.link.from));
  std::vector<Asker> askers;
  askers.reserve(ids.size());
  for (const std::string& id : ids) askers.push_back({id});
  Catalogue catalogue;
  if (const absl::Status consulted = ConsultDataset(call, *type, askers, catalogue);
      !consulted.ok()) {
    // That flag is also how a model is used away from its dataset.
    const bool optional = arguments.link.with_known && arguments.path.empty();
    if (!optional || !call.stop.cause().ok()) return consulted;
    Say(absl::StrCat("note: removed vertices may be among these, since ", consulted.message()));
  }
  CLEAVE_ASSIGN_OR_RETURN(
      const auto pairs,
      Recommend(model, *type, askers, top, std::bind_front(&Catalogue::Offers, &catalogue)));
  return Deliver(call, pairs, model.ids(), catalogue.files);
}

// Whether the flags ask for what no saved embeddings can answer.
bool NeedsWorker(const Arguments& arguments) {
  return NamesJob(arguments.model) || !arguments.predict.changes.empty() ||
         !arguments.overrides.empty() || arguments.list_modules;
}

}  // namespace

absl::Status ScoreCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  const LinkArguments& link = arguments.link;
  if (!NeedsWorker(arguments) && arguments.path.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const LinkModel model, LinkModel::Open(arguments.model));
    CLEAVE_ASSIGN_OR_RETURN(PairsFile file, PairsFile::Read(link.pairs, link.type));
    CLEAVE_RETURN_IF_ERROR(ScorePairs(model, link.from, file));
    return Deliver(call, file.pairs, model.ids(), {link.pairs});
  }
  CLEAVE_ASSIGN_OR_RETURN(Job job, JobOfModel(call));
  if (arguments.list_modules) return ListModules(call, job.modules);
  CLEAVE_ASSIGN_OR_RETURN(PairsFile file, PairsFile::Read(link.pairs, link.type));
  CLEAVE_ASSIGN_OR_RETURN(const ServedPairs scored,
                          ScoreOnWorker(call, job, std::move(file.pairs)));
  Paths inputs = job.dataset.files();
  inputs.emplace_back(link.pairs);
  return Deliver(call, scored.pairs, scored.ids, std::move(inputs));
}

absl::Status RecommendCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  if (arguments.link.all) return RecommendForAllSources(call);
  if (arguments.ids.empty()) return BadInput("give ids, or --all for every source");
  std::vector<std::string> ids;
  for (std::set<std::string> seen; const std::string& id : arguments.ids) {
    if (!IsText(id)) return BadInput("the id ", Quoted(id), " is not UTF-8 text");
    if (seen.insert(id).second) ids.push_back(id);
  }
  const int32_t top = arguments.link.top > 0 ? arguments.link.top : kDefaultTop;
  if (!NeedsWorker(arguments)) return RecommendFromFolder(call, ids, top);
  CLEAVE_ASSIGN_OR_RETURN(Job job, JobOfModel(call));
  if (arguments.list_modules) return ListModules(call, job.modules);
  CLEAVE_ASSIGN_OR_RETURN(const ServedPairs found, RecommendOnWorker(call, job, ids, top));
  return Deliver(call, found.pairs, found.ids, job.dataset.files());
}

}  // namespace cleave
