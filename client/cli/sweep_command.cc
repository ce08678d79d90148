// The command `sweep`: the workers that it starts, and what it prints and saves.

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <set>

#include "client/cli/job_calls.h"
#include "client/cli/json_answer.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/sweep/sweep_queue.h"
#include "common/device/cgroup.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr char kSweepJobFile[] = "job.yaml";
constexpr char kSweepPageFile[] = "sweep.html";
constexpr char kSweepJsonFile[] = "sweep.json";

std::vector<std::string> SweepFileNames() {
  return {kSweepJobFile, kSweepPageFile, kSweepJsonFile};
}

// Runs side by side use cores better than the threads of one run do.
int SweepWorkerCount(const Arguments& arguments, const SweepJobs& jobs) {
  if (arguments.sweep.workers > 0) return arguments.sweep.workers;
  const int each = jobs.most_workers();
  const int fitting =
      std::min(UsableCores() / std::max(arguments.workers.threads, 1), kMaxLocalWorkers);
  return each * static_cast<int>(std::clamp<int64_t>(fitting / each, 1, jobs.runs()));
}

// Runs would compete for an accelerator's memory, so by default each has one worker. Only the
// workers know what the device "auto" is.
absl::Status KeepOneWorkerPerAccelerator(const Client& client, LocalCluster& cluster, int least) {
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Daemon> daemons, client.ListDaemons());
  int workers = 0;
  std::set<std::string> devices;
  for (const v1::Daemon& daemon : daemons) {
    if (daemon.role() != v1::ROLE_WORKER) continue;
    ++workers;
    devices.insert(daemon.device());
  }
  const int wanted = std::max(least, static_cast<int>(devices.size()));
  const bool only_cpus = devices.size() == devices.count("cpu");
  return only_cpus || wanted >= workers ? absl::OkStatus() : cluster.ReplaceWorkers(wanted);
}

absl::StatusOr<Sweep> PrepareSweep(const Invocation& call, const Services& services,
                                   SweepJobs& jobs) {
  const Client client(services.address(), call.stop.token());
  CLEAVE_ASSIGN_OR_RETURN(Sweep sweep, jobs.Prepare(client));
  CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
  if (services.cluster() != nullptr && call.arguments.sweep.workers == 0) {
    CLEAVE_RETURN_IF_ERROR(
        KeepOneWorkerPerAccelerator(client, *services.cluster(), jobs.most_workers()));
  }
  return sweep;
}

absl::Status SaveSweep(const Sweep& sweep, const std::filesystem::path& folder,
                       const Paths& inputs) {
  const std::map<std::string, std::string> files = {
      {kSweepJobFile, sweep.Best()->job_yaml},
      {kSweepPageFile, SweepPage(sweep)},
      {kSweepJsonFile,
       SweepJson(sweep).dump(1, ' ', false, Json::error_handler_t::replace) + "\n"}};
  CLEAVE_ASSIGN_OR_RETURN(const auto output, OutputFolder::Open(folder, inputs));
  for (const auto& [name, text] : files) {
    if (std::ofstream(output->Staged(name)) << text << std::flush) continue;
    return absl::InternalError(
        absl::StrCat("cannot write to ", folder.string(), ": ", std::strerror(errno)));
  }
  return output->Publish(SweepFileNames());
}

// The table is printed even if it cannot be saved, since it may have taken hours.
absl::Status ReportSweep(const Invocation& call, const Sweep& sweep,
                         const std::filesystem::path& folder, const Paths& inputs) {
  absl::Status saved = SaveSweep(sweep, folder, inputs);
  std::string text = Aligned(SweepTable(sweep));
  for (const std::string& failure : SweepFailures(sweep)) {
    for (const std::string& line : Wrapped(OneLine(failure))) text += line + "\n";
  }
  Json json = SweepJson(sweep);
  if (saved.ok()) {
    text += Aligned({{"results", folder.string()}});
    json["out"] = Absolute(folder);
  } else {
    json["error"] = std::string(saved.message());
  }
  call.print(MakeAnswer(text, json));
  return saved;
}

absl::Status CheckSweepWorkers(const Arguments& arguments, const SweepJobs& jobs) {
  const int asked = arguments.sweep.workers;
  if (asked > 0 && !arguments.server.empty()) {
    Say("--workers has no effect on a server");
  } else if (asked > 0 && asked < jobs.most_workers()) {
    return BadInput("--workers is ", asked,
                    ", but a job has parallel.workers: ", jobs.most_workers());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SweepCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  CLEAVE_ASSIGN_OR_RETURN(SweepJobs jobs, SweepJobs::Read(arguments, call.stop));
  if (arguments.list_modules) return ListModules(call, jobs.modules());
  CLEAVE_RETURN_IF_ERROR(CheckSweepWorkers(arguments, jobs));
  CLEAVE_ASSIGN_OR_RETURN(const std::filesystem::path folder,
                          ResolvePath(arguments.out.empty() ? "sweep" : arguments.out));
  CLEAVE_RETURN_IF_ERROR(OutputFolder::Check(folder, SweepFileNames(), jobs.files()));
  CLEAVE_ASSIGN_OR_RETURN(
      const auto services,
      OpenServices(call, jobs.dataset(), SweepWorkerCount(arguments, jobs), jobs.modules()));
  absl::StatusOr<Sweep> sweep = PrepareSweep(call, *services, jobs);
  CLEAVE_RETURN_IF_ERROR(services->Blame(sweep.status()));
  absl::Status status = services->Blame(RunThroughQueue(jobs, *services, call.stop, *sweep));
  sweep->Rank();
  if (sweep->Best() != nullptr) {
    status.Update(ReportSweep(call, *sweep, folder, jobs.files()));
  } else if (status.ok()) {
    status = WithLines(absl::AbortedError("no run has a score; " + SweepFailures(*sweep).at(0)));
  }
  return status;
}

}  // namespace cleave
