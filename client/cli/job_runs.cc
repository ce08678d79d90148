#include "client/cli/job_runs.h"

#include <malloc.h>

#include "absl/crc/crc32c.h"
#include "absl/random/random.h"
#include "client/cli/describe.h"
#include "client/cli/progress.h"
#include "client/cli/recommend_job.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/files/job_file.h"
#include "client/files/results_writer.h"
#include "client/files/text.h"
#include "common/graph/text_hash.h"
#include "common/home.h"
#include "common/job/job_config.h"
#include "common/job/queue_limits.h"
#include "common/job/recommendations.h"
#include "common/path_copy.h"
#include "common/status.h"
#include "common/version.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr char kDefaultResults[] = "results";

// Where a job's results go.
struct Destination {
  fs::path folder;
  std::string dataset;  // As job.yaml is to name it.
  Paths module_folders;
  Paths inputs = {};
};

// Those of a job that an earlier command submitted.
JobModules RecalledModules(const v1::Job& job) {
  JobModules modules;
  modules.Add(job.config(), IsLocal(job) ? KeptModuleFolders(job.id()) : Paths());
  return modules;
}

void DeleteLocalJob(const Client& client, const std::string& id) {
  if (client.DeleteJob(id).ok()) ForgetModuleFolders(id);
}

absl::StatusOr<fs::path> ResultsFolder(const Arguments& arguments, const std::string& id) {
  // The id comes from a server, and must not lead out of the folder.
  if (arguments.out.empty()) return kDefaultResults / fs::path(id).filename();
  return ResolvePath(arguments.out);
}

absl::StatusOr<Destination> DestinationOf(const Invocation& call, const v1::Job& job,
                                          const Job& source) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path folder, ResultsFolder(call.arguments, job.id()));
  return Destination{folder, source.dataset.Portable(),
                     source.modules.LastingFolders(call.arguments.workers.python),
                     source.dataset.files()};
}

// For a job that an earlier command submitted. A path is of use only on the machine that it is on.
absl::StatusOr<Destination> DestinationOf(const Invocation& call, const v1::Job& job,
                                          const Client& client) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path folder, ResultsFolder(call.arguments, job.id()));
  const std::string& name = job.config().dataset().name();
  const Paths module_folders = RecalledModules(job).LastingFolders(call.arguments.workers.python);
  if (!IsLocal(job)) return Destination{folder, name, module_folders};
  const v1::Dataset dataset = client.GetDataset(name).value_or(v1::Dataset());
  return Destination{folder, CopiedPath(dataset.fingerprint()).value_or(name), module_folders};
}

absl::Status CheckResultsFolder(const Arguments& arguments, const v1::JobConfig& job,
                                const Paths& inputs) {
  if (arguments.link.all) return absl::OkStatus();  // Its --out is a table.
  return arguments.out.empty() ? OutputFolder::Check(kDefaultResults, {}, {})
                               : ResultsWriter::Check(arguments.out, job, inputs);
}

// Returns the report.
absl::StatusOr<std::string> Download(const Client& client, const v1::Job& job,
                                     const Destination& to) {
  if (Recommends(job.config())) return SaveRecommendationsIn(to.folder, client, job, to.inputs);
  // Each message's buffers reuse the last one's memory, since fresh pages cost more than a copy.
  constexpr int kKeptFreeBytes = 16 << 20;
  mallopt(M_MMAP_THRESHOLD, kKeptFreeBytes / 4);
  mallopt(M_TRIM_THRESHOLD, kKeptFreeBytes);
  std::string report;
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&]() -> absl::Status {
    std::unique_ptr<ResultsWriter> writer;
    report.clear();
    const auto add = [&](const v1::DownloadResultsResponse& piece) -> absl::Status {
      // The folder is made this late so that a job without results leaves none.
      if (writer == nullptr) {
        CLEAVE_ASSIGN_OR_RETURN(writer, ResultsWriter::Create(to.folder, to.inputs));
      }
      report += piece.report();
      return writer->Add(piece);
    };
    CLEAVE_RETURN_IF_ERROR(client.DownloadResults(job.id(), add));
    if (writer == nullptr) return absl::DataLossError("the server sent no results");
    return writer->Finish(JobToYaml(job.config(), to.dataset, to.module_folders));
  }));
  return report;
}

absl::Status SaveAndPrint(const Invocation& call, const Client& client, const v1::Job& job,
                          const Destination& to) {
  if (call.arguments.link.all) return SaveRecommendationsAtOut(call, client, job, to.inputs);
  CLEAVE_ASSIGN_OR_RETURN(const std::string report, Download(client, job, to));
  CLEAVE_ASSIGN_OR_RETURN(const Answer answer, DescribeResults(job.id(), report, to.folder));
  call.print(answer);
  return absl::OkStatus();
}

void SayResultsAreKept(const std::string& id) {
  Say(absl::StrCat("the results are kept; save them with 'cleave download ", id, " --out DIR'"));
}

absl::StatusOr<v1::Job> Submit(const Client& client, Job& job, std::string request_id) {
  absl::BitGen random;
  if (request_id.empty()) {
    request_id = absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)),
                              absl::Hex(absl::Uniform<uint64_t>(random)));
  }
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&] { return job.ResolveDataset(client); }));
  v1::SubmitJobRequest request = job.Request();
  request.set_request_id(request_id);
  absl::StatusOr<v1::Job> queued;
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&] {
    // Interrupting this call could leave a job queued whose id nobody knows.
    queued = client.Unstoppable().SubmitJob(request, job.weights.get());
    return queued.status();
  }));
  return queued;
}

absl::Status RunOnServer(const Invocation& call, Job job) {
  const Client client = ServerClient(call);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job queued, Submit(client, job, ""));
  Say("submitted job " + queued.id());
  const absl::StatusOr<v1::Job> ended = Follow(client, queued.id());
  if (!ended.ok() && !call.stop.cause().ok()) {
    const absl::Status cancelled = client.Unstoppable().CancelJob(queued.id()).status();
    Say(cancelled.ok() ? "cancelled job " + queued.id()
                       : absl::StrCat("could not cancel the job: ", cancelled.message()));
  }
  CLEAVE_RETURN_IF_ERROR(ended.status());
  CLEAVE_RETURN_IF_ERROR(Outcome(*ended));
  CLEAVE_ASSIGN_OR_RETURN(const Destination to, DestinationOf(call, *ended, job));
  absl::Status saved = SaveAndPrint(call, client, *ended, to);
  if (!saved.ok()) SayResultsAreKept(ended->id());
  return saved;
}

// Tells the user what is left of a job whose results have not been saved. A temporary store is
// about to go, so its results or best model are moved out of it.
void KeepUnsaved(const Services& services, const v1::Job& job, Destination to, bool is_new) {
  const Client client(services.address());
  const bool succeeded = job.state() == v1::JOB_STATE_SUCCEEDED;
  const int64_t step = job.progress().checkpoint_step();
  // A later attempt may have ended before it learnt of an earlier one's checkpoint.
  if (!succeeded && step == 0 && is_new) {
    DeleteLocalJob(client, job.id());
  } else if (services.is_temporary()) {
    ForgetModuleFolders(job.id());
    to.folder = CleaveHome() / "unsaved" / job.id();
    if (Download(client, job, to).ok()) {
      Say(absl::StrCat(succeeded ? "the results are in " : "the best model so far is in ",
                       to.folder.string()));
    }
  } else if (succeeded) {
    SayResultsAreKept(job.id());
  } else {
    Say(absl::StrCat(job.id(), " is kept at ", IsInference(job.config()) ? "vertex " : "step ",
                     step, "; the same command goes on from there, and 'cleave delete --job ",
                     job.id(), "' frees it"));
  }
}

absl::Status FinishLocally(const Invocation& call, const Services& services, const v1::Job& job,
                           const Destination& to) {
  const Client client(services.address(), call.stop.token());
  const bool resumes =
      job.state() == v1::JOB_STATE_CANCELLED || job.state() == v1::JOB_STATE_FAILED;
  if (resumes) {
    Say("resuming " + job.id());
    CLEAVE_RETURN_IF_ERROR(client.ResumeJob(job.id()).status());
  }
  absl::StatusOr<v1::Job> ended = Follow(client, job.id());
  absl::Status status = ended.ok() ? Outcome(*ended) : ended.status();
  if (!ended.ok() && absl::IsCancelled(call.stop.cause())) {
    // This waits for its checkpoint. It fails if the job has just ended by itself.
    client.Unstoppable().CancelJob(job.id()).IgnoreError();
    ended = client.Unstoppable().GetJob(job.id());
  }
  CLEAVE_RETURN_IF_ERROR(ended.status());
  services.cluster()->EndWorkers();
  if (status.ok()) {
    status =
        SaveAndPrint(call, client.WithStoreAt(services.cluster()->store_address()), *ended, to);
  }
  if (status.ok()) {
    DeleteLocalJob(client.Unstoppable(), job.id());
  } else if (!absl::IsUnavailable(call.stop.cause())) {
    KeepUnsaved(services, *ended, to, /*is_new=*/!resumes);
  }
  return status;
}

// Empty if the job has no file of weights.
absl::StatusOr<std::string> ChecksumOfWeights(const Job& job) {
  if (job.weights == nullptr) return "";
  absl::crc32c_t checksum{0};
  CLEAVE_RETURN_IF_ERROR(job.weights->Stream(0, job.weights->size(), [&](std::string_view piece) {
    checksum = absl::ExtendCrc32c(checksum, piece);
    return absl::OkStatus();
  }));
  return absl::StrCat(static_cast<uint32_t>(checksum));
}

absl::Status RunLocally(const Invocation& call, Job job, const Services& services) {
  const Client client(services.address(), call.stop.token());
  CLEAVE_RETURN_IF_ERROR(job.ResolveDataset(client));
  CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
  v1::SubmitJobRequest request = job.Request();
  // The same job on the same data has the same id, so the coordinator gives back one that was left.
  // A module that has been edited makes it another job.
  CLEAVE_ASSIGN_OR_RETURN(const std::string weights, ChecksumOfWeights(job));
  const std::string source = job.modules.Source(call.arguments.workers.python) + weights;
  request.set_request_id(
      absl::StrCat(kVersion, "-", absl::Hex(HashText(request.SerializeAsString() + source))));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job queued, client.SubmitJob(request, job.weights.get()));
  CLEAVE_ASSIGN_OR_RETURN(const Destination to, DestinationOf(call, queued, job));
  KeepModuleFolders(queued.id(), to.module_folders);
  return FinishLocally(call, services, queued, to);
}

}  // namespace

absl::StatusOr<v1::Job> Follow(const Client& client, const std::string& id) {
  ProgressDisplay display;
  absl::StatusOr<v1::Job> ended;
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&] {
    ended = client.WatchJob(id, [&](const v1::Job& job) { display.Update(job); });
    return ended.status();
  }));
  return ended;
}

absl::Status SaveResults(const Invocation& call, const Client& client, const v1::Job& job) {
  CLEAVE_ASSIGN_OR_RETURN(const Destination to, DestinationOf(call, job, client));
  return SaveAndPrint(call, client, job, to);
}

absl::Status RunJob(const Invocation& call, Job job) {
  if (call.arguments.list_modules) return ListModules(call, job.modules);
  CLEAVE_RETURN_IF_ERROR(CheckResultsFolder(call.arguments, job.config, job.dataset.files()));
  CLEAVE_ASSIGN_OR_RETURN(
      const auto services,
      OpenServices(call, job.dataset, job.config.parallel().workers(), job.modules));
  if (services->cluster() == nullptr) return RunOnServer(call, std::move(job));
  return services->Blame(RunLocally(call, std::move(job), *services));
}

absl::Status QueueJob(const Invocation& call, Job job) {
  if (call.arguments.list_modules) return ListModules(call, job.modules);
  SayFlagsThatServersIgnore(call.arguments);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job queued,
                          Submit(ServerClient(call), job, call.arguments.request_id));
  call.print({Printable(queued.id()) + "\n", DescribeJob(queued).json});
  return absl::OkStatus();
}

absl::Status ResumeLocalJob(const Invocation& call, const v1::Job& job) {
  CLEAVE_RETURN_IF_ERROR(CheckResultsFolder(call.arguments, job.config(), {}));
  CLEAVE_ASSIGN_OR_RETURN(const auto services,
                          OpenServices(call, DatasetSource::Pinned(job.config().dataset()),
                                       job.config().parallel().workers(), RecalledModules(job)));
  CLEAVE_ASSIGN_OR_RETURN(const Destination to,
                          DestinationOf(call, job, Client(services->address())));
  CLEAVE_RETURN_IF_ERROR(services->AwaitWorkers());
  return services->Blame(FinishLocally(call, *services, job, to));
}

bool IsLocal(const v1::Job& job) { return job.request_id().starts_with(kPrivateMark); }

absl::Status OnJob(const Invocation& call, absl::FunctionRef<absl::Status(const Client&)> work) {
  absl::Status on_server = work(ServerClient(call));
  if (!call.arguments.server.empty() || !absl::IsUnavailable(on_server) ||
      !IsFolder(CleaveHome() / "coordinator")) {
    return on_server;
  }
  const auto services = Services::Open("", StoreNeed::kJobs, {}, call.stop);
  if (!services.ok()) return on_server;
  const Client client((*services)->address(), call.stop.token());
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.ListJobs());
  const std::string& id = call.arguments.job_id;
  const auto is_wanted = [&](const v1::Job& job) {
    return IsLocal(job) && (id.empty() || job.id() == id);
  };
  return std::ranges::any_of(jobs, is_wanted) ? (*services)->Blame(work(client)) : on_server;
}

}  // namespace cleave
