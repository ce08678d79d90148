// A job that went on with fewer workers takes more again.

#include "server/regrowth.h"

#include <algorithm>
#include <random>
#include <thread>

#include "common/job/validation/complete_config.h"
#include "server/scheduler.h"
#include "tests/server/coordinator_fixture.h"

namespace cleave {
namespace {

using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// A job of four workers whose attempt took 10 s to start, and takes a step a second.
class RegrowthPolicyTest : public ::testing::Test {
 protected:
  RegrowthPolicyTest() {
    job.mutable_config()->mutable_parallel()->set_workers(4);
    *job.mutable_config() = CompleteJobConfig(job.config()).value();
    job.mutable_progress()->set_total_steps(1'000'000);
    regrowth.BeginAttempt(start);
    TrainFor(0);
  }

  void TrainFor(int elapsed) {
    job.mutable_progress()->set_step(1 + elapsed);
    regrowth.Observe(start + seconds(10 + elapsed), job.progress());
  }

  const Clock::time_point start = Clock::now();
  v1::Job job;
  Regrowth regrowth{30};
};

TEST_F(RegrowthPolicyTest, AnAttemptTrainsForTheWaitFirst) {
  TrainFor(29);
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), IsEmpty());
  TrainFor(30);
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), ElementsAre(3, 4));
  regrowth.BeginAttempt(start + seconds(50));
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), IsEmpty());
  // One that is slow to start waits for as long as that took.
  TrainFor(140);
  EXPECT_EQ(regrowth.WaitSeconds({}), 100);
}

TEST_F(RegrowthPolicyTest, WaitingForAnotherJobIsNoPartOfStarting) {
  regrowth.BeginAttempt(start);
  regrowth.LeaveOutOfStartup(start + seconds(7200));
  TrainFor(7200);
  EXPECT_EQ(regrowth.WaitSeconds({}), 30);
}

TEST_F(RegrowthPolicyTest, AJobThatIsNearlyDoneStays) {
  TrainFor(99);
  // With 50 s left, four workers would save 25 s and three 17 s, against twice 10 s.
  job.mutable_progress()->set_total_steps(150);
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), ElementsAre(4));
  job.mutable_progress()->set_total_steps(139);
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), IsEmpty());
}

TEST_F(RegrowthPolicyTest, AJobInReplicasGrowsByWholeOnes) {
  job.mutable_config()->mutable_parallel()->clear_mode();
  job.mutable_config()->mutable_parallel()->set_replicas(2);
  TrainFor(30);
  EXPECT_THAT(regrowth.SizesThatPay(job, 2), ElementsAre(4));
}

TEST_F(RegrowthPolicyTest, EachSetbackDoublesTheWaitUntilAGrowthLasts) {
  v1::Regrowth record;
  for (const int wait : {60, 120, 240, 480, 960, 1920, 1920}) {
    regrowth.Grow(start, {"a"}, {"a", "b"});
    EXPECT_THAT(regrowth.next_pairs(), ElementsAre("a", "b"));
    EXPECT_TRUE(regrowth.FallBack(start + seconds(5), record));
    EXPECT_THAT(regrowth.next_pairs(), ElementsAre("a"));
    // A failure on the former workers is none of the growth's doing.
    EXPECT_FALSE(regrowth.FallBack(start + seconds(6), record));
    EXPECT_EQ(regrowth.WaitSeconds(record), wait);
  }
  regrowth.Grow(start, {"a"}, {"a", "b"});
  EXPECT_FALSE(regrowth.FallBack(start + Regrowth::kProbation, record));
  EXPECT_EQ(regrowth.WaitSeconds(record), 30);
}

TEST(Membership, ADaemonIsSteadyUntilItFallsSilentOrRestarts) {
  Membership membership;
  const Clock::time_point start = Clock::now();
  v1::Daemon worker = MakeDaemon(v1::ROLE_WORKER, "0");
  const auto renewed_at = [&](int second) {
    EXPECT_TRUE(membership.Renew(worker, start + seconds(second)).ok());
    return membership.SteadySeconds(worker, start + seconds(second));
  };
  for (const int second : {0, 2, 4}) EXPECT_EQ(renewed_at(second), second);
  EXPECT_EQ(membership.SteadySeconds(worker, start + seconds(8)), 0);
  EXPECT_EQ(renewed_at(9), 0);
  EXPECT_EQ(renewed_at(10), 1);
  worker.set_instance("another");
  EXPECT_EQ(renewed_at(11), 0);
}

// Pairs with one letter for a name, all steady for a minute.
ClusterSnapshot SteadyPairs(std::string_view busy, std::string_view free) {
  ClusterSnapshot cluster;
  for (const char name : absl::StrCat(busy, free)) {
    cluster.pairs.push_back({.name = std::string(1, name),
                             .has_worker = true,
                             .has_sampler = true,
                             .busy = busy.find(name) != std::string_view::npos,
                             .steady_seconds = 60});
  }
  return cluster;
}

std::vector<std::string> GrownPairs(const ClusterSnapshot& cluster, const ShrunkJob& job) {
  const std::vector<Action> actions = Regrow(cluster, {job});
  return actions.empty() ? std::vector<std::string>() : actions.front().pairs;
}

TEST(Regrow, TakesOnlySteadyPairsThatTheJobCanUse) {
  ClusterSnapshot cluster = SteadyPairs("a", "bcdefg");
  for (PairState& pair : cluster.pairs) {
    pair.memory_bytes = 100;
    pair.accelerator_host = "host";
  }
  cluster.pairs[1].steady_seconds = 29;
  cluster.pairs[2].memory_bytes = 99;
  cluster.pairs[3].accelerator_host = "";
  cluster.pairs[4].has_sampler = false;
  ShrunkJob job{"shrunk", {"a"}, {2, 3, 4}, 30, 100, {}, {"f"}};
  EXPECT_THAT(GrownPairs(cluster, job), ElementsAre("a", "g"));
  job.sizes = {3, 4};
  EXPECT_THAT(GrownPairs(cluster, job), IsEmpty());
}

TEST(Regrow, LeavesAPairToAJobThatCouldStartOnItSooner) {
  const ShrunkJob job{"shrunk", {"a", "b"}, {3}};
  ClusterSnapshot cluster = SteadyPairs("abc", "d");
  // The first starts now, and the second once "c" is free.
  for (const int workers : {1, 2}) {
    cluster.queue = {{"queued", workers}};
    EXPECT_THAT(GrownPairs(cluster, job), IsEmpty());
  }
  cluster.queue = {{"queued", 3}, {"behind", 1}};
  EXPECT_THAT(GrownPairs(cluster, job), ElementsAre("a", "b", "d"));
  cluster.queue[0].recovering = true;
  EXPECT_THAT(GrownPairs(cluster, job), IsEmpty());
}

TEST(Regrow, GivesNoPairToTwoJobs) {
  std::mt19937 random(20);
  int growths = 0;
  for (int round = 0; round < 300; ++round) {
    const ClusterSnapshot cluster = [&] {
      ClusterSnapshot own = SteadyPairs("abc", std::string_view("defghi").substr(random() % 7));
      for (auto count = random() % 3; count > 0; --count) {
        own.queue.push_back({absl::StrCat(count), static_cast<int>(1 + random() % 9)});
      }
      return own;
    }();
    std::vector<Action> actions =
        Regrow(cluster, {{"first", {"a"}, {2, 3}}, {"second", {"b", "c"}, {4}}});
    growths += static_cast<int>(actions.size());
    std::ranges::copy(Schedule(cluster), std::back_inserter(actions));
    std::set<std::string> taken;
    for (const Action& action : actions) {
      for (const std::string& pair : action.pairs) EXPECT_TRUE(taken.insert(pair).second) << round;
    }
  }
  EXPECT_GT(growths, 100);
}

// A job of two workers has lost worker-0, and its second attempt runs on worker-1.
class RegrowingTest : public CoordinatorTest {
 protected:
  void SetUp() override {
    limits = {.replacement_wait_seconds = 0, .regrow_wait_seconds = 0};
    Restart();
    for (const char* pair : {"0", "1"}) AddPair(pair);
    id = Submit(2);
    cluster.End(id, absl::UnavailableError("Socket closed"));
    ASSERT_THAT(cluster.Workers(id, 2), ElementsAre("worker-1"));
    progress.set_total_steps(int64_t{1} << 50);
  }

  // With worker-0 back, steps until the coordinator asks for a checkpoint.
  void TrainUntilAsked(int attempt) {
    const Clock::time_point deadline = Clock::now() + seconds(60);
    do {
      ASSERT_LT(Clock::now(), deadline);
      Register(MakeDaemon(v1::ROLE_STORE));
      for (const char* pair : {"0", "1"}) AddPair(pair);
      progress.set_step(progress.step() + 10);
      cluster.Report(id, attempt, progress);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } while (!IsAskedToSuspend(id));
    progress.set_checkpoint_step(progress.step());
    cluster.Report(id, attempt, progress);
  }

  void Grow(int attempt) {
    TrainUntilAsked(attempt);
    cluster.Suspend(id, attempt);
    EXPECT_THAT(cluster.Workers(id, attempt + 1), ElementsAre("worker-0", "worker-1"));
  }

  std::string id;
  v1::Progress progress;
};

TEST_F(RegrowingTest, ItIsNoRecoveryAndALaterJobCannotTakeTheWorker) {
  TrainUntilAsked(2);
  const std::string later = Submit(1);
  cluster.Suspend(id, 2);
  EXPECT_THAT(cluster.Workers(id, 3), ElementsAre("worker-0", "worker-1"));
  EXPECT_EQ(Get(later).state(), v1::JOB_STATE_QUEUED);

  const v1::Job job = Get(id);
  const std::string said = absl::StrCat("grew back from 1 to 2 workers at step ", progress.step());
  EXPECT_EQ(job.regrowth().decision(), said);
  EXPECT_THAT(cluster.Plan(id, 3).decisions, ElementsAre(said));
  EXPECT_EQ(job.active_workers(), 2);
  EXPECT_EQ(job.recoveries(), 1);
  EXPECT_EQ(job.worker_deaths(), 0);
  EXPECT_THAT(job.last_fault(), ::testing::HasSubstr("Socket closed"));
}

TEST_F(RegrowingTest, AWorkerThatKeepsFailingDoesNotFailTheJob) {
  // Had the job not just grown, the second error would end it, as would a third death.
  const std::vector errors = {absl::UnavailableError("died"), absl::InternalError("no memory"),
                              absl::UnavailableError("died")};
  int attempt = 2;
  for (const absl::Status& error : errors) {
    Grow(attempt);
    cluster.End(id, error, attempt + 1);
    attempt += 2;
    ASSERT_THAT(cluster.Workers(id, attempt), ElementsAre("worker-1"));
  }
  EXPECT_EQ(Get(id).regrowth().setbacks(), 3);
  cluster.End(id, absl::InternalError("diverged"), attempt);
  EXPECT_EQ(AwaitEnd(id).error(), "worker-1: diverged");
}

TEST_F(RegrowingTest, ItGoesOnAsItWasIfTheWorkerLeavesDuringTheCheckpoint) {
  TrainUntilAsked(2);
  coordinator->ReleaseLease("worker-0", v1::ROLE_WORKER);
  const std::string later = Submit(1);
  cluster.Suspend(id, 2);
  EXPECT_THAT(cluster.Workers(id, 3), ElementsAre("worker-1"));
  EXPECT_EQ(Get(later).state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(Get(id).regrowth().count(), 0);
  EXPECT_EQ(Get(id).recoveries(), 1);
}

TEST_F(RegrowingTest, ItGrowsAfterTheCoordinatorRestartsAndKeepsItsRecord) {
  Grow(2);
  cluster.End(id, absl::UnavailableError("died"), 3);
  ASSERT_THAT(cluster.Workers(id, 4), ElementsAre("worker-1"));
  Restart();
  AddPair("1");
  ASSERT_THAT(cluster.Workers(id, 5), ElementsAre("worker-1"));
  Grow(5);
  EXPECT_EQ(Get(id).regrowth().count(), 2);
  EXPECT_EQ(Get(id).regrowth().setbacks(), 1);
}

}  // namespace
}  // namespace cleave
