// How the coordinator deletes, compacts and backs up without taking anything from a job.

#include <algorithm>

#include "common/path_copy.h"
#include "common/status.h"
#include "server/coordinator.h"

namespace cleave {
namespace {

// For this long after a read, a version is not freed unasked.
constexpr std::chrono::hours kReadKeeps{1};

}  // namespace

absl::Status Coordinator::DeleteJob(const std::string& job_id, const Abandoned& abandoned) {
  absl::Status known = jobs_->Get(job_id).status();
  const absl::StatusOr<v1::Daemon> found = AwaitStore([&] { return !known.ok() || abandoned(); });
  if (!found.ok()) return known.ok() ? found.status() : known;
  const v1::Daemon& store = *found;
  if (!known.ok()) {
    CLEAVE_ASSIGN_OR_RETURN(const bool is_lost, cluster_.HasResults(store, job_id));
    if (!is_lost) return known;
  }
  const std::lock_guard deleting(deletion_mutex_);
  std::unique_lock lock(mutex_);
  CLEAVE_RETURN_IF_ERROR(CheckEnded(lock, [&](const v1::Job& job) { return job.id() == job_id; }));
  requested_.erase(job_id);
  lock.unlock();
  // The job goes last, so that a deletion that is cut short can be repeated.
  CLEAVE_RETURN_IF_ERROR(cluster_.DeleteCheckpoint(store, job_id));
  CLEAVE_RETURN_IF_ERROR(cluster_.DeleteResults(store, job_id));
  return known.ok() ? jobs_->Erase(job_id) : absl::OkStatus();
}

absl::Status Coordinator::DeleteDataset(const std::string& name, const Abandoned& abandoned) {
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned));
  const std::lock_guard deleting(deletion_mutex_);
  std::unique_lock lock(mutex_);
  const auto uses_it = [&](const v1::Job& job) { return job.config().dataset().name() == name; };
  CLEAVE_RETURN_IF_ERROR(Annotate(CheckEnded(lock, uses_it), "the dataset is in use"));
  lock.unlock();
  return cluster_.DeleteDataset(store, name);
}

absl::Status Coordinator::CheckEnded(std::unique_lock<std::mutex>& lock,
                                     const std::function<bool(const v1::Job&)>& chosen) {
  for (const v1::JobState state : {v1::JOB_STATE_RUNNING, v1::JOB_STATE_QUEUED}) {
    for (const v1::Job& job : jobs_->InState(state)) {
      if (!chosen(job)) continue;
      return absl::FailedPreconditionError(
          absl::StrCat(job.id(), " is ", StateName(state), "; cancel it, or wait for it to end"));
    }
  }
  changed_.wait(lock, [&] {
    return std::ranges::none_of(active_, [&](const auto& entry) {
      const absl::StatusOr<v1::Job> job = jobs_->Get(entry.first);
      return job.ok() && chosen(*job);
    });
  });
  return absl::OkStatus();
}

void Coordinator::NoteRead(const v1::DatasetRef& dataset) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (read_at_.insert_or_assign({dataset.name(), dataset.version()}, now).second) {
    std::erase_if(read_at_, [now](const auto& read) { return now - read.second > kReadKeeps; });
  }
}

absl::StatusOr<v1::CompactDatasetResponse> Coordinator::Compact(v1::CompactDatasetRequest request,
                                                                const Abandoned& abandoned) {
  CLEAVE_ASSIGN_OR_RETURN(const v1::Daemon store, AwaitStore(abandoned, Shards::kAll));
  std::unique_lock one_at_a_time(compaction_mutex_, std::try_to_lock);
  if (!one_at_a_time && request.if_it_pays()) return v1::CompactDatasetResponse();
  if (!one_at_a_time) one_at_a_time.lock();
  {
    // No job is between finding its version and being recorded.
    const std::lock_guard deleting(deletion_mutex_);
    v1::DatasetRef latest;
    latest.set_name(request.name());
    CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, cluster_.GetDataset(store, latest));
    request.add_keep(dataset.ref().version());
    // Otherwise every rewrite of a path's files would leave another copy while its job is kept.
    const bool with_succeeded = !CopiedPath(dataset.fingerprint());
    for (const int64_t version : jobs_->VersionsUsed(request.name(), with_succeeded))
      request.add_keep(version);
    const std::lock_guard lock(mutex_);
    for (const auto& [read, time] : read_at_) {
      if (request.if_it_pays() && read.first == request.name() &&
          Clock::now() - time < kReadKeeps) {
        request.add_keep(read.second);
      }
    }
    compacting_ = request;
  }
  absl::StatusOr<v1::CompactDatasetResponse> compacted = cluster_.CompactDataset(store, request);
  const std::lock_guard lock(mutex_);
  compacting_.reset();
  changed_.notify_all();
  return compacted;
}

absl::StatusOr<v1::Dataset> Coordinator::GetLastingDataset(const v1::Daemon& store,
                                                           const v1::DatasetRef& ref,
                                                           const Abandoned& abandoned) {
  std::unique_lock lock(mutex_);
  const std::optional<v1::CompactDatasetRequest> compacting = compacting_;
  lock.unlock();
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset dataset, cluster_.GetDataset(store, ref));
  if (!compacting || compacting->name() != ref.name() ||
      std::ranges::count(compacting->keep(), dataset.ref().version()) > 0) {
    return dataset;
  }
  lock.lock();
  if (!WaitUntil(changed_, lock, Clock::time_point::max(), abandoned,
                 [this] { return !compacting_; })) {
    return absl::CancelledError("the submission was cancelled");
  }
  lock.unlock();
  return cluster_.GetDataset(store, ref);
}

// The store's copy is the later one. So it has the dataset of every job in this one, and a
// checkpoint for every job that this one has as running, if that job had any.
absl::StatusOr<std::unique_ptr<BackupFiles>> Coordinator::Backup(
    absl::FunctionRef<absl::Status()> meanwhile) {
  const std::lock_guard no_deletion(deletion_mutex_);
  CLEAVE_ASSIGN_OR_RETURN(auto files, job_store_->Backup());
  CLEAVE_RETURN_IF_ERROR(meanwhile());
  return files;
}

}  // namespace cleave
