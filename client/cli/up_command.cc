// `cleave up`.

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/job_runs.h"
#include "client/cli/json_answer.h"
#include "client/cli/services.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "common/home.h"
#include "common/rpc/channel.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// The coordinator also has on record what earlier commands and servers have left.
absl::StatusOr<std::vector<v1::Job>> OwnJobs(const Client& client, int64_t since_unix_ms) {
  CLEAVE_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, client.ListJobs());
  std::erase_if(jobs,
                [&](const v1::Job& job) { return !IsLocal(job) || job.turn() < since_unix_ms; });
  return jobs;
}

// Gives the job at the head of the queue the workers that it would wait for without end.
absl::Status ProvideWorkers(const Client& client, LocalCluster& cluster, int64_t since_unix_ms) {
  CLEAVE_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, OwnJobs(client, since_unix_ms));
  if (std::ranges::count(jobs, v1::JOB_STATE_RUNNING, &v1::Job::state) > 0) return absl::OkStatus();
  std::erase_if(jobs, [](const v1::Job& job) { return job.state() != v1::JOB_STATE_QUEUED; });
  const auto next = std::ranges::min_element(jobs, {}, &v1::Job::turn);
  const int wanted = next == jobs.end() ? 1 : next->config().parallel().workers();
  if (wanted > kMaxLocalWorkers) {
    Say(absl::StrCat("parallel.workers is ", wanted, "; without a server the most is ",
                     kMaxLocalWorkers));
    return client.CancelJob(next->id()).status();
  }
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Daemon> daemons, client.ListDaemons());
  const bool enough = std::ranges::count(daemons, v1::ROLE_WORKER, &v1::Daemon::role) >= wanted;
  return enough ? absl::OkStatus() : cluster.ReplaceWorkers(wanted);
}

// The program has fetched the results that it wanted.
void ForgetJobs(const Client& client, int64_t since_unix_ms) {
  for (const v1::Job& job : OwnJobs(client, since_unix_ms).value_or(std::vector<v1::Job>())) {
    client.CancelJob(job.id()).IgnoreError();
    client.DeleteJob(job.id()).IgnoreError();
  }
}

// The Python client gives such names to the tables that it imports for itself.
void DeleteUnnamedTables(const Client& client, int64_t since_unix_ms) {
  for (const v1::Dataset& dataset : client.ListDatasets().value_or(std::vector<v1::Dataset>())) {
    const std::string& name = dataset.ref().name();
    if (name.starts_with("unnamed-table-") && dataset.created_unix_ms() >= since_unix_ms) {
      client.DeleteDataset(name).IgnoreError();
    }
  }
}

// The Python client learns of its modules only after the workers have started. So these allow any,
// but their Python is a file in a folder that only this user can write. The client puts a program
// there that checks each job's modules against its own list: see client/python/cleave/_gate.py.
absl::StatusOr<std::unique_ptr<TemporaryFolder>> MakeGate(PythonOptions& python) {
  const fs::path home = fs::absolute(CleaveHome());
  std::error_code error;
  fs::create_directories(home, error);
  if (error) return BadInput("cannot keep data in ", home.string(), ": ", error.message());
  CLEAVE_ASSIGN_OR_RETURN(auto folder, TemporaryFolder::Create(home));
  python = {.program = folder->path() / "python", .allowed_modules = {"*"}};
  return folder;
}

absl::Status ServePrivately(const Invocation& call) {
  // A process that the parent has forked may outlive it, and hold the input open.
  const pid_t parent = getppid();
  const int64_t started_unix_ms = absl::ToUnixMillis(absl::Now());
  WorkerOptions workers = call.arguments.workers;
  std::unique_ptr<TemporaryFolder> gate;
  if (call.arguments.gated) {
    CLEAVE_ASSIGN_OR_RETURN(gate, MakeGate(workers.python));
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto services,
                          Services::Open("", StoreNeed::kCache, workers, call.stop));
  services->Announce();
  LocalCluster& cluster = *services->cluster();
  CLEAVE_ASSIGN_OR_RETURN(const auto daemons, cluster.AwaitAll());
  const Answer answer = DescribeCluster(cluster.address(), daemons);
  Json json = Json::parse(answer.json);
  if (gate) json["gate"] = gate->path().filename().string();
  call.print(MakeAnswer(answer.text, json));
  const Client client(cluster.address(), call.stop.token());
  constexpr int kPollMs = 100;
  absl::Status status;
  for (pollfd input = {STDIN_FILENO, POLLIN, 0};
       status.ok() && getppid() == parent && poll(&input, 1, kPollMs) <= 0;) {
    status = ProvideWorkers(client, cluster, started_unix_ms);
  }
  ForgetJobs(client.Unstoppable(), started_unix_ms);
  DeleteUnnamedTables(client.Unstoppable(), started_unix_ms);
  return services->Blame(status);
}

}  // namespace

absl::Status UpCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  if (arguments.is_private) return ServePrivately(call);
  const fs::path home =
      fs::absolute(arguments.data.empty() ? CleaveHome() : fs::path(arguments.data));
  CLEAVE_ASSIGN_OR_RETURN(const auto lock, StoreLock::TryAcquire(home));
  if (!lock) {
    return absl::FailedPreconditionError(absl::StrCat(
        (home / "store").string(), " is in use by another process; choose another --data"));
  }
  const ClusterOptions options = {
      .listen = arguments.listen.empty() ? kDefaultCoordinatorAddress : arguments.listen,
      .coordinator_data = home / "coordinator",
      .store_data = home / "store",
      .workers = arguments.workers,
      .is_private = false,
      .security = arguments.security,
      .insecure = arguments.insecure,
      .on_worker_death = SayWorkerDied};
  CLEAVE_ASSIGN_OR_RETURN(const auto cluster, LocalCluster::Start(options, call.stop));
  lock->Announce(cluster->address());
  CLEAVE_ASSIGN_OR_RETURN(const auto daemons, cluster->AwaitAll());
  call.print(DescribeCluster(cluster->address(), daemons));
  return call.stop.WaitFor(absl::InfiniteDuration());
}

}  // namespace cleave
