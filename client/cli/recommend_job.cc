#include "client/cli/recommend_job.h"

#include <utility>

#include "client/cli/job_runs.h"
#include "client/cli/json_answer.h"
#include "client/cli/served_request.h"
#include "client/cli/terminal.h"
#include "client/files/recommendations_file.h"
#include "client/files/text.h"
#include "common/job/validation/complete_config.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

struct SavedRecommendations {
  int64_t rows = 0;
  std::string report;
};

absl::StatusOr<SavedRecommendations> DownloadRecommendations(const Client& client,
                                                             const v1::Job& job,
                                                             const TableTarget& target) {
  SavedRecommendations saved;
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&]() -> absl::Status {
    std::unique_ptr<RecommendationsFile> file;
    saved = {};
    const auto add = [&](const v1::DownloadResultsResponse& piece) -> absl::Status {
      // The file is begun this late so that a job without results leaves no folder.
      if (file == nullptr) {
        CLEAVE_ASSIGN_OR_RETURN(file, RecommendationsFile::Create(target));
      }
      saved.report += piece.report();
      return file->Add(piece);
    };
    CLEAVE_RETURN_IF_ERROR(client.DownloadResults(job.id(), add));
    if (file == nullptr) return absl::DataLossError("the server sent no results");
    CLEAVE_ASSIGN_OR_RETURN(saved.rows, file->Finish());
    return absl::OkStatus();
  }));
  return saved;
}

}  // namespace

absl::StatusOr<TableTarget> LinksTable(const Arguments& arguments, Paths inputs) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path model, ResolvePath(arguments.model));
  inputs.push_back(model);
  for (const char* name : {"embeddings.parquet", "job.yaml", "model.safetensors", "report.json"}) {
    inputs.push_back(model / name);
  }
  return OutTable(arguments, std::move(inputs));
}

absl::Status RecommendForAllSources(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  const LinkArguments& link = arguments.link;
  CLEAVE_ASSIGN_OR_RETURN(Job job, JobOfModel(call));
  if (arguments.list_modules) return ListModules(call, job.modules);
  v1::RecommendConfig& recommend = *job.config.mutable_infer()->mutable_recommend();
  if (link.top > 0) recommend.set_top(link.top);
  if (!link.type.empty()) recommend.set_type(link.type);
  if (!link.from.empty()) recommend.set_from_type(link.from);
  if (link.with_known) recommend.set_with_known(true);
  CLEAVE_ASSIGN_OR_RETURN(job.config, CompleteJobConfig(job.config));
  if (arguments.detach) return QueueJob(call, std::move(job));
  if (arguments.out.empty()) return BadInput("--all needs --out FILE, or --detach");
  // Finds out now whether the table could be saved.
  CLEAVE_ASSIGN_OR_RETURN(const TableTarget target, LinksTable(arguments, job.dataset.files()));
  CLEAVE_RETURN_IF_ERROR(RecommendationsFile::Create(target).status());
  return RunJob(call, std::move(job));
}

absl::Status SaveRecommendationsAtOut(const Invocation& call, const Client& client,
                                      const v1::Job& job, const Paths& inputs) {
  CLEAVE_ASSIGN_OR_RETURN(const TableTarget target, LinksTable(call.arguments, inputs));
  CLEAVE_ASSIGN_OR_RETURN(const auto saved, DownloadRecommendations(client, job, target));
  CLEAVE_ASSIGN_OR_RETURN(const fs::path out, ResolvePath(call.arguments.out));
  call.print(MakeAnswer(absl::StrCat("saved ", Grouped(saved.rows), " recommendations in ",
                                     Printable(out.string()), "\n"),
                        {{"id", job.id()}, {"pairs", saved.rows}, {"out", Absolute(out)}}));
  return absl::OkStatus();
}

absl::StatusOr<std::string> SaveRecommendationsIn(const fs::path& folder, const Client& client,
                                                  const v1::Job& job, const Paths& inputs) {
  CLEAVE_ASSIGN_OR_RETURN(
      SavedRecommendations saved,
      DownloadRecommendations(client, job, {folder / "recommendations.parquet", inputs}));
  return std::move(saved.report);
}

}  // namespace cleave
