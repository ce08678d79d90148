#include "server/coordinator.h"

#include <prometheus/metric_family.h>

#include <set>

#include "tests/server/fixtures.h"

namespace cleave {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Holds one dataset under every name but "missing". An attempt runs until its test ends it.
class FakeCluster final : public Cluster {
 public:
  absl::StatusOr<v1::Dataset> GetDataset(const v1::Daemon&, const v1::DatasetRef& ref) override {
    if (ref.name() == "missing") return absl::NotFoundError("no such dataset");
    v1::Dataset dataset;
    dataset.mutable_ref()->set_name(ref.name());
    dataset.mutable_ref()->set_version(4);
    v1::VertexType& vertices = *dataset.add_vertex_types();
    vertices.set_feature_width(1);
    vertices.mutable_splits()->set_train(ref.name() == "unlabelled" ? 0 : 2000);
    return dataset;
  }

  absl::Status Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                   const ProgressSink& sink) override {
    v1::Progress progress;
    progress.set_step(3);
    sink("training", &progress);
    Change([&] { started_[plan.attempt.job_id()] = {plan, &monitor}; });
    return monitor.Await(1);
  }

  absl::Status Discard(const v1::Daemon&, const v1::Attempt& attempt,
                       const std::stop_token&) override {
    Change([&] { discarded_.insert(attempt.job_id()); });
    return absl::OkStatus();
  }

  // Waits for the job to start, and returns the names of its workers.
  std::vector<std::string> Workers(const std::string& id) {
    std::vector<std::string> names;
    for (const v1::Daemon& worker : Started(id).plan.workers) names.push_back(worker.name());
    return names;
  }

  // Ends the job's attempt with this outcome at rank 0.
  void End(const std::string& id, const absl::Status& outcome) {
    const Attempt attempt = Started(id);
    attempt.monitor->Report(attempt.plan.workers.front(), outcome);
  }

  bool AwaitDiscard(const std::string& id) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [&] { return discarded_.contains(id); });
  }

 private:
  struct Attempt {
    AttemptPlan plan;
    AttemptMonitor* monitor = nullptr;
  };
  static constexpr std::chrono::seconds kPatience{60};

  void Change(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  Attempt Started(const std::string& id) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [&] { return started_.contains(id); });
    return started_.at(id);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Attempt> started_;
  std::set<std::string> discarded_;
};

class CoordinatorTest : public ::testing::Test {
 protected:
  CoordinatorTest() { Restart(); }

  void Restart() {
    coordinator.reset();
    coordinator = Coordinator::Open(folder.path(), cluster, metrics).value();
    Register(MakeDaemon(v1::ROLE_STORE));
  }

  void Register(const v1::Daemon& daemon) { ASSERT_TRUE(coordinator->RenewLease(daemon).ok()); }

  void AddPair(const std::string& pair) {
    Register(MakeDaemon(v1::ROLE_WORKER, pair));
    Register(MakeDaemon(v1::ROLE_SAMPLER, pair));
  }

  absl::StatusOr<v1::Job> TrySubmit(const std::string& dataset, int workers = 1) {
    v1::JobConfig config;
    config.mutable_dataset()->set_name(dataset);
    config.mutable_parallel()->set_workers(workers);
    return coordinator->Submit(config, Never);
  }

  std::string Submit(int workers = 1) { return TrySubmit("graph", workers).value().id(); }
  v1::Job Get(const std::string& id) { return coordinator->jobs().Get(id).value(); }

  v1::Job AwaitEnd(const std::string& id) {
    EXPECT_TRUE(coordinator->jobs().Watch(id, Never, [](const v1::Job&) { return true; }).ok());
    return Get(id);
  }

  double Gauge(const std::string& name, const std::string& label) {
    for (const prometheus::MetricFamily& family : metrics.Collect()) {
      for (const prometheus::ClientMetric& metric : family.metric) {
        if (family.name == name && metric.label.at(0).value == label) return metric.gauge.value;
      }
    }
    return -1;
  }

  TemporaryFolder folder;
  FakeCluster cluster;
  prometheus::Registry metrics;
  std::unique_ptr<Coordinator> coordinator;
};

TEST_F(CoordinatorTest, SubmitCompletesTheJobAndPinsItsDataset) {
  const v1::Job job = TrySubmit("graph").value();
  EXPECT_EQ(job.state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(job.activity(), "waiting for 1 worker: 0 free of 0 registered");
  EXPECT_EQ(job.config().dataset().version(), 4);
  EXPECT_EQ(job.config().model().type(), "sage");
  EXPECT_EQ(job.progress().total_steps(), 20);
}

TEST_F(CoordinatorTest, ARefusedJobIsNotKept) {
  ExpectError(TrySubmit("graph", 0).status(), StatusCode::kInvalidArgument, "parallel.workers");
  ExpectError(TrySubmit("").status(), StatusCode::kInvalidArgument, "dataset");
  ExpectError(TrySubmit("missing").status(), StatusCode::kNotFound, "no such dataset");
  ExpectError(TrySubmit("unlabelled").status(), StatusCode::kInvalidArgument, "no training");
  EXPECT_TRUE(coordinator->jobs().List().empty());
  coordinator->ReleaseLease("store", v1::ROLE_STORE);
  ExpectError(coordinator->AwaitStore(Always).status(), StatusCode::kUnavailable, "no store");
}

TEST_F(CoordinatorTest, RunsJobsSideBySideAndHandsOnTheirPairs) {
  const std::string first = Submit(2);
  const std::string second = Submit(1);
  const std::string third = Submit(2);
  for (const char* pair : {"0", "1", "2"}) AddPair(pair);
  EXPECT_THAT(cluster.Workers(first), ElementsAre("worker-0", "worker-1"));
  EXPECT_THAT(cluster.Workers(second), ElementsAre("worker-2"));
  EXPECT_EQ(Get(first).activity(), "training");
  EXPECT_EQ(Get(third).activity(), "waiting for 2 workers: 0 free of 3 registered");
  EXPECT_EQ(Gauge("cleave_coordinator_jobs", "running"), 2);
  EXPECT_EQ(Gauge("cleave_coordinator_jobs", "queued"), 1);
  EXPECT_EQ(Gauge("cleave_coordinator_daemons", "sampler"), 3);

  v1::Attempt attempt;
  attempt.set_job_id(first);
  attempt.set_number(1);
  EXPECT_TRUE(coordinator->rendezvous().Set(attempt, "k", "v").ok());
  cluster.End(first, absl::OkStatus());
  EXPECT_THAT(cluster.Workers(third), ElementsAre("worker-0", "worker-1"));
  EXPECT_EQ(Get(first).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Get(first).progress().step(), 3);
  EXPECT_TRUE(absl::IsAborted(coordinator->rendezvous().Set(attempt, "k", "v")));
  EXPECT_TRUE(absl::IsFailedPrecondition(coordinator->Cancel(first).status()));
}

TEST_F(CoordinatorTest, CancellingFreesTheQueueAndThePairs) {
  AddPair("0");
  const std::string too_large = Submit(2);
  const std::string running = Submit();
  const std::string last = Submit();
  EXPECT_EQ(coordinator->Cancel(too_large).value().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(cluster.Workers(running), ElementsAre("worker-0"));
  EXPECT_EQ(coordinator->Cancel(running).value().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(cluster.Workers(last), ElementsAre("worker-0"));
  EXPECT_TRUE(cluster.AwaitDiscard(running));
  EXPECT_EQ(coordinator->Cancel(running).value().error(), "");
}

TEST_F(CoordinatorTest, ALostDaemonFailsOnlyItsJobsByName) {
  for (const char* pair : {"0", "1", "2"}) AddPair(pair);
  const std::vector<std::string> ids = {Submit(), Submit(), Submit()};
  coordinator->ReleaseLease("sampler-0", v1::ROLE_SAMPLER);
  EXPECT_EQ(AwaitEnd(ids[0]).error(), "sampler-0 (sampler-0:1) shut down");
  EXPECT_TRUE(cluster.AwaitDiscard(ids[0]));

  v1::Daemon restarted = MakeDaemon(v1::ROLE_WORKER, "1");
  restarted.set_instance("another");
  Register(restarted);
  EXPECT_EQ(AwaitEnd(ids[1]).error(), "worker-1 (worker-1:1) was restarted");

  EXPECT_EQ(Get(ids[2]).state(), v1::JOB_STATE_RUNNING);
  coordinator->ReleaseLease("store", v1::ROLE_STORE);
  EXPECT_EQ(AwaitEnd(ids[2]).error(), "store (store:1) shut down");
}

TEST_F(CoordinatorTest, ADeadWorkerIsNotGivenTheNextJob) {
  AddPair("0");
  const std::string first = Submit();
  const std::string second = Submit();
  cluster.End(first, absl::UnavailableError("Socket closed"));
  EXPECT_THAT(AwaitEnd(first).error(), HasSubstr("worker-0"));
  AddPair("1");
  EXPECT_THAT(cluster.Workers(second), ElementsAre("worker-1"));
}

TEST_F(CoordinatorTest, ARestartFailsRunningJobsAndKeepsQueuedOnes) {
  AddPair("0");
  const std::string running = Submit();
  const std::string queued = Submit();
  Restart();
  EXPECT_EQ(Get(running).state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(Get(running).error(), HasSubstr("the coordinator shut down"));
  EXPECT_TRUE(cluster.AwaitDiscard(running));
  EXPECT_EQ(Get(queued).state(), v1::JOB_STATE_QUEUED);
  AddPair("1");
  EXPECT_THAT(cluster.Workers(queued), ElementsAre("worker-1"));
}

}  // namespace
}  // namespace cleave
