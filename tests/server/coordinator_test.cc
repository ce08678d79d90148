#include "server/coordinator.h"

#include <prometheus/metric_family.h>

#include <cmath>
#include <set>

#include "common/job/job_config.h"
#include "common/rpc/attempt_calls.h"
#include "common/status.h"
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
    dataset.mutable_ref()->set_version(ref.version() != 0 ? ref.version() : latest.load());
    dataset.set_created_unix_ms(imports_);
    v1::VertexType& vertices = *dataset.add_vertex_types();
    vertices.set_count(4000);
    vertices.set_feature_width(1);
    vertices.mutable_splits()->set_train(ref.name() == "unlabelled" ? 0 : 2000);
    return dataset;
  }

  absl::StatusOr<v1::SurveyDatasetResponse> SurveyDataset(
      const v1::Daemon&, const v1::SurveyDatasetRequest&) override {
    return v1::SurveyDatasetResponse();
  }

  absl::StatusOr<TrainedModel> ReadModel(const v1::Daemon&, const std::string&) override {
    return absl::NotFoundError("no results");
  }

  absl::StatusOr<ExchangeRates> MeasureInterconnect(const v1::Attempt&,
                                                    std::span<const v1::Daemon> workers,
                                                    const Abandoned&) override {
    const std::lock_guard lock(mutex_);
    measured_sizes_.push_back(workers.size());
    return interconnect_;
  }
  void SetInterconnect(const absl::StatusOr<ExchangeRates>& rates) {
    Change([&] { interconnect_ = rates; });
  }
  // How many workers each measurement so far has had.
  std::vector<size_t> MeasuredSizes() {
    const std::lock_guard lock(mutex_);
    return measured_sizes_;
  }

  absl::StatusOr<Ending> Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                             const ProgressSink& sink) override {
    v1::Progress progress;
    progress.set_step(3);
    sink("training", &progress);
    Change([&] { started_[{plan.attempt.job_id(), plan.attempt.number()}] = {plan, &monitor}; });
    CLEAVE_RETURN_IF_ERROR(monitor.Await(1));
    return Ending();
  }

  absl::Status DeleteCheckpoint(const v1::Daemon&, const std::string& id) override {
    Change([&] { deleted_.insert(id); });
    return absl::OkStatus();
  }
  absl::Status DeleteResults(const v1::Daemon&, const std::string&) override {
    return absl::OkStatus();
  }
  absl::Status DeleteDataset(const v1::Daemon&, const std::string&) override {
    ++imports_;
    return absl::OkStatus();
  }
  absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(
      const v1::Daemon&, const v1::CompactDatasetRequest& request) override {
    kept = {request.keep().begin(), request.keep().end()};
    return v1::CompactDatasetResponse();
  }
  absl::StatusOr<bool> HasResults(const v1::Daemon&, const std::string&) override { return false; }

  std::atomic<int64_t> latest = 4;
  std::set<int64_t> kept;  // By the latest compaction.

  // Waits for an attempt of the job to start, and returns the names of its workers.
  std::vector<std::string> Workers(const std::string& id, int number = 1) {
    std::vector<std::string> names;
    for (const v1::Daemon& worker : Started(id, number).plan.workers)
      names.push_back(worker.name());
    return names;
  }

  AttemptPlan Plan(const std::string& id, int number = 1) { return Started(id, number).plan; }

  // Ends the job's attempt with this outcome at rank 0.
  void End(const std::string& id, const absl::Status& outcome, int number = 1) {
    const Attempt attempt = Started(id, number);
    attempt.monitor->Report(attempt.plan.workers.front(), outcome);
  }

  bool AwaitCheckpointDeleted(const std::string& id) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [&] { return deleted_.contains(id); });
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

  Attempt Started(const std::string& id, int number) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [&] { return started_.contains({id, number}); });
    return started_.at({id, number});
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> imports_ = 0;
  std::map<std::pair<std::string, int64_t>, Attempt> started_;
  std::set<std::string> deleted_;
  absl::StatusOr<ExchangeRates> interconnect_ = ExchangeRates{1e11, 2e-5};
  std::vector<size_t> measured_sizes_;
};

class CoordinatorTest : public ::testing::Test {
 protected:
  CoordinatorTest() { Restart(); }

  void Restart() {
    coordinator.reset();
    coordinator = Coordinator::Open(folder.path(), cluster, metrics, limits).value();
    Register(MakeDaemon(v1::ROLE_STORE));
  }

  void Register(const v1::Daemon& daemon) { ASSERT_TRUE(coordinator->RenewLease(daemon).ok()); }

  // On the host that every other such pair is on.
  void AddPairWithMemory(const std::string& pair, int64_t bytes) {
    for (const v1::Role role : {v1::ROLE_WORKER, v1::ROLE_SAMPLER}) {
      v1::Daemon daemon = MakeDaemon(role, pair);
      daemon.set_instance(pair);
      daemon.set_address("host:" + pair);
      daemon.set_memory_bytes(bytes);
      Register(daemon);
    }
  }

  void AddPair(const std::string& pair) {
    Register(MakeDaemon(v1::ROLE_WORKER, pair));
    Register(MakeDaemon(v1::ROLE_SAMPLER, pair));
  }

  absl::StatusOr<v1::Job> TrySubmit(const std::string& dataset, int workers = 1,
                                    const std::string& request_id = "") {
    v1::SubmitJobRequest request;
    request.set_request_id(request_id);
    v1::JobConfig& config = *request.mutable_config();
    config.mutable_dataset()->set_name(dataset);
    config.mutable_parallel()->set_workers(workers);
    return coordinator->Submit(request, Never);
  }

  std::string Submit(int workers = 1) { return TrySubmit("graph", workers).value().id(); }
  v1::Job Get(const std::string& id) { return coordinator->jobs().Get(id).value(); }

  v1::Job AwaitEnd(const std::string& id) {
    EXPECT_TRUE(coordinator->jobs().Watch(id, Never, [](const v1::Job&) { return true; }).ok());
    return Get(id);
  }

  bool IsAskedToSuspend(const std::string& id) {
    v1::Attempt attempt;
    attempt.set_job_id(id);
    attempt.set_number(Get(id).attempt());
    return coordinator->rendezvous().Get(attempt, kSuspendKey, {}, Never).value().has_value();
  }

  double Gauge(const std::string& name, const std::string& label) {
    for (const prometheus::MetricFamily& family : metrics.Collect()) {
      for (const prometheus::ClientMetric& metric : family.metric) {
        if (family.name == name && metric.label.at(0).value == label) return metric.gauge.value;
      }
    }
    return -1;
  }

  QueueLimits limits{.replacement_wait_seconds = 3600};
  TemporaryFolder folder;
  FakeCluster cluster;
  prometheus::Registry metrics;
  std::unique_ptr<Coordinator> coordinator;
};

class InterconnectTest : public CoordinatorTest {
 protected:
  // A later call for the same pair restarts it.
  void AddGpu(const std::string& pair, const std::string& host = "host") {
    const std::string instance = absl::StrCat(pair, "#", ++starts_[pair]);
    for (const v1::Role role : {v1::ROLE_WORKER, v1::ROLE_SAMPLER}) {
      v1::Daemon daemon = MakeDaemon(role, pair);
      daemon.set_instance(instance);
      daemon.set_address(absl::StrCat(host, ":", pair));
      daemon.set_gpu_uuid(pair);
      daemon.set_device_model("GPU");
      daemon.set_memory_bytes(int64_t{80} << 30);
      Register(daemon);
    }
  }

  // Ends the attempt by the death of a worker, which then comes back.
  void RestartGpu(const std::string& pair) {
    for (const v1::Role role : {v1::ROLE_WORKER, v1::ROLE_SAMPLER}) {
      coordinator->ReleaseLease(absl::StrCat(pair, "#", starts_[pair]), role);
    }
    AddGpu(pair);
  }

  void RestartCoordinator() {
    Restart();
    for (auto& [pair, starts] : starts_) {
      --starts;
      AddGpu(pair);
    }
  }

  std::string SubmitIn(const char* mode, int workers = 2) {
    v1::SubmitJobRequest request;
    request.mutable_config()->mutable_dataset()->set_name("graph");
    request.mutable_config()->mutable_parallel()->set_workers(workers);
    request.mutable_config()->mutable_parallel()->set_mode(mode);
    return coordinator->Submit(request, Never).value().id();
  }

  double PlannedBandwidth(const std::string& id, int attempt = 1) {
    return cluster.Plan(id, attempt).Exchange().bytes_per_second;
  }

 private:
  std::map<std::string, int> starts_;
};

TEST_F(InterconnectTest, IsMeasuredBeforeTheFirstJobThatNeedsItAndOnceForTheSameProcesses) {
  for (const char* pair : {"0", "1"}) AddGpu(pair);
  cluster.End(SubmitIn("split"), absl::OkStatus());
  EXPECT_THAT(cluster.MeasuredSizes(), testing::IsEmpty());
  for (int job = 0; job < 2; ++job) {
    const std::string id = SubmitIn("auto");
    EXPECT_EQ(PlannedBandwidth(id), 1e11);
    EXPECT_THAT(cluster.Plan(id).decisions,
                ElementsAre("NCCL between 2 workers: 100 GB/s and 0.02 ms of latency, measured"));
    cluster.End(id, absl::OkStatus());
    AwaitEnd(id);
  }
  EXPECT_THAT(cluster.MeasuredSizes(), ElementsAre(2));
  cluster.SetInterconnect(ExchangeRates{8e10, 2e-5});
  RestartGpu("1");
  EXPECT_EQ(PlannedBandwidth(SubmitIn("auto")), 8e10);
}

TEST_F(InterconnectTest, IsNotMeasuredForCpusAlone) {
  for (const char* pair : {"0", "1"}) AddPair(pair);
  EXPECT_THAT(cluster.Plan(SubmitIn("auto")).decisions, testing::IsEmpty());
  EXPECT_THAT(cluster.MeasuredSizes(), testing::IsEmpty());
}

TEST_F(InterconnectTest, IsMeasuredWithAndWithoutACpuThatMayBeLeftOut) {
  for (const char* pair : {"0", "2"}) AddGpu(pair);
  AddPair("1");
  EXPECT_EQ(cluster.Plan(SubmitIn("split", 3)).interconnects.size(), 2);
  EXPECT_THAT(cluster.MeasuredSizes(), ElementsAre(3, 2));
}

TEST_F(InterconnectTest, ARecoveredJobKeepsItsFiguresUnlessTheyHaveClearlyChanged) {
  for (const char* pair : {"0", "1"}) AddGpu(pair);
  const std::string id = SubmitIn("auto");
  EXPECT_EQ(PlannedBandwidth(id), 1e11);
  cluster.SetInterconnect(ExchangeRates{1e9, 2e-5});
  RestartCoordinator();
  EXPECT_EQ(PlannedBandwidth(id, 2), 1e11);
  EXPECT_EQ(cluster.MeasuredSizes().size(), 1);
  cluster.SetInterconnect(ExchangeRates{6e10, 2e-5});
  RestartGpu("1");
  EXPECT_EQ(PlannedBandwidth(id, 3), 1e11);
  EXPECT_EQ(cluster.MeasuredSizes().size(), 2);
}

TEST_F(InterconnectTest, AJobThatCannotMeasureRunsAsOnASlowNetwork) {
  for (const char* pair : {"0", "1"}) AddGpu(pair);
  using Outcome = absl::StatusOr<ExchangeRates>;
  for (const Outcome& outcome : {Outcome(absl::InternalError("not \xff UTF-8")),
                                 Outcome(ExchangeRates{std::nan(""), 1e-5})}) {
    cluster.SetInterconnect(outcome);
    const std::string id = SubmitIn("auto");
    EXPECT_EQ(PlannedBandwidth(id), 1e9);
    EXPECT_THAT(cluster.Plan(id).decisions, ElementsAre(HasSubstr("assumed; could not measure")));
    cluster.End(id, absl::OkStatus());
    EXPECT_EQ(AwaitEnd(id).state(), v1::JOB_STATE_SUCCEEDED);
  }
  RestartCoordinator();
  cluster.SetInterconnect(ExchangeRates{1e11, 2e-5});
  EXPECT_EQ(PlannedBandwidth(SubmitIn("auto")), 1e11);
}

TEST_F(InterconnectTest, AJobThatKeepsFailingStopsMeasuring) {
  for (const char* pair : {"0", "1"}) AddGpu(pair);
  const std::string id = SubmitIn("auto");
  for (const int attempt : {1, 2}) {
    cluster.Plan(id, attempt);
    RestartGpu("1");
  }
  EXPECT_THAT(cluster.Plan(id, 3).decisions, ElementsAre(HasSubstr("as before; could not")));
  EXPECT_EQ(cluster.MeasuredSizes().size(), 2);
}

TEST_F(InterconnectTest, AJobTakesTheGpusOfOneHost) {
  AddGpu("0", "lone");
  for (const char* pair : {"1", "2"}) AddGpu(pair);
  EXPECT_THAT(cluster.Workers(Submit(2)), ElementsAre("worker-1", "worker-2"));
}

TEST_F(CoordinatorTest, CompactionKeepsTheVersionsOfJobsAndUnaskedThoseOfReaders) {
  Submit();
  cluster.latest = 9;
  v1::DatasetRef read;
  read.set_name("graph");
  read.set_version(7);
  coordinator->NoteRead(read);
  v1::CompactDatasetRequest request;
  request.set_name("graph");
  ASSERT_TRUE(coordinator->Compact(request, Never).ok());
  EXPECT_THAT(cluster.kept, testing::ElementsAre(4, 9));
  request.set_if_it_pays(true);
  ASSERT_TRUE(coordinator->Compact(request, Never).ok());
  EXPECT_THAT(cluster.kept, testing::ElementsAre(4, 7, 9));
}

TEST_F(CoordinatorTest, AJobTooLargeForEveryWorkerIsRefusedAndOthersTakeALargeOne) {
  AddPairWithMemory("1", 1 << 20);
  ExpectError(TrySubmit("graph").status(), absl::StatusCode::kInvalidArgument,
              "needs an estimated");
  AddPairWithMemory("2", int64_t{1} << 32);
  EXPECT_THAT(cluster.Workers(Submit()), testing::ElementsAre("worker-2"));
}

TEST_F(CoordinatorTest, AJobWaitsForALargeWorkerAfterADeathOrARestart) {
  const auto waits = [&](const std::string& id) {
    const auto goes_on = [](const v1::Job& job) {
      return job.activity().find("can give it") == std::string::npos;
    };
    return absl::IsCancelled(coordinator->jobs().Watch(id, Never, goes_on));
  };
  AddPairWithMemory("1", 1 << 20);
  AddPairWithMemory("2", int64_t{1} << 32);
  const std::string id = Submit();
  cluster.End(id, absl::UnavailableError("gone"));
  EXPECT_TRUE(waits(id));
  Restart();
  AddPairWithMemory("1", 1 << 20);
  EXPECT_TRUE(waits(id));
  AddPairWithMemory("2", int64_t{1} << 32);
  EXPECT_THAT(cluster.Workers(id, 3), testing::ElementsAre("worker-2"));
}

TEST_F(CoordinatorTest, JobsThatWouldOverfillAHostTakeTurns) {
  for (const char* pair : {"1", "2"}) AddPairWithMemory(pair, 40 << 20);
  const std::string first = Submit();
  cluster.Workers(first);
  const std::string second = Submit();
  const auto goes_on = [](const v1::Job& job) { return job.activity() == "starting"; };
  coordinator->jobs().Watch(second, Never, goes_on).IgnoreError();
  EXPECT_EQ(Get(second).activity(), "waiting for the memory that " + first + " holds");
  cluster.End(first, absl::OkStatus());
  EXPECT_THAT(cluster.Workers(second), testing::ElementsAre("worker-2"));
}

TEST_F(CoordinatorTest, AJobThatKeepsLosingWorkersFailsAndSaysSo) {
  for (const char* pair : {"1", "2", "3", "4"}) AddPair(pair);
  const std::string id = Submit();
  for (const int attempt : {1, 2, 3}) cluster.End(id, absl::UnavailableError("gone"), attempt);
  EXPECT_THAT(AwaitEnd(id).error(), testing::HasSubstr("has lost a worker 3 times"));
  EXPECT_THAT(cluster.Workers(Submit()), testing::ElementsAre("worker-4"));
}

TEST_F(CoordinatorTest, APrivateOneAndAServerLeaveEachOthersJobsAlone) {
  const std::string servers = Submit();
  limits.is_private = true;
  Restart();
  AddPair("1");
  const std::string own = Submit();
  cluster.Workers(own);
  EXPECT_EQ(Get(servers).state(), v1::JOB_STATE_QUEUED);
  limits.is_private = false;
  Restart();
  AddPair("1");
  cluster.Workers(servers);
  EXPECT_EQ(Get(own).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(CoordinatorTest, SubmitCompletesTheJobAndPinsItsDataset) {
  const v1::Job job = TrySubmit("graph").value();
  EXPECT_EQ(job.state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(job.activity(), "waiting for 1 worker: 0 free of 0 registered");
  EXPECT_EQ(job.config().dataset().version(), 4);
  EXPECT_EQ(job.config().sampler().fanouts_size(), job.config().model().layers());
  EXPECT_EQ(job.progress().total_steps(), job.config().train().epochs());
  EXPECT_FALSE(job.choices().empty());
}

TEST_F(CoordinatorTest, ARefusedJobIsNotKept) {
  ExpectError(TrySubmit("graph", 0).status(), StatusCode::kInvalidArgument, "parallel.workers");
  ExpectError(TrySubmit("").status(), StatusCode::kInvalidArgument, "dataset");
  ExpectError(TrySubmit("missing").status(), StatusCode::kNotFound, "no such dataset");
  ExpectError(TrySubmit("unlabelled").status(), StatusCode::kInvalidArgument, "no training");
  EXPECT_TRUE(coordinator->jobs().List()->jobs().empty());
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
  EXPECT_TRUE(cluster.AwaitCheckpointDeleted(first));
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
  EXPECT_TRUE(IsAskedToSuspend(running));
  cluster.End(running, absl::CancelledError("suspended"));
  EXPECT_THAT(cluster.Workers(last), ElementsAre("worker-0"));
  EXPECT_EQ(coordinator->Cancel(running).value().error(), "");
}

TEST_F(CoordinatorTest, AJobResumedAtOnceWaitsForItsCancelledAttempt) {
  for (const char* pair : {"0", "1"}) AddPair(pair);
  const std::string id = Submit();
  cluster.Workers(id);
  ExpectError(coordinator->Resume(id, Never).status(), StatusCode::kFailedPrecondition, "running");
  ASSERT_TRUE(coordinator->Cancel(id).ok());
  ASSERT_TRUE(coordinator->Resume(id, Never).ok());
  EXPECT_EQ(Get(id).state(), v1::JOB_STATE_QUEUED);
  cluster.End(id, absl::InternalError("too late to matter"));
  cluster.End(id, absl::OkStatus(), 2);
  EXPECT_EQ(AwaitEnd(id).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Get(id).recoveries(), 0);
}

TEST_F(CoordinatorTest, ALostDaemonInterruptsOnlyItsJobs) {
  for (const char* pair : {"0", "1", "2"}) AddPair(pair);
  const std::vector<std::string> ids = {Submit(), Submit()};
  coordinator->ReleaseLease("sampler-0", v1::ROLE_SAMPLER);
  EXPECT_THAT(cluster.Workers(ids[0], 2), ElementsAre("worker-2"));
  EXPECT_EQ(Get(ids[0]).last_fault(), "sampler-0 (sampler-0:1) shut down");
  EXPECT_EQ(Get(ids[0]).recoveries(), 1);
  EXPECT_EQ(Get(ids[1]).attempt(), 1);

  v1::Daemon restarted = MakeDaemon(v1::ROLE_WORKER, "1");
  restarted.set_instance("another");
  Register(restarted);
  EXPECT_THAT(cluster.Workers(ids[1], 2), ElementsAre("worker-1"));
  EXPECT_EQ(Get(ids[1]).last_fault(), "worker-1 (worker-1:1) was restarted");
}

TEST_F(CoordinatorTest, AJobGoesOnWithoutADeadWorkerUntilNoneIsLeft) {
  limits = {.replacement_wait_seconds = 0, .recovery_limit_seconds = 0};
  Restart();
  for (const char* pair : {"0", "1"}) AddPair(pair);
  const std::string id = Submit(2);
  cluster.End(id, absl::UnavailableError("Socket closed"));
  EXPECT_THAT(cluster.Workers(id, 2), ElementsAre("worker-1"));
  cluster.End(id, absl::UnavailableError("Socket closed"), 2);
  EXPECT_THAT(AwaitEnd(id).error(), HasSubstr("worker-1 (worker-1:1) is unavailable"));
}

TEST_F(CoordinatorTest, FaultsAreRetriedUpToALimitAndOtherErrorsNever) {
  limits.max_retries = 1;
  Restart();
  AddPair("0");
  const std::string faulty = Submit();
  for (const int attempt : {1, 2})
    cluster.End(faulty, absl::DeadlineExceededError("slow"), attempt);
  EXPECT_THAT(AwaitEnd(faulty).error(), HasSubstr("slow; gave up after 1 retries"));
  const std::string diverging = Submit();
  cluster.End(diverging, absl::InternalError("diverged"));
  EXPECT_EQ(AwaitEnd(diverging).error(), "worker-0: diverged");
  EXPECT_EQ(Get(diverging).attempt(), 1);
}

TEST_F(CoordinatorTest, ADrainingWorkersJobCheckpointsAndMovesWithoutUsingARetry) {
  limits.max_retries = 0;
  Restart();
  for (const char* pair : {"0", "1"}) AddPair(pair);
  const std::string id = Submit();
  cluster.Workers(id);
  EXPECT_FALSE(IsAskedToSuspend(id));
  v1::Daemon leaving = MakeDaemon(v1::ROLE_WORKER, "0");
  leaving.set_draining(true);
  EXPECT_TRUE(coordinator->RenewLease(leaving).value());
  EXPECT_TRUE(IsAskedToSuspend(id));
  cluster.End(id, absl::CancelledError("suspended"));
  EXPECT_THAT(cluster.Workers(id, 2), ElementsAre("worker-1"));
  EXPECT_FALSE(coordinator->RenewLease(leaving).value());
}

TEST_F(CoordinatorTest, ARestartKeepsEveryJobInItsPlaceAndKnowsItsRequest) {
  AddPair("0");
  const std::string running = TrySubmit("graph", 1, "once").value().id();
  const std::string queued = Submit();
  Restart();
  EXPECT_EQ(TrySubmit("graph", 1, "once").value().id(), running);
  ExpectError(TrySubmit("graph", 2, "once").status(), StatusCode::kInvalidArgument, running);
  EXPECT_THAT(Get(running).activity(), HasSubstr("recovering: waiting for 1 worker"));
  AddPair("1");
  EXPECT_THAT(cluster.Workers(running, 2), ElementsAre("worker-1"));
  EXPECT_EQ(Get(queued).state(), v1::JOB_STATE_QUEUED);
}

TEST_F(CoordinatorTest, DeletesOnlyWhatNoJobNeedsAndNeverResumesOnOtherData) {
  const std::string id = Submit();
  ExpectError(coordinator->DeleteDataset("graph", Never), StatusCode::kFailedPrecondition, id);
  ExpectError(coordinator->DeleteJob(id, Never), StatusCode::kFailedPrecondition, "queued");
  ASSERT_TRUE(coordinator->Cancel(id).ok());
  ASSERT_TRUE(coordinator->DeleteDataset("graph", Never).ok());
  ExpectError(coordinator->Resume(id, Never).status(), StatusCode::kFailedPrecondition, "deleted");
  ASSERT_TRUE(coordinator->DeleteJob(id, Never).ok());
  Restart();
  EXPECT_TRUE(coordinator->jobs().List()->jobs().empty());
}

}  // namespace
}  // namespace cleave
