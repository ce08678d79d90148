#pragma once

// Where a command gets its daemons. Without a server, it starts private ones, on the store under
// CLEAVE_HOME, which one process at a time may hold.

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/local/child_process.h"
#include "client/local/cluster.h"
#include "client/local/store_lock.h"

namespace cleave {

void SayWorkerDied(const std::string& how);

// What a command needs of the store under CLEAVE_HOME, which decides what it does when another
// process holds that store.
enum class StoreNeed {
  kCache,     // Takes a temporary store instead.
  kDatasets,  // Waits for it, or goes through the `cleave up` that holds it.
  kJobs,      // Goes through `cleave up` too, but does not wait.
  kTraining,  // Waits for it, but does not queue a job on a server that the user did not name.
};

// The services that one command talks to: a server that runs already, or private daemons that end
// with this object.
class Services {
 public:
  // Starts private daemons if `server` is empty.
  static absl::StatusOr<std::unique_ptr<Services>> Open(const std::string& server, StoreNeed need,
                                                        const WorkerOptions& workers, Stop& stop);

  const std::string& address() const { return address_; }
  // Null unless the daemons are private.
  LocalCluster* cluster() const { return cluster_.get(); }

  // Whether what they store ends with this object.
  bool is_temporary() const { return scratch_ != nullptr; }

  // Lets other commands reach the local store through these daemons, if they hold it.
  void Announce() const {
    if (lock_) lock_->Announce(address_);
  }

  // Waits until any private workers have registered.
  absl::Status AwaitWorkers() const {
    return cluster_ ? cluster_->AwaitAll().status() : absl::OkStatus();
  }

  // A dying daemon breaks calls a moment before its death is seen. This returns that death in place
  // of the error that it caused.
  absl::Status Blame(absl::Status status) const;

 private:
  explicit Services(Stop& stop) : stop_(stop) {}
  // Takes the lock, or finds the server to use, or leaves both unset for a temporary store.
  absl::Status ClaimStore(const std::filesystem::path& home, StoreNeed need);

  Stop& stop_;
  std::string address_;
  std::unique_ptr<StoreLock> lock_;
  std::unique_ptr<TemporaryFolder> scratch_;
  std::unique_ptr<LocalCluster> cluster_;
};

}  // namespace cleave
