#include "client/cli/services.h"

#include "client/cli/terminal.h"
#include "common/home.h"
#include "common/status.h"

namespace cleave {

void SayWorkerDied(const std::string& how) { Say(how + "; the rest keep running"); }

absl::StatusOr<std::unique_ptr<Services>> Services::Open(const std::string& server, StoreNeed need,
                                                         const WorkerOptions& workers, Stop& stop) {
  std::unique_ptr<Services> services(new Services(stop));
  services->address_ = server;
  if (!server.empty()) return services;

  const std::filesystem::path home = std::filesystem::absolute(CleaveHome());
  CLEAVE_RETURN_IF_ERROR(services->ClaimStore(home, need));
  if (!services->address_.empty()) return services;

  if (!services->lock_) {
    // Not under /tmp, which is often memory and too small for a store.
    CLEAVE_ASSIGN_OR_RETURN(services->scratch_, TemporaryFolder::Create(home));
  }
  const std::filesystem::path& data = services->lock_ ? home : services->scratch_->path();
  CLEAVE_ASSIGN_OR_RETURN(services->cluster_,
                          LocalCluster::Start({.coordinator_data = data / "coordinator",
                                               .store_data = data / "store",
                                               .workers = workers,
                                               .on_worker_death = SayWorkerDied},
                                              stop));
  services->address_ = services->cluster_->address();
  return services;
}

absl::Status Services::ClaimStore(const std::filesystem::path& home, StoreNeed need) {
  const std::string held = (home / "store").string() + " is in use by ";
  for (bool first = true;; first = false) {
    CLEAVE_ASSIGN_OR_RETURN(lock_, StoreLock::TryAcquire(home));
    if (lock_) return absl::OkStatus();
    if (need == StoreNeed::kCache) {
      Say(held + "another process; using a temporary store");
      return absl::OkStatus();
    }
    address_ = StoreLock::AnnouncedServer(home);
    if (!address_.empty()) {
      if (need != StoreNeed::kTraining) return absl::OkStatus();
      return absl::FailedPreconditionError(
          absl::StrCat(held, "'cleave up'; to train on its datasets, add --server ", address_));
    }
    if (need == StoreNeed::kJobs) return absl::UnavailableError(held + "another process");
    if (first) Say(held + "another process; waiting for it (if that is a server, use --server)");
    CLEAVE_RETURN_IF_ERROR(stop_.WaitFor(absl::Milliseconds(50)));
  }
}

absl::Status Services::Blame(absl::Status status) const {
  if (status.ok() || !cluster_ || absl::IsInvalidArgument(status) || absl::IsNotFound(status)) {
    return status;
  }
  absl::Status cause = stop_.WaitFor(absl::Milliseconds(250));
  cause.Update(std::move(status));
  return cause;
}

}  // namespace cleave
