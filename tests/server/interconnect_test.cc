// When the coordinator has workers measure their interconnect, and what it plans with.

#include <cmath>

#include "tests/server/coordinator_fixture.h"

namespace cleave {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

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

}  // namespace
}  // namespace cleave
