#include "client/local/cluster.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "client/client.h"
#include "client/proxy.h"
#include "common/device/cgroup.h"
#include "common/status.h"

namespace cleave {
namespace {

// Long enough to load the CUDA libraries from a cold disk.
constexpr absl::Duration kStartLimit = absl::Minutes(2);
constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

bool Computes(const std::string& role) { return role == "worker" || role == "sampler"; }

// Where this machine reaches a daemon that was told `listen` and reported `reported`.
std::string LocalAddress(const std::string& listen, const std::string& reported) {
  if (!listen.starts_with("0.0.0.0:") && !listen.starts_with("[::]:")) return reported;
  return "127.0.0.1" + reported.substr(reported.rfind(':'));
}

void AddPythonFlags(const PythonOptions& python, std::vector<std::string>& flags) {
  if (!python.program.empty()) flags.push_back("--python=" + python.program);
  for (const std::string& name : python.allowed_modules) flags.push_back("--allow-module=" + name);
  for (const std::string& path : python.module_paths) flags.push_back("--module-path=" + path);
}

absl::Status TooSlow(const std::string& name, std::string_view to_do) {
  return absl::DeadlineExceededError(
      absl::StrCat(name, " did not ", to_do, " within ", absl::FormatDuration(kStartLimit)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalCluster>> LocalCluster::Start(ClusterOptions options,
                                                                  Stop& stop) {
  std::unique_ptr<LocalCluster> cluster(new LocalCluster(std::move(options), stop));
  const ClusterOptions& chosen = cluster->options_;
  NeverUseProxy();
  DefaultToCondaPython();
  // Any user of this machine can reach private workers, so they allow only what the command needs.
  if (chosen.is_private) unsetenv("CLEAVE_ALLOW_MODULES");
  PassOnSecurity(chosen.security);
  CLEAVE_RETURN_IF_ERROR(UseSecurity(chosen.security, /*serves=*/true));
  std::vector<std::string> flags = {"--listen", chosen.listen, "--data", chosen.coordinator_data};
  if (chosen.insecure) flags.emplace_back("--insecure");
  // Nothing restarts a private cluster's workers, so a job should fail at once if one dies.
  if (chosen.is_private && chosen.workers.count > 0) {
    flags.insert(flags.end(), {"--replacement-wait", "0", "--recovery-limit", "0"});
  }
  // The coordinator goes first, as only it knows which port was free. The rest start together.
  CLEAVE_RETURN_IF_ERROR(cluster->Launch("coordinator", "coordinator", std::move(flags)));
  CLEAVE_ASSIGN_OR_RETURN(const DaemonInfo coordinator,
                          cluster->AwaitListening(cluster->members_[0]));
  cluster->address_ = LocalAddress(chosen.listen, coordinator.address);
  CLEAVE_RETURN_IF_ERROR(cluster->Launch("store", "store", {"--data", chosen.store_data}));
  CLEAVE_RETURN_IF_ERROR(cluster->LaunchWorkers());
  CLEAVE_RETURN_IF_ERROR(cluster->AwaitRegistered(cluster->members_[1]));
  CLEAVE_ASSIGN_OR_RETURN(const DaemonInfo store, cluster->AwaitListening(cluster->members_[1]));
  cluster->store_address_ = store.address;
  return cluster;
}

LocalCluster::~LocalCluster() {
  if (members_.empty()) return;
  // The coordinator ends first: it has its jobs checkpoint before it exits, and for that they need
  // the other daemons.
  members_.front().process->End(options_.is_private ? SIGKILL : SIGTERM);
  members_.front().process.reset();
  members_.erase(members_.begin());
  // A database that is closed in good order opens faster the next time.
  for (const Member& member : members_) {
    if (!Computes(member.role)) member.process->End(SIGTERM);
  }
  EndWorkers();
}

void LocalCluster::EndWorkers() {
  for (const Member& member : members_) {
    if (Computes(member.role)) member.process->End(SIGKILL);
  }
}

absl::Status LocalCluster::ReplaceWorkers(int count) {
  // Not killed, so that they give up their leases.
  for (const Member& member : members_) {
    if (Computes(member.role)) member.process->End(SIGTERM);
  }
  std::erase_if(members_, [](const Member& member) { return Computes(member.role); });
  all_registered_ = false;
  options_.workers.count = count;
  CLEAVE_RETURN_IF_ERROR(LaunchWorkers());
  return AwaitAll().status();
}

absl::StatusOr<std::vector<DaemonInfo>> LocalCluster::AwaitAll() {
  std::vector<DaemonInfo> daemons;
  for (const Member& member : members_) {
    if (member.role != "coordinator") CLEAVE_RETURN_IF_ERROR(AwaitRegistered(member));
    CLEAVE_ASSIGN_OR_RETURN(daemons.emplace_back(), AwaitListening(member));
  }
  all_registered_ = true;
  return daemons;
}

absl::Status LocalCluster::Launch(const std::string& role, const std::string& name,
                                  std::vector<std::string> flags) {
  CLEAVE_ASSIGN_OR_RETURN(const std::filesystem::path program, DaemonProgram(role));
  flags.insert(flags.begin(), program);
  if (role != "coordinator") flags.insert(flags.end(), {"--coordinator", address_});
  if (options_.is_private) flags.insert(flags.end(), {"--private", "--quiet", "--metrics", "off"});
  const auto on_death = [this, name, expendable = Computes(role)](const std::string& how,
                                                                  bool bad_input) {
    const std::string message = absl::StrCat(name, " ", how);
    if (expendable && all_registered_ && options_.on_worker_death) {
      options_.on_worker_death(message);
    } else {
      stop_.Request(bad_input ? BadInput(message) : absl::UnavailableError(message));
    }
  };
  CLEAVE_ASSIGN_OR_RETURN(auto process, ChildProcess::Start(std::move(flags), on_death));
  members_.push_back({name, role, std::move(process)});
  return absl::OkStatus();
}

absl::Status LocalCluster::LaunchWorkers() {
  const WorkerOptions& workers = options_.workers;
  for (int index = 0; index < workers.count; ++index) {
    const std::string pair = absl::StrCat(pairs_started_++);
    const int threads =
        workers.threads > 0 ? workers.threads : std::max(1, UsableCores() / workers.count);
    std::vector<std::string> flags = {"--pair", pair, "--threads", absl::StrCat(threads)};
    if (!workers.devices.empty()) {
      flags.insert(flags.end(), {"--device", workers.devices[index % workers.devices.size()]});
    }
    if (workers.separate_samplers) {
      CLEAVE_RETURN_IF_ERROR(Launch("sampler", "sampler-" + pair, flags));
    } else {
      flags.emplace_back("--with-sampler");
    }
    AddPythonFlags(workers.python, flags);
    CLEAVE_RETURN_IF_ERROR(Launch("worker", "worker-" + pair, flags));
  }
  return absl::OkStatus();
}

absl::StatusOr<DaemonInfo> LocalCluster::AwaitListening(const Member& member) const {
  const absl::Time deadline = absl::Now() + kStartLimit;
  while (absl::Now() < deadline) {
    CLEAVE_RETURN_IF_ERROR(stop_.cause());
    const std::optional<std::string> line = member.process->FirstLine(kPollInterval);
    if (!line) continue;
    const auto said = nlohmann::json::parse(*line, nullptr, /*allow_exceptions=*/false);
    if (!said.contains("address")) {
      return absl::InternalError(absl::StrCat(member.name, " gave no address, but: ", *line));
    }
    return DaemonInfo{member.name, member.role, said.value("address", ""),
                      said.value("metrics", ""), member.process->pid()};
  }
  return TooSlow(member.name, "start listening");
}

absl::Status LocalCluster::AwaitRegistered(const Member& member) const {
  CLEAVE_ASSIGN_OR_RETURN(const DaemonInfo info, AwaitListening(member));
  const int roles = member.role == "worker" && !options_.workers.separate_samplers ? 2 : 1;
  const Client client(address_, stop_.token());
  const absl::Time deadline = absl::Now() + kStartLimit;
  while (absl::Now() < deadline) {
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Daemon> daemons, client.ListDaemons());
    if (std::ranges::count(daemons, info.address, &v1::Daemon::address) >= roles) {
      return absl::OkStatus();
    }
    CLEAVE_RETURN_IF_ERROR(stop_.WaitFor(kPollInterval));
  }
  return TooSlow(member.name, "register with the coordinator");
}

}  // namespace cleave
