// Who is alive, and who gets which job.

#include <algorithm>
#include <random>

#include "server/membership.h"
#include "server/recovery.h"
#include "server/scheduler.h"
#include "tests/server/fixtures.h"

namespace cleave {
namespace {

using absl::StatusCode;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(Scheduler, SaysWhatEachJobWaitsFor) {
  ClusterSnapshot cluster{0,
                          {{"a", true, true, true}, {"b", true, true}, {"c", true, false}},
                          {{"big", 2}, {"small", 1}}};
  EXPECT_EQ(Schedule(cluster)[1].waiting_for, "waiting for a store");
  cluster.missing_shard = 2;
  EXPECT_EQ(Schedule(cluster)[1].waiting_for, "waiting for store shard 2");
  cluster.missing_shard.reset();
  const std::vector<Action> actions = Schedule(cluster);
  EXPECT_EQ(actions[0].waiting_for,
            "waiting for 2 workers: 1 free of 2 registered; pair c has no sampler");
  EXPECT_EQ(actions[1].waiting_for, "waiting behind big");
}

TEST(Scheduler, ARecoveringJobTakesWhatIsFreeAndKeepsItsPlace) {
  ClusterSnapshot cluster{
      {}, {{"a", true, true}, {"b", true, true}}, {{"hurt", 4, 2}, {"next", 1}}};
  EXPECT_THAT(Schedule(cluster)[0].pairs, ElementsAre("a", "b"));
  cluster.queue[0].paused = true;
  EXPECT_THAT(Schedule(cluster)[0].pairs, IsEmpty());
  EXPECT_EQ(Schedule(cluster)[1].waiting_for, "waiting behind hurt");
  cluster.queue[0] = {"hurt", 4, 1};
  EXPECT_EQ(Schedule(cluster)[0].waiting_for, "waiting for 3 workers: 2 free of 2 registered");
}

TEST(Scheduler, AJobForMoreWorkersThanExistIsPassedUntilTheyDo) {
  ClusterSnapshot cluster{{}, {{"a", true, true}}, {{"big", 2}, {"small", 1}}};
  EXPECT_THAT(Schedule(cluster)[1].pairs, ElementsAre("a"));
  cluster.is_growing = true;
  EXPECT_EQ(Schedule(cluster)[1].waiting_for, "waiting behind big");
  cluster.is_growing = false;
  cluster.pairs.push_back({"b", true, true, true});
  EXPECT_EQ(Schedule(cluster)[1].waiting_for, "waiting behind big");
}

TEST(Scheduler, AJobGetsAndReservesOnlyWorkersThatAllowAllItsModules) {
  ClusterSnapshot cluster{{},
                          {{"a", true, true}, {"b", true, true}, {"c", true, true}},
                          {{"modules", 1}, {"later", 1}, {"plain", 2}}};
  cluster.queue[0].modules = cluster.queue[1].modules = {"ours.layers:Conv", "torch.nn:Linear"};
  cluster.pairs[0].allowed_modules = {"our", "torch"};
  cluster.pairs[1].allowed_modules = {"ours", "torch.nn:Linear"};
  std::vector<Action> actions = Schedule(cluster);
  EXPECT_THAT(actions[0].pairs, ElementsAre("b"));
  EXPECT_EQ(actions[1].waiting_for,
            "waiting for 1 worker: 0 free of 3 registered, of which 1 allows ours.layers:Conv and "
            "torch.nn:Linear (--allow-module)");
  EXPECT_THAT(actions[2].pairs, ElementsAre("a", "c"));
  EXPECT_TRUE(CouldRun(cluster, 1, 0, cluster.queue[0].modules));
  EXPECT_FALSE(CouldRun(cluster, 2, 0, cluster.queue[0].modules));

  // Smaller jobs cannot starve it of those workers.
  cluster.queue[0].workers = 2;
  cluster.pairs[2] = {"c", true, true, true, 0, "", {"*"}};
  actions = Schedule(cluster);
  EXPECT_EQ(actions[1].waiting_for, "waiting behind modules");
  EXPECT_EQ(actions[2].waiting_for, "waiting behind modules");

  // One that too few allow holds up nothing.
  cluster.queue[0].workers = 3;
  EXPECT_THAT(Schedule(cluster)[1].pairs, ElementsAre("b"));
}

TEST(Scheduler, PutsAJobOnTheAcceleratorsOfAsFewHostsAsWillDo) {
  // A pair's host is its first letter. "b" and "d" each have a GPU that is busy.
  ClusterSnapshot cluster;
  for (const std::string name : {"a0", "b0", "b1", "b2", "c0", "c1", "c2", "d0", "d1", "d2"}) {
    cluster.pairs.push_back({name, true, true, name == "b0" || name == "d1", 0, name.substr(0, 1)});
  }
  const auto pairs_for = [&](int workers) {
    cluster.queue = {{"job", workers}};
    return Schedule(cluster)[0].pairs;
  };
  EXPECT_THAT(pairs_for(1), ElementsAre("a0"));
  EXPECT_THAT(pairs_for(2), ElementsAre("b1", "b2"));
  EXPECT_THAT(pairs_for(3), ElementsAre("c0", "c1", "c2"));
  EXPECT_THAT(pairs_for(4), ElementsAre("c0", "c1", "c2", "a0"));
  EXPECT_THAT(pairs_for(5), ElementsAre("c0", "c1", "c2", "b1", "b2"));
  cluster.queue = {{"recovering", 10, 9}};
  EXPECT_EQ(Schedule(cluster)[0].pairs.size(), 8);
  // A CPU worker that comes first by its name is not passed over.
  cluster.pairs[0].accelerator_host.clear();
  EXPECT_THAT(pairs_for(2), ElementsAre("a0", "b1"));
}

TEST(Recovery, BacksOffAndGivesUpUnlessACheckpointIsNew) {
  const Clock::time_point now;
  Recovery recovery({.max_retries = 5});
  for (const int checkpoint : {0, 10}) {
    for (const int pause : {0, 1, 2, 4, 8}) {
      EXPECT_TRUE(recovery.Fault(now, checkpoint));
      EXPECT_TRUE(recovery.IsBackingOff(now + seconds(pause - 1)));
      EXPECT_FALSE(recovery.IsBackingOff(now + seconds(pause)));
    }
  }
  EXPECT_FALSE(recovery.Fault(now, 10));
  EXPECT_FALSE(recovery.AcceptsFewerWorkers(now + seconds(9)));
  EXPECT_TRUE(recovery.AcceptsFewerWorkers(now + seconds(10)));
  EXPECT_FALSE(recovery.IsOutOfTime(now + seconds(599)));
  EXPECT_TRUE(recovery.IsOutOfTime(now + seconds(600)));
  recovery.NoteEquipped(now + seconds(900));
  EXPECT_FALSE(recovery.IsOutOfTime(now + seconds(1499)));
  EXPECT_TRUE(recovery.IsOutOfTime(now + seconds(1500)));
}

TEST(Scheduler, StartsTheLongestPrefixThatFitsOnPairsInNaturalOrder) {
  std::mt19937 random(1);
  int started = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    ClusterSnapshot cluster;
    if (random() % 8 == 0) cluster.missing_shard = 0;
    std::vector<std::string> usable;
    for (int number = static_cast<int>(random() % 14); number < 14; ++number) {
      const PairState pair{"gpu-" + std::to_string(number), random() % 8 != 0, random() % 8 != 0,
                           random() % 4 == 0};
      cluster.pairs.push_back(pair);
      if (!cluster.missing_shard && pair.has_worker && pair.has_sampler && !pair.busy) {
        usable.push_back(pair.name);
      }
    }
    std::ranges::shuffle(cluster.pairs, random);
    for (auto job = random() % 6; job > 0; --job) {
      cluster.queue.push_back({std::to_string(job), 1 + static_cast<int>(random() % 4)});
    }

    const std::vector<Action> actions = Schedule(cluster);
    ASSERT_EQ(actions.size(), cluster.queue.size());
    std::vector<std::string> taken;
    size_t demand = 0;
    const auto registered = std::ranges::count_if(
        cluster.pairs, [](const PairState& pair) { return pair.has_worker && pair.has_sampler; });
    for (size_t i = 0; i < actions.size(); ++i) {
      const bool possible = cluster.queue[i].workers <= registered;
      demand += possible ? cluster.queue[i].workers : 0;
      const bool fits = possible && demand <= usable.size();
      EXPECT_EQ(actions[i].job_id, cluster.queue[i].id);
      ASSERT_EQ(std::ssize(actions[i].pairs), fits ? cluster.queue[i].workers : 0) << trial;
      EXPECT_EQ(actions[i].waiting_for.empty(), fits) << trial;
      taken.insert(taken.end(), actions[i].pairs.begin(), actions[i].pairs.end());
      started += fits ? 1 : 0;
    }
    usable.resize(taken.size());
    ASSERT_EQ(taken, usable) << trial;
  }
  EXPECT_GT(started, 500);
}

Clock::time_point At(int second) { return Clock::time_point(seconds(second)); }

std::vector<std::string> Instances(const std::vector<v1::Daemon>& daemons) {
  std::vector<std::string> instances(daemons.size());
  std::ranges::transform(daemons, instances.begin(), &v1::Daemon::instance);
  return instances;
}

TEST(Membership, DropsADaemonAfterTenSilentSeconds) {
  Membership members;
  const v1::Daemon worker = MakeDaemon(v1::ROLE_WORKER, "0");
  EXPECT_TRUE(members.Renew(worker, At(0)).value().joined);
  EXPECT_TRUE(members.Renew(MakeDaemon(v1::ROLE_STORE), At(0)).value().joined);
  EXPECT_FALSE(members.Renew(worker, At(5)).value().joined);
  EXPECT_THAT(members.Expire(At(9)), IsEmpty());
  EXPECT_TRUE(members.Store().has_value());
  EXPECT_THAT(Instances(members.Expire(At(10))), ElementsAre("store"));
  EXPECT_FALSE(members.Store().has_value());
  EXPECT_THAT(Instances(members.Expire(At(15))), ElementsAre("worker-0"));
  EXPECT_TRUE(members.Renew(worker, At(16)).value().joined);

  members.RenewAll(At(100));
  EXPECT_THAT(members.Expire(At(109)), IsEmpty());
  EXPECT_THAT(Instances(members.Expire(At(110))), ElementsAre("worker-0"));
}

TEST(Membership, ANewInstanceReplacesOnlyTheOneAtItsAddress) {
  for (const v1::Daemon& first : {MakeDaemon(v1::ROLE_STORE), MakeDaemon(v1::ROLE_SAMPLER, "0")}) {
    Membership members;
    ASSERT_TRUE(members.Renew(first, At(0)).ok());
    v1::Daemon second = first;
    second.set_instance("second");
    second.set_address("elsewhere:1");
    ExpectError(members.Renew(second, At(1)).status(), StatusCode::kAlreadyExists, first.address());
    EXPECT_THAT(Instances(members.List()), ElementsAre(first.instance()));

    second.set_address(first.address());
    EXPECT_EQ(members.Renew(second, At(1)).value().replaced.value().instance(), first.instance());
    EXPECT_FALSE(members.Release(first.instance(), first.role()).has_value());
    EXPECT_THAT(Instances(members.List()), ElementsAre("second"));
  }
}

TEST(Membership, OneProcessHoldsALeaseForEachRole) {
  Membership members;
  v1::Daemon daemon = MakeDaemon(v1::ROLE_WORKER, "0");
  ASSERT_TRUE(members.Renew(daemon, At(0)).ok());
  daemon.set_role(v1::ROLE_SAMPLER);
  EXPECT_FALSE(members.Renew(daemon, At(0)).value().replaced.has_value());
  EXPECT_TRUE(members.Release(daemon.instance(), v1::ROLE_WORKER).has_value());
  ASSERT_EQ(members.List().size(), 1);
  EXPECT_EQ(members.List()[0].role(), v1::ROLE_SAMPLER);
}

TEST(Membership, ListsByRoleAndThenName) {
  Membership members;
  for (const v1::Daemon& daemon :
       {MakeDaemon(v1::ROLE_WORKER, "10"), MakeDaemon(v1::ROLE_WORKER, "2"),
        MakeDaemon(v1::ROLE_SAMPLER, "2"), MakeDaemon(v1::ROLE_STORE)}) {
    ASSERT_TRUE(members.Renew(daemon, At(0)).ok());
  }
  EXPECT_THAT(Instances(members.List()),
              ElementsAre("store", "sampler-2", "worker-2", "worker-10"));
}

TEST(Membership, NamesAMissingField) {
  Membership members;
  const auto expect_refusal = [&](void (v1::Daemon::*clear)(), const std::string& field) {
    v1::Daemon daemon = MakeDaemon(v1::ROLE_WORKER, "0");
    (daemon.*clear)();
    ExpectError(members.Renew(daemon, At(0)).status(), StatusCode::kInvalidArgument, field);
  };
  expect_refusal(&v1::Daemon::clear_role, "daemon.role");
  expect_refusal(&v1::Daemon::clear_instance, "daemon.instance");
  expect_refusal(&v1::Daemon::clear_address, "daemon.address");
  expect_refusal(&v1::Daemon::clear_pair, "daemon.pair");
  EXPECT_THAT(members.List(), IsEmpty());
}

}  // namespace
}  // namespace cleave
