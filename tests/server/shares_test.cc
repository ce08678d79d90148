#include "server/shares.h"

#include <numeric>
#include <random>

#include "common/job/job_config.h"
#include "common/job/validation/complete_config.h"
#include "server/balancer.h"
#include "server/interconnects.h"
#include "tests/server/fixtures.h"

namespace cleave {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SharesTest : public testing::Test {
 protected:
  SharesTest() {
    v1::VertexType& vertices = *dataset_.add_vertex_types();
    vertices.set_count(500'000);
    vertices.set_feature_width(100);
    vertices.add_classes("only");
    vertices.mutable_splits()->set_train(40'000);
    dataset_.add_edge_types()->set_count(24'000'000);
  }

  // A speed of 1 is about a core's, and one over 50 is a GPU's.
  static AttemptPlan PlanOf(const std::vector<double>& speeds, const char* mode,
                            const char* shares = "adaptive") {
    AttemptPlan plan;
    plan.config.mutable_parallel()->set_workers(static_cast<int>(speeds.size()));
    plan.config.mutable_parallel()->set_mode(mode);
    plan.config.mutable_parallel()->set_shares(shares);
    plan.config = CompleteJobConfig(plan.config).value();
    for (const double speed : speeds) {
      v1::Daemon& worker = plan.workers.emplace_back(
          MakeDaemon(v1::ROLE_WORKER, std::to_string(plan.workers.size())));
      worker.set_threads(1);
      worker.set_memory_bytes(int64_t{80} << 30);
      worker.set_device_model(speed > 50 ? "GPU" : "CPU");
      if (speed > 50) worker.set_gpu_uuid(worker.name());
      worker.mutable_rates()->set_operations_per_second(8e10 * speed);
      worker.mutable_rates()->set_bytes_per_second(5e9 * speed);
      worker.mutable_rates()->set_edges_per_second(2e7 * speed);
    }
    plan.samplers = plan.workers;
    return plan;
  }

  struct Simulated {
    int moves = 0;
    int64_t first_move = 0;  // Its step.
    std::vector<double> work;
  };

  struct Disturbances {
    double noise = 0.1;  // Each report is off by up to this share.
    double stall = 0;    // The first worker stands still once, for this many seconds.
    int slows_from = 0;  // Until this step, every worker is as fast as the first.
    int seed = 1;
  };

  Simulated Simulate(const AttemptPlan& start, const std::vector<double>& actual) const {
    return Simulate(start, actual, Disturbances());
  }

  // Runs a job whose workers really have these steps a second.
  Simulated Simulate(const AttemptPlan& start, const std::vector<double>& actual,
                     const Disturbances& disturbances) const {
    std::mt19937 random(disturbances.seed);
    std::uniform_real_distribution noise(1 - disturbances.noise, 1 + disturbances.noise);
    Simulated simulated;
    v1::Speeds measured;
    const int64_t steps = CompileJob(start.config, dataset_).training.steps;
    for (int64_t step = 0; step < steps;) {
      AttemptPlan plan = start;
      plan.measured = measured;
      plan.halt = [&] {
        if (simulated.moves++ == 0) simulated.first_move = step;
      };
      if (Adapts(plan)) ShareOut(plan, dataset_);
      v1::Assignment assignment = plan.SharedAssignment(dataset_).value();
      simulated.work.assign(plan.workers.size(), 1.0 / plan.workers.size());
      if (!assignment.reports_effort()) break;
      assignment.set_first_step(step);
      if (!plan.speeds.empty())
        simulated.work = Divide(plan.speeds, assignment.layout().parts()).work;
      Balancer balancer(plan, assignment);
      std::vector<v1::Effort> efforts(actual.size());
      for (; !balancer.verdict() && step < steps; step += 2) {
        std::vector<double> busy(actual.size());
        for (size_t rank = 0; rank < actual.size(); ++rank) {
          const double speed = actual[step < disturbances.slows_from ? 0 : rank];
          busy[rank] = 2 * simulated.work[rank] / speed * noise(random);
        }
        if (step == 100) busy[0] += disturbances.stall;
        for (int rank = 0; v1::Effort& effort : efforts) {
          effort.set_steps(effort.steps() + 2);
          effort.set_seconds(effort.seconds() + std::ranges::max(busy) + 0.02);
          effort.set_busy_seconds(effort.busy_seconds() + busy[rank]);
          balancer.Note(rank++, effort);
        }
      }
      measured = balancer.verdict().value_or(measured);
    }
    return simulated;
  }

  v1::Dataset dataset_;
};

TEST(Divide, GivesOutTheWholeStepAndNoLaterEndThanASliceCosts) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<double> speeds(1 + random() % 12);
    for (double& speed : speeds) speed = 1 + random() % 8;
    const int parts = trial % 2 == 0 ? 1 : static_cast<int>(speeds.size());
    const Division division = Divide(speeds, parts);
    EXPECT_NEAR(std::accumulate(division.work.begin(), division.work.end(), 0.0), 1, 1e-9);
    const double ideal = 1 / std::accumulate(speeds.begin(), speeds.end(), 0.0);
    for (size_t rank = 0; rank < speeds.size(); ++rank) {
      EXPECT_LE(division.work[rank] / speeds[rank], ideal * (parts == 1 ? 1.000001 : 17.0 / 16));
    }
  }
  const Division both = Divide(std::vector{6.0, 2.0, 3.0, 1.0}, 2);
  EXPECT_THAT(both.slices, ElementsAre(24, 8));
  EXPECT_THAT(both.replica_shares,
              ElementsAre(DoubleNear(2.0 / 3, 1e-9), DoubleNear(1.0 / 3, 1e-9)));
}

TEST_F(SharesTest, AutoAdaptsAtOnceToWorkersOfDifferentKinds) {
  AttemptPlan plan = PlanOf({1, 3}, "split", "auto");
  EXPECT_FALSE(Adapts(plan));
  plan.workers[1].set_threads(3);
  EXPECT_TRUE(Adapts(plan));
  EXPECT_TRUE(Adapts(PlanOf({1, 100}, "data", "auto")));
  EXPECT_FALSE(Adapts(PlanOf({1, 100}, "data", "even")));
}

TEST_F(SharesTest, AutoGivesUpEvenSharesOnlyForALargeAndLastingDifference) {
  for (const char* mode : {"split", "data"}) {
    const AttemptPlan plan = PlanOf({1, 1}, mode, "auto");
    EXPECT_THAT(Simulate(plan, {1.5, 0.5}).work,
                ElementsAre(DoubleNear(0.75, 0.035), DoubleNear(0.25, 0.035)));
    EXPECT_EQ(Simulate(plan, {1.5, 1.1}).moves, 0);
    EXPECT_EQ(Simulate(plan, {1.5, 1.5}, {.stall = 60}).moves, 0);
    EXPECT_EQ(Simulate(PlanOf({1, 1}, mode, "even"), {1.5, 0.5}).moves, 0);
  }
}

// Short steps lose two seconds only over dozens of reports, and noise makes some of those look
// even.
TEST_F(SharesTest, AutoTellsASlowWorkerFromNoiseWhenStepsAreShort) {
  const AttemptPlan plan = PlanOf({1, 1}, "data", "auto");
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    const Simulated slowed = Simulate(plan, {24, 8}, {.noise = 0.6, .seed = seed});
    EXPECT_GT(slowed.work[0], 0.6);
    EXPECT_EQ(Simulate(plan, {8, 8}, {.noise = 0.6, .seed = seed}).moves, 0);
    // After a stall, noise often agrees by chance that the first worker is the slow one.
    EXPECT_EQ(Simulate(plan, {16, 24}, {.noise = 0.6, .stall = 60, .seed = seed}).moves, 0);
  }
}

TEST_F(SharesTest, AutoNoticesALateSlowdownInAboutTenLongSteps) {
  const Simulated slowed =
      Simulate(PlanOf({1, 1}, "data", "auto"), {0.1, 0.05}, {.noise = 0.02, .slows_from = 100});
  EXPECT_THAT(slowed.first_move, testing::AllOf(testing::Ge(108), testing::Le(116)));
}

TEST_F(SharesTest, AutoKeepsManyWorkersEvenAfterAStall) {
  const std::vector speeds(8, 0.5);
  for (int seed = 0; seed < 20; ++seed) {
    const Disturbances noisy = {.noise = 0.5, .stall = 60, .seed = seed};
    EXPECT_EQ(Simulate(PlanOf(speeds, "data", "auto"), speeds, noisy).moves, 0) << seed;
  }
}

TEST_F(SharesTest, SharesStayEvenIfTheBudgetHoldsNoLargerOne) {
  dataset_.mutable_vertex_types(0)->set_count(50'000'000);
  AttemptPlan plan = PlanOf({8, 1, 1, 1}, "split");
  plan.config.mutable_parallel()->set_min_workers(4);
  for (int mebibytes = 16; mebibytes < 1 << 14; mebibytes += 4) {
    plan.config.mutable_resources()->set_memory(absl::StrCat(mebibytes, "MiB"));
    if (plan.SharedAssignment(dataset_).ok()) break;
  }
  ShareOut(plan, dataset_);
  const v1::Assignment assignment = plan.SharedAssignment(dataset_).value();
  EXPECT_THAT(assignment.decisions(), testing::Contains(HasSubstr("even shares: ")));
  EXPECT_TRUE(assignment.layout().slices().empty() && !assignment.reports_effort());
}

TEST_F(SharesTest, TheModelAloneLeavesOutOnlyAFarSlowerWorker) {
  for (const auto& [speed, kept] : {std::pair{40.0, 2}, std::pair{1.0, 1}}) {
    AttemptPlan plan = PlanOf({200, speed}, "split");
    ShareOut(plan, dataset_);
    EXPECT_EQ(std::ssize(plan.workers), kept);
  }
}

TEST_F(SharesTest, NoWorkerIsLeftOutForADifferenceThatIsLostInTheWaiting) {
  for (const auto& [first_speed, kept] : {std::pair{5000.0, 2}, std::pair{100.0, 1}}) {
    AttemptPlan plan = PlanOf({1, 1}, "data");
    (*plan.measured.mutable_steps_per_second())[plan.workers[0].pair()] = first_speed;
    (*plan.measured.mutable_steps_per_second())[plan.workers[1].pair()] = 2300;
    plan.measured.set_exchange_seconds(0.05);
    ShareOut(plan, dataset_);
    EXPECT_EQ(std::ssize(plan.workers), kept);
    EXPECT_EQ(plan.workers.back().name(), "worker-1");
  }
}

TEST_F(SharesTest, InferenceLeavesOutASlowWorkerToo) {
  AttemptPlan plan = PlanOf({200, 1}, "split", "auto");
  plan.config.mutable_infer();
  ShareOut(plan, dataset_);
  EXPECT_THAT(plan.decisions, ElementsAre(HasSubstr("left out worker-1")));
}

TEST_F(SharesTest, TheModelSetsTheFirstSharesAndTheirLayout) {
  AttemptPlan plan = PlanOf({3, 1}, "split");
  ShareOut(plan, dataset_);
  const v1::Assignment assignment = plan.SharedAssignment(dataset_).value();
  EXPECT_THAT(assignment.layout().slices(), ElementsAre(24, 8));
  EXPECT_EQ(PartCount(JobOfLayout(assignment)), 32);
  EXPECT_THAT(assignment.decisions(),
              ElementsAre("shares by estimated speed: worker-0 75.0%, worker-1 25.0%"));
}

TEST_F(SharesTest, ACpuThatWouldHoldGpusBackIsLeftOutUnlessTheJobInsists) {
  for (const char* mode : {"split", "data"}) {
    AttemptPlan plan = PlanOf({200, 1, 200}, mode, "auto");
    AttemptPlan insisting = plan;
    ShareOut(plan, dataset_);
    const v1::Assignment assignment = plan.SharedAssignment(dataset_).value();
    EXPECT_THAT(assignment.decisions(),
                ElementsAre(HasSubstr("left out worker-1: it has 0.5% of")));
    EXPECT_TRUE(assignment.use_nccl());
    EXPECT_EQ(assignment.config().parallel().workers(), 2);

    insisting.config.mutable_parallel()->set_min_workers(3);
    ShareOut(insisting, dataset_);
    const v1::Assignment mixed = insisting.SharedAssignment(dataset_).value();
    EXPECT_EQ(mixed.workers_size(), 3);
    EXPECT_TRUE(!mixed.use_nccl() && mixed.has_memory() && mixed.group() == 0);
  }
}

TEST_F(SharesTest, ACpuIsLeftOutOnlyIfTheGpusAloneExchangeRowsFaster) {
  const auto workers_kept = [&](double nccl_bytes_per_second) {
    AttemptPlan plan = PlanOf({60, 5, 60}, "data", "auto");
    const std::vector<std::vector<v1::Daemon>> sets = WorkersToMeasure(plan);
    plan.interconnects = {
        UpdateInterconnect({}, sets.at(0), ExchangeRates{1e9, 1e-4}),
        UpdateInterconnect({}, sets.at(1), ExchangeRates{nccl_bytes_per_second, 1e-4})};
    ShareOut(plan, dataset_);
    return plan.workers.size();
  };
  EXPECT_EQ(workers_kept(1e11), 2);
  EXPECT_EQ(workers_kept(5e8), 3);
}

TEST_F(SharesTest, TheModeOfGpusFollowsTheirInterconnectButNotItsNoise) {
  dataset_.mutable_vertex_types(0)->set_count(50'000);
  AttemptPlan plan = PlanOf({200, 200}, "auto", "auto");
  const auto mode_after = [&](const v1::Interconnect& earlier, double bytes_per_second) {
    plan.interconnects = {
        UpdateInterconnect(earlier, plan.workers, ExchangeRates{bytes_per_second, 1e-5})};
    return plan.SharedAssignment(dataset_).value().config().parallel().mode();
  };
  // Down from NVLink's bandwidth, to the last at which splitting the graph pays.
  double least = 4e11;
  ASSERT_EQ(mode_after({}, least), "split");
  while (least > 1e9 && mode_after({}, least / 1.5) == "split") least /= 1.5;
  ASSERT_GT(least, 1e9);
  const v1::Interconnect earlier = UpdateInterconnect({}, plan.workers, ExchangeRates{least, 1e-5});
  EXPECT_EQ(mode_after(earlier, least / 1.5), "split");
  EXPECT_EQ(mode_after(earlier, least / 3), "data");
}

TEST_F(SharesTest, AWorkerStaysIfTheOthersHaveNoRoomForItsPart) {
  AttemptPlan plan = PlanOf({200, 1}, "split");
  plan.config.mutable_resources()->set_memory("300MiB");
  ShareOut(plan, dataset_);
  EXPECT_EQ(plan.workers.size(), 2);
}

TEST_F(SharesTest, BusyTimeCorrectsAWrongModelInAFewMoves) {
  for (const char* mode : {"split", "data"}) {
    const Simulated slowed = Simulate(PlanOf({1, 1}, mode), {1.5, 0.5});
    EXPECT_THAT(slowed.work, ElementsAre(DoubleNear(0.75, 0.035), DoubleNear(0.25, 0.035)));
    EXPECT_THAT(slowed.moves, testing::AllOf(testing::Ge(1), testing::Le(3)));
    EXPECT_EQ(Simulate(PlanOf({1, 1}, mode), {1.5, 1.5}).moves, 0);
    EXPECT_THAT(Simulate(PlanOf({1, 1}, mode), {30, 0.3}).work, ElementsAre(1));
  }
}

TEST_F(SharesTest, SamplingGetsThreadsByItsShareOfTheWork) {
  AttemptPlan plan = PlanOf({1}, "split");
  plan.workers[0].set_threads(32);
  const v1::ThreadPlan heavy = DivideThreads(plan, 0, CompileJob(plan.config, dataset_));
  plan.config.mutable_model()->set_hidden(4);
  const v1::ThreadPlan light = DivideThreads(plan, 0, CompileJob(plan.config, dataset_));
  EXPECT_LE(heavy.sampling(), 3);
  EXPECT_GE(light.sampling(), 10);
  EXPECT_EQ(light.sampling() + light.computing(), 33);
}

}  // namespace
}  // namespace cleave
