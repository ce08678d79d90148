#include "client/sweep/sweep_queue.h"

#include <algorithm>
#include <list>
#include <set>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/describe.h"
#include "client/cli/terminal.h"
#include "common/status.h"

namespace cleave {
namespace {

// Keeps only enough jobs in the queue to occupy every worker. So a sweep of any size fits the
// queue, other users' jobs get their turns, and a sweep that is killed leaves few behind.
class SweepQueue {
 public:
  SweepQueue(const SweepJobs& jobs, const Services& services, const Stop& stop, Sweep& sweep)
      : jobs_(jobs),
        cluster_(services.cluster()),
        stop_(stop),
        client_(services.address(), stop.token()),
        metric_(sweep.metric) {
    absl::BitGen random;
    request_prefix_ = absl::StrCat("sweep-", absl::Hex(absl::Uniform<uint64_t>(random)), "-");
    for (SweepSetting& setting : sweep.settings) {
      for (SweepRun& run : setting.runs) runs_.push_back(&run);
    }
  }

  absl::Status Run() {
    constexpr absl::Duration kPause = absl::Milliseconds(50);
    while (true) {
      CLEAVE_RETURN_IF_ERROR(ThroughOutages(client_, [this] { return Advance(); }));
      if (ended_ == std::ssize(runs_)) return absl::OkStatus();
      CLEAVE_RETURN_IF_ERROR(stop_.WaitFor(kPause));
    }
  }

  // The latest go first, or they would start on the workers that the others set free.
  void CancelRest() {
    const Client client = client_.Unstoppable();
    for (; !open_.empty(); open_.pop_back()) {
      const std::string& id = open_.back()->id;
      const absl::Status status = client.CancelJob(id).status();
      if (absl::IsFailedPrecondition(status)) {  // It has just ended by itself.
        if (const auto job = client.GetJob(id); job.ok()) open_.back()->Record(*job);
      } else if (!status.ok() && !absl::IsNotFound(status)) {
        Say(absl::StrCat("could not cancel ", open_.size(), " jobs: ", status.message()));
        return;
      }
      if (cluster_ != nullptr) client.DeleteJob(id).IgnoreError();
    }
  }

 private:
  absl::Status Advance() {
    CLEAVE_RETURN_IF_ERROR(Collect());
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Daemon> daemons, client_.ListDaemons());
    const int64_t workers = CountWorkersForJobs(daemons);
    most_workers_seen_ = std::max(most_workers_seen_, workers);
    // Nothing else restarts private workers, and the queued jobs would wait for them without end.
    if (cluster_ != nullptr && running_ == 0 && !open_.empty() && workers < jobs_.most_workers()) {
      return cluster_->ReplaceWorkers(
          static_cast<int>(std::max<int64_t>(most_workers_seen_, jobs_.most_workers())));
    }
    constexpr int64_t kLeastOpen = 8;
    while (next_ < std::ssize(runs_) && std::ssize(open_) < std::max(kLeastOpen, 2 * workers) &&
           absl::Now() >= retry_at_) {
      CLEAVE_RETURN_IF_ERROR(SubmitNext());
    }
    return absl::OkStatus();
  }

  absl::Status SubmitNext() {
    CLEAVE_RETURN_IF_ERROR(stop_.cause());
    v1::SubmitJobRequest request = jobs_.Request(next_);
    request.set_request_id(absl::StrCat(request_prefix_, next_));
    // Interrupting this call could leave a job queued whose id nobody knows.
    const absl::StatusOr<v1::Job> job =
        client_.Unstoppable().SubmitJob(request, jobs_.WeightsOf(next_));
    const absl::Status& status = job.status();
    if (absl::IsResourceExhausted(status) && absl::StrContains(status.message(), "queue is full")) {
      if (open_.empty()) SayOnce("waiting, since " + std::string(status.message()));
      retry_at_ = absl::Now() + absl::Seconds(1);
      return absl::OkStatus();
    }
    // Any other error would meet every later run too.
    if (!absl::IsInvalidArgument(status) && !absl::IsNotFound(status)) {
      CLEAVE_RETURN_IF_ERROR(status);
    }
    SweepRun& run = *runs_[next_++];
    if (!job.ok()) {
      Conclude(run, FailedJob(status));
      return absl::OkStatus();
    }
    run.id = job->id();
    open_.push_back(&run);
    for (const std::string& warning : job->warnings()) SayOnce("warning: " + warning);
    return absl::OkStatus();
  }

  absl::Status Collect() {
    running_ = 0;
    std::string waiting_for;
    for (auto run = open_.begin(); run != open_.end();) {
      absl::StatusOr<v1::Job> job = client_.GetJob((*run)->id);
      if (absl::IsNotFound(job.status())) job = FailedJob(job.status());
      CLEAVE_RETURN_IF_ERROR(job.status());
      if (job->state() == v1::JOB_STATE_RUNNING || job->state() == v1::JOB_STATE_QUEUED) {
        running_ += job->state() == v1::JOB_STATE_RUNNING ? 1 : 0;
        if (waiting_for.empty()) waiting_for = job->activity();
        ++run;
        continue;
      }
      Conclude(**run, *job);
      if (cluster_ != nullptr) client_.Unstoppable().DeleteJob((*run)->id).IgnoreError();
      run = open_.erase(run);
      retry_at_ = absl::InfinitePast();
    }
    if (running_ == 0 && !waiting_for.empty()) SayOnce(waiting_for);
    ShowLiveLine(absl::StrCat(ended_, " of ", runs_.size(), " runs done, ", running_, " running"));
    return absl::OkStatus();
  }

  static v1::Job FailedJob(const absl::Status& cause) {
    v1::Job job;
    job.set_state(v1::JOB_STATE_FAILED);
    job.set_error(cause.message());
    return job;
  }

  void Conclude(SweepRun& run, const v1::Job& job) {
    run.Record(job);
    const std::string outcome =
        run.has_score() ? absl::StrCat("val ", metric_, " ", FormatScore(metric_, *run.val_score))
                        : "failed: " + OneLine(run.error);
    Say(absl::StrCat("[", ++ended_, "/", runs_.size(), "] ", run.name, ": ", outcome));
  }

  void SayOnce(const std::string& sentence) {
    if (said_.insert(sentence).second) Say(sentence);
  }

  const SweepJobs& jobs_;
  LocalCluster* const cluster_;  // Null on a server.
  const Stop& stop_;
  const Client client_;
  const std::string metric_;
  std::string request_prefix_;
  std::vector<SweepRun*> runs_;  // By number.
  int64_t next_ = 0;             // The first that has not been submitted.
  std::list<SweepRun*> open_;    // Those that are queued or running.
  int64_t running_ = 0;
  int64_t ended_ = 0;
  int64_t most_workers_seen_ = 0;
  absl::Time retry_at_ = absl::InfinitePast();  // After the queue was full.
  std::set<std::string> said_;
};

}  // namespace

absl::Status RunThroughQueue(const SweepJobs& jobs, const Services& services, const Stop& stop,
                             Sweep& sweep) {
  SweepQueue queue(jobs, services, stop, sweep);
  absl::Status status = queue.Run();
  ShowLiveLine("");
  queue.CancelRest();
  return status;
}

}  // namespace cleave
