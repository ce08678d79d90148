#include "client/cli/job_calls.h"

#include "absl/memory/memory.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/json_answer.h"
#include "client/cli/saved_model.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/files/job_file.h"
#include "client/files/text.h"
#include "common/job/job_config.h"
#include "common/job/planning/inheritance.h"
#include "common/rpc/channel.h"
#include "common/status.h"

namespace cleave {

namespace fs = std::filesystem;

namespace {

// What a job whose `split` is `wanted` must ask the server for: a vertex type's split column, or
// nothing if the import has applied it to the edges.
absl::StatusOr<std::string> SplitToSubmit(const std::string& wanted, const v1::Dataset& dataset,
                                          bool is_path) {
  std::vector<std::string> names;
  for (const v1::VertexType& type : dataset.vertex_types()) {
    for (const v1::SplitColumn& column : type.split_columns()) {
      if (absl::EqualsIgnoreCase(column.name(), wanted)) return column.name();
      names.push_back(Quoted(column.name()));
    }
  }
  if (EdgeSplitIn(dataset.fingerprint()) == Printable(wanted)) return "";
  return BadInput(
      "split is ", Quoted(wanted), ", but the dataset's vertices have ",
      names.empty() ? "no split columns to choose from"
                    : "the split columns " + absl::StrJoin(names, ", "),
      is_path ? ", and no edge table has such a column of splits. 'columns: {split: [NAME, ...]}' "
                "in dataset.yaml lists a table's split columns"
              : ". Edges keep only the split that they were imported with: for another, give the "
                "job the dataset's path, or import it with 'columns: {split: NAME}' in "
                "dataset.yaml and leave 'split' out of the job");
}

}  // namespace

absl::Status Job::ResolveDataset(const Client& client) {
  const int64_t memory = MemoryBudget(config);
  const bool to_train =
      !IsInference(config) && !PredictsLinks(config) && !PredictsEdgeLabels(config);
  if (!config.has_split() || dataset.is_pinned()) {
    CLEAVE_ASSIGN_OR_RETURN(*config.mutable_dataset(), dataset.Resolve(client, memory, to_train));
    return absl::OkStatus();
  }
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset stored,
                          dataset.Import(client, memory, to_train, /*summarize=*/true));
  CLEAVE_ASSIGN_OR_RETURN(const std::string split,
                          SplitToSubmit(config.split(), stored, dataset.is_path()));
  *config.mutable_dataset() = VersionOf(stored);
  for (v1::JobConfig* keys : {&config, &stated}) {
    keys->clear_split();
    if (!split.empty()) keys->set_split(split);
  }
  return absl::OkStatus();
}

v1::SubmitJobRequest Job::Request() const {
  v1::SubmitJobRequest request = model;
  *request.mutable_config() = IsInference(config) ? config : stated;
  *request.mutable_config()->mutable_dataset() = config.dataset();
  return request;
}

Client ServerClient(const Invocation& call) {
  const std::string& server = call.arguments.server;
  return Client(server.empty() ? kDefaultCoordinatorAddress : server, call.stop.token());
}

absl::StatusOr<Job> ReadJob(const Arguments& arguments) {
  CLEAVE_ASSIGN_OR_RETURN(const JobFile file, ReadJobFile(arguments.job_file, arguments.overrides));
  if (IsInference(file.config)) {
    return BadInput(arguments.job_file, " has the key 'infer', which is for 'cleave infer --set'");
  }
  CLEAVE_ASSIGN_OR_RETURN(
      DatasetSource dataset,
      DatasetSource::Find(file.dataset, file.base, {.split = file.config.split()}));
  Job job{file.config, std::move(dataset), file.stated};
  job.modules.Add(file.config, file.module_folders);
  if (const fs::path start = file.config.train().init_from(); start.is_absolute() || IsUri(start)) {
    absl::StatusOr<SavedModel> saved = SavedModel::Read(start);
    CLEAVE_RETURN_IF_ERROR(Annotate(saved.status(), "train.init_from"));
    job.stated = InheritShapes(saved->job.config, job.stated);
    job.modules.Add(job.stated, saved->job.module_folders);
    job.weights = saved->weights;
    *job.model.mutable_classes() = saved->classes;
    job.model.mutable_classes()->set_kind(OutputKindOf(TaskOf(saved->job.config)));
  }
  return job;
}

TableTarget OutTable(const Arguments& arguments, Paths inputs) {
  return {arguments.out, std::move(inputs), [](const std::string& note) { Say("note: " + note); }};
}

absl::StatusOr<std::unique_ptr<Services>> OpenServices(const Invocation& call,
                                                       const DatasetSource& dataset, int workers,
                                                       const JobModules& modules) {
  const std::string& server = call.arguments.server;
  WorkerOptions options = call.arguments.workers;
  if (server.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(options.python, modules.ForPrivateWorkers(options.python));
  } else {
    SayFlagsThatServersIgnore(call.arguments);
  }
  if (server.empty() && workers > kMaxLocalWorkers) {
    return BadInput("parallel.workers is ", workers, "; without --server the most is ",
                    kMaxLocalWorkers);
  }
  options.count = workers;
  const StoreNeed need = dataset.is_path() ? StoreNeed::kCache : StoreNeed::kTraining;
  return Services::Open(server, need, options, call.stop);
}

void SayFlagsThatServersIgnore(const Arguments& arguments) {
  const WorkerOptions& options = arguments.workers;
  if (options.threads > 0 || !options.devices.empty()) {
    Say("--threads and --device have no effect on a server's workers");
  }
  if (!options.python.module_paths.empty() || !options.python.program.empty()) {
    Say("--module-path and --python have no effect on a server's workers");
  }
}

absl::Status ListModules(const Invocation& call, const JobModules& modules) {
  const Paths folders = modules.LastingFolders(call.arguments.workers.python);
  const std::vector<std::string> paths(folders.begin(), folders.end());
  Rows rows;
  for (const std::string& name : modules.names()) rows.push_back({"module", name});
  for (const std::string& path : paths) rows.push_back({"path", path});
  call.print(MakeAnswer(Aligned(rows), {{"modules", modules.names()}, {"paths", paths}}));
  return absl::OkStatus();
}

absl::Status ThroughOutages(const Client& client, const std::function<absl::Status()>& calls) {
  return client.Retrying(
      calls, [](const absl::Status& outage) { Say(absl::StrCat(outage.message(), "; retrying")); });
}

absl::Status Outcome(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::JOB_STATE_CANCELLED) {
    return absl::AbortedError(absl::StrCat("job ", job.id(), " was cancelled"));
  }
  return WithLines(absl::AbortedError(absl::StrCat("job ", job.id(), " failed: ", job.error())));
}

absl::StatusOr<std::unique_ptr<HelperJob>> HelperJob::Run(const Client& client,
                                                          v1::JobConfig config,
                                                          const ModelFile* weights) {
  config.mutable_train()->clear_init_from();
  v1::SubmitJobRequest request;
  *request.mutable_config() = std::move(config);
  CLEAVE_ASSIGN_OR_RETURN(v1::Job queued, client.Unstoppable().SubmitJob(request, weights));
  auto helper = absl::WrapUnique(new HelperJob(client, std::move(queued)));
  const absl::Status followed = ThroughOutages(client, [&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(helper->job_, client.WatchJob(helper->id(), [](const v1::Job& job) {
      ShowLiveLine(job.activity());
    }));
    return absl::OkStatus();
  });
  ShowLiveLine("");
  CLEAVE_RETURN_IF_ERROR(followed);
  CLEAVE_RETURN_IF_ERROR(Outcome(helper->job_));
  return helper;
}

HelperJob::~HelperJob() {
  const Client client = client_.Unstoppable();
  if (job_.finished_unix_ms() == 0) client.CancelJob(id()).IgnoreError();
  client.DeleteJob(id()).IgnoreError();
}

absl::StatusOr<std::string> HelperJob::ReadReport() const {
  std::string report;
  CLEAVE_RETURN_IF_ERROR(client_.DownloadResults(id(), [&](const auto& piece) {
    report += piece.report();
    return absl::OkStatus();
  }));
  return report;
}

}  // namespace cleave
