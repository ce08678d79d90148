#include "server/job_table.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "common/job/queue_limits.h"
#include "common/job/validation/complete_config.h"
#include "common/rpc/paging.h"
#include "common/status.h"

namespace cleave {
namespace {

int64_t NowUnixMs() { return absl::ToUnixMillis(absl::Now()); }

}  // namespace

std::string NewJobId() {
  absl::BitGen random;
  return absl::StrCat("job-", absl::Hex(absl::Uniform<uint64_t>(random) >> 16, absl::kZeroPad12));
}

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(JobStore& store) {
  CLEAVE_ASSIGN_OR_RETURN(const auto jobs, store.Load());
  auto table = absl::WrapUnique(new JobTable(store));
  for (auto [number, job] : jobs) {
    // It may have been stored before some key existed.
    *job.mutable_config() = CompleteJobConfig(job.config()).value_or(job.config());
    table->Set(number, std::move(job));
  }
  return table;
}

absl::StatusOr<v1::Job> JobTable::Add(v1::Job job, const JobInputs& inputs) {
  job.set_id(NewJobId());
  job.set_state(v1::JOB_STATE_QUEUED);
  const std::lock_guard lock(mutex_);
  job.set_submitted_unix_ms(NowUnixMs());
  job.set_turn(NextTurn());
  const uint64_t number = entries_.empty() ? 0 : entries_.rbegin()->first + 1;
  CLEAVE_RETURN_IF_ERROR(store_.Put(number, job, inputs));
  Set(number, job);
  return job;
}

absl::StatusOr<v1::Job> JobTable::Apply(const std::string& id, JobEvent event, int workers) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
  CLEAVE_ASSIGN_OR_RETURN(v1::Job job, Advance(entries_[number].job, event, NowUnixMs()));
  if (event == JobEvent::kResume) job.set_turn(NextTurn());
  if (workers > 0) job.set_active_workers(workers);
  CLEAVE_RETURN_IF_ERROR(store_.Put(number, job));
  LOG(INFO) << id << " is " << StateName(job.state());
  Set(number, job);
  return job;
}

absl::Status JobTable::Note(const std::string& id, const std::function<void(v1::Job&)>& change) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
  v1::Job job = entries_[number].job;
  change(job);
  CLEAVE_RETURN_IF_ERROR(store_.Put(number, job));
  Set(number, std::move(job));
  return absl::OkStatus();
}

void JobTable::Fail(const std::string& id, std::string_view error) {
  LOG(WARNING) << id << " failed: " << absl::Utf8SafeCHexEscape(error);
  Force(id, JobEvent::kFail, error);
}

void JobTable::NoteFault(const std::string& id, std::string_view fault) {
  LOG(WARNING) << id << " was interrupted: " << absl::Utf8SafeCHexEscape(fault);
  Force(id, JobEvent::kInterrupt, fault);
}

void JobTable::Force(const std::string& id, JobEvent event, std::string_view cause) {
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<uint64_t> number = Find(id);
  if (!number.ok()) return;
  absl::StatusOr<v1::Job> job = Advance(entries_[*number].job, event, NowUnixMs(), cause);
  if (!job.ok()) return;
  if (const absl::Status saved = store_.Put(*number, *job); !saved.ok()) LOG(ERROR) << saved;
  Set(*number, *std::move(job));
}

void JobTable::Report(const std::string& id, const std::string& activity,
                      const v1::Progress* progress) {
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<uint64_t> number = Find(id);
  if (!number.ok()) return;
  Entry& entry = entries_[*number];
  const bool ended = IsFinal(entry.job.state());
  if (ended && entry.job.state() != v1::JOB_STATE_CANCELLED) return;
  if (progress == nullptr && entry.job.activity() == activity) return;
  if (!ended) entry.job.set_activity(activity);
  const int64_t earlier_checkpoint = entry.job.progress().checkpoint_step();
  if (progress != nullptr) *entry.job.mutable_progress() = *progress;
  // Progress is otherwise saved with the next change of state. A job that has ended has none, and
  // nor has one whose command is killed.
  const bool is_private = entry.job.request_id().starts_with(kPrivateMark);
  if (progress != nullptr &&
      (ended || (is_private && progress->checkpoint_step() != earlier_checkpoint))) {
    if (const absl::Status saved = store_.Put(*number, entry.job); !saved.ok()) LOG(ERROR) << saved;
  }
  ++entry.revision;
  changed_.notify_all();
}

absl::Status JobTable::Erase(const std::string& id) {
  std::unique_lock lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
  CLEAVE_RETURN_IF_ERROR(store_.Erase(number));
  const v1::Job& job = entries_[number].job;
  by_state_[job.state()].erase({job.turn(), number});
  by_request_.erase(job.request_id());
  by_id_.erase(id);
  entries_.erase(number);
  changed_.notify_all();
  lock.unlock();
  const absl::Status reclaimed = store_.Reclaim(number);
  LOG_IF(WARNING, !reclaimed.ok()) << "its model stays until a later compaction: " << reclaimed;
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobTable::Get(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
  return entries_.at(number).job;
}

absl::StatusOr<JobInputs> JobTable::Inputs(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
  return store_.Inputs(number);
}

absl::Status JobTable::DropModelBlocks(const std::string& id) {
  const absl::StatusOr<JobInputs> inputs = Inputs(id);
  if (absl::IsNotFound(inputs.status())) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(inputs.status());
  const ModelBlocks& blocks = inputs->model.blocks();
  return blocks.count > 0 ? store_.DropBlocks(blocks.id) : absl::OkStatus();
}

std::optional<v1::Job> JobTable::FindRequest(const std::string& request_id) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_request_.find(request_id);
  if (found == by_request_.end()) return std::nullopt;
  return entries_.at(found->second).job;
}

absl::StatusOr<v1::ListJobsResponse> JobTable::List(const v1::ListJobsRequest& request) const {
  // A page's token is its first job's number.
  uint64_t first = 0;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &first)) {
    return BadInput("the page token is not one that a listing of jobs gave");
  }
  const std::lock_guard lock(mutex_);
  v1::ListJobsResponse page;
  PageBudget budget(request.page_size());
  auto entry = entries_.lower_bound(first);
  for (; entry != entries_.end() && !budget.IsFull(); ++entry) {
    budget.Take((*page.add_jobs() = entry->second.job).ByteSizeLong());
  }
  if (entry != entries_.end()) page.set_next_page_token(absl::StrCat(entry->first));
  return page;
}

std::set<int64_t> JobTable::VersionsUsed(const std::string& dataset, bool with_succeeded) const {
  const std::lock_guard lock(mutex_);
  std::set<int64_t> versions;
  for (const auto& [number, entry] : entries_) {
    if (!with_succeeded && entry.job.state() == v1::JOB_STATE_SUCCEEDED) continue;
    const v1::DatasetRef& used = entry.job.config().dataset();
    if (used.name() == dataset) versions.insert(used.version());
  }
  return versions;
}

std::vector<v1::Job> JobTable::InState(v1::JobState state) const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Job> jobs;
  for (const auto& [turn, number] : by_state_[state]) jobs.push_back(entries_.at(number).job);
  return jobs;
}

int64_t JobTable::Count(v1::JobState state) const {
  const std::lock_guard lock(mutex_);
  return std::ssize(by_state_[state]);
}

absl::Status JobTable::Watch(const std::string& id, const Abandoned& abandoned,
                             const std::function<bool(const v1::Job&)>& send) const {
  std::unique_lock lock(mutex_);
  Entry sent{{}, -1};
  const auto has_news = [&] {
    return !by_id_.contains(id) || entries_.at(by_id_.at(id)).revision != sent.revision;
  };
  while (WaitUntil(changed_, lock, Clock::time_point::max(), abandoned, has_news)) {
    CLEAVE_ASSIGN_OR_RETURN(const uint64_t number, Find(id));
    sent = entries_.at(number);
    lock.unlock();
    if (!send(sent.job)) break;
    if (IsFinal(sent.job.state())) return absl::OkStatus();
    lock.lock();
  }
  return absl::CancelledError("the watch was cancelled");
}

absl::StatusOr<uint64_t> JobTable::Find(const std::string& id) const {
  const auto found = by_id_.find(id);
  if (found != by_id_.end()) return found->second;
  return absl::NotFoundError(absl::StrCat("there is no job '", absl::Utf8SafeCHexEscape(id), "'"));
}

int64_t JobTable::NextTurn() const { return std::max(NowUnixMs(), last_turn_ + 1); }

void JobTable::Set(uint64_t number, v1::Job job) {
  Entry& entry = entries_[number];
  by_state_[entry.job.state()].erase({entry.job.turn(), number});
  by_request_.erase(entry.job.request_id());
  by_state_.at(job.state()).emplace(job.turn(), number);
  by_id_[job.id()] = number;
  if (!job.request_id().empty()) by_request_[job.request_id()] = number;
  last_turn_ = std::max(last_turn_, job.turn());
  entry.job = std::move(job);
  ++entry.revision;
  changed_.notify_all();
}

}  // namespace cleave
