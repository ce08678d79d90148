#include "server/job_table.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

int64_t NowUnixMs() { return absl::ToUnixMillis(absl::Now()); }

std::string NewJobId() {
  absl::BitGen random;
  return absl::StrCat("job-", absl::Hex(absl::Uniform<uint64_t>(random) >> 16, absl::kZeroPad12));
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(JobStore& store) {
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store.Load());
  auto table = absl::WrapUnique(new JobTable(store));
  for (const v1::Job& job : jobs) {
    table->Append(job);
    if (job.state() == v1::JOB_STATE_RUNNING) {
      table->Fail(job.id(), "the coordinator stopped while the job was running");
    }
  }
  return table;
}

absl::StatusOr<v1::Job> JobTable::Add(const v1::JobConfig& config, int64_t total_steps) {
  v1::Job job;
  job.set_id(NewJobId());
  *job.mutable_config() = config;
  job.set_state(v1::JOB_STATE_QUEUED);
  job.mutable_progress()->set_total_steps(total_steps);
  const std::lock_guard lock(mutex_);
  job.set_submitted_unix_ms(NowUnixMs());
  CLEAVE_RETURN_IF_ERROR(store_.Put(entries_.size(), job));
  Append(job);
  return job;
}

absl::StatusOr<v1::Job> JobTable::Apply(const std::string& id, JobEvent event) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const size_t number, Find(id));
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, Advance(entries_[number].job, event, NowUnixMs()));
  CLEAVE_RETURN_IF_ERROR(store_.Put(number, job));
  LOG(INFO) << id << " is " << StateName(job.state());
  Replace(number, job);
  return job;
}

void JobTable::Fail(const std::string& id, std::string_view error) {
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<size_t> number = Find(id);
  if (!number.ok()) return;
  absl::StatusOr<v1::Job> job = Advance(entries_[*number].job, JobEvent::kFail, NowUnixMs(), error);
  if (!job.ok()) return;
  LOG(WARNING) << id << " failed: " << absl::Utf8SafeCHexEscape(error);
  if (const absl::Status saved = store_.Put(*number, *job); !saved.ok()) LOG(ERROR) << saved;
  Replace(*number, *std::move(job));
}

void JobTable::Report(const std::string& id, const std::string& activity,
                      const v1::Progress* progress) {
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<size_t> number = Find(id);
  if (!number.ok()) return;
  v1::Job job = entries_[*number].job;
  if (IsFinal(job.state()) || (progress == nullptr && job.activity() == activity)) return;
  job.set_activity(activity);
  if (progress != nullptr) *job.mutable_progress() = *progress;
  Replace(*number, std::move(job));
}

absl::StatusOr<v1::Job> JobTable::Get(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const size_t number, Find(id));
  return entries_[number].job;
}

std::vector<v1::Job> JobTable::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Job> jobs;
  jobs.reserve(entries_.size());
  for (const Entry& entry : entries_) jobs.push_back(entry.job);
  return jobs;
}

std::vector<v1::Job> JobTable::Queued() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Job> jobs;
  for (const Entry& entry : entries_) {
    if (entry.job.state() == v1::JOB_STATE_QUEUED) jobs.push_back(entry.job);
  }
  return jobs;
}

int64_t JobTable::Count(v1::JobState state) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(entries_, state, [](const Entry& entry) { return entry.job.state(); });
}

absl::Status JobTable::Watch(const std::string& id, const Abandoned& abandoned,
                             const std::function<bool(const v1::Job&)>& send) const {
  std::unique_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const size_t number, Find(id));
  Entry sent{{}, -1};
  while (WaitUntil(changed_, lock, Clock::time_point::max(), abandoned,
                   [&] { return entries_[number].revision != sent.revision; })) {
    sent = entries_[number];
    lock.unlock();
    if (!send(sent.job)) break;
    if (IsFinal(sent.job.state())) return absl::OkStatus();
    lock.lock();
  }
  return absl::CancelledError("the watch was cancelled");
}

absl::StatusOr<size_t> JobTable::Find(const std::string& id) const {
  const auto found = numbers_.find(id);
  if (found != numbers_.end()) return found->second;
  return absl::NotFoundError(absl::StrCat("there is no job '", absl::Utf8SafeCHexEscape(id), "'"));
}

void JobTable::Append(v1::Job job) {
  numbers_[job.id()] = entries_.size();
  entries_.push_back({std::move(job)});
}

void JobTable::Replace(size_t number, v1::Job job) {
  entries_[number].job = std::move(job);
  ++entries_[number].revision;
  changed_.notify_all();
}

}  // namespace cleave
