#pragma once

// A real coordinator, over a cluster whose attempts the test ends.

#include <prometheus/metric_family.h>

#include <set>

#include "common/job/job_config.h"
#include "common/rpc/attempt_calls.h"
#include "common/status.h"
#include "server/coordinator.h"
#include "tests/server/fixtures.h"

namespace cleave {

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
    vertices.set_count(ref.name() == "large" ? 4'000'000 : 4000);
    vertices.set_feature_width(1);
    vertices.mutable_splits()->set_train(ref.name() == "unlabelled" ? 0 : 2000);
    return dataset;
  }

  absl::StatusOr<v1::SurveyDatasetResponse> SurveyDataset(
      const v1::Daemon&, const v1::SurveyDatasetRequest&) override {
    return v1::SurveyDatasetResponse();
  }

  absl::StatusOr<TrainedModel> ReadModel(const v1::Daemon&, const std::string&, JobModel,
                                         const Abandoned&) override {
    return absl::NotFoundError("no results");
  }

  absl::StatusOr<google::protobuf::RepeatedPtrField<v1::Step>> ReadSteps(const v1::Daemon&,
                                                                         const v1::Job&) override {
    return stored_steps;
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
    progress.set_resumed_step(plan.progress.checkpoint_step());
    progress.set_checkpoint_step(progress.resumed_step());
    progress.set_step(progress.resumed_step() + 3);
    sink("training", &progress);
    Change([&] {
      started_[{plan.attempt.job_id(), plan.attempt.number()}] = {plan, &monitor, &sink};
    });
    CLEAVE_RETURN_IF_ERROR(monitor.Await(1));
    return Ending{.suspended = suspends_.exchange(false)};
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
  google::protobuf::RepeatedPtrField<v1::Step> stored_steps;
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

  // Ends the attempt as workers do once they have saved the checkpoint that they were asked for.
  void Suspend(const std::string& id, int number) {
    suspends_ = true;
    End(id, absl::OkStatus(), number);
  }

  void Report(const std::string& id, int number, const v1::Progress& progress) {
    (*Started(id, number).sink)("training", &progress);
  }

  bool AwaitCheckpointDeleted(const std::string& id) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [&] { return deleted_.contains(id); });
  }

 private:
  struct Attempt {
    AttemptPlan plan;
    AttemptMonitor* monitor = nullptr;
    const ProgressSink* sink = nullptr;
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
  std::atomic<bool> suspends_ = false;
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

}  // namespace cleave
