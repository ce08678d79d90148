#include "server/serving_placement.h"
#include "tests/server/coordinator_fixture.h"

namespace cleave {
namespace {

IdlePair MakeIdlePair(const std::string& name, bool serve_only = false) {
  IdlePair pair{MakeDaemon(v1::ROLE_WORKER, name), MakeDaemon(v1::ROLE_SAMPLER, name)};
  pair.worker.set_serve_only(serve_only);
  return pair;
}

class PlacementTest : public ::testing::Test {
 protected:
  const IdlePair& Begin(const std::string& model) {
    now += std::chrono::milliseconds(1);
    const IdlePair& pair = placement.Choose(pairs, model, now);
    placement.Begin(pair, model, now);
    return pair;
  }

  std::string Call(const std::string& model, bool fails = false) {
    const IdlePair& pair = Begin(model);
    placement.End(pair, fails, now);
    return pair.worker.pair();
  }

  ServingPlacement placement;
  std::vector<IdlePair> pairs;
  Clock::time_point now = Clock::now();
};

TEST_F(PlacementTest, EachModelKeepsItsWorkerAndTheLeastUsedGivesWay) {
  pairs = {MakeIdlePair("a"), MakeIdlePair("b")};
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(Call("first"), "a");
    EXPECT_EQ(Call("second"), "b");
  }
  EXPECT_EQ(Call("first"), "a");
  EXPECT_EQ(Call("third"), "b");
}

TEST_F(PlacementTest, OneKeptForServingComesFirstUnlessItIsFailingOrSilent) {
  pairs = {MakeIdlePair("jobs"), MakeIdlePair("kept", /*serve_only=*/true)};
  EXPECT_EQ(Call("model", /*fails=*/true), "kept");
  EXPECT_EQ(Call("model"), "jobs");
  now += kLeaseDuration;
  EXPECT_EQ(Call("model"), "kept");
  pairs[1].silent = true;
  EXPECT_EQ(Call("model"), "jobs");
}

TEST_F(PlacementTest, WhenAllHaveFailedTheyAreTriedInTurn) {
  pairs = {MakeIdlePair("a", /*serve_only=*/true), MakeIdlePair("b")};
  for (const char* expected : {"a", "b", "a", "b"}) EXPECT_EQ(Call("model", true), expected);
}

TEST_F(PlacementTest, ABusyModelSpreadsOnlyToUnusedWorkersThatAreKeptForServing) {
  pairs = {MakeIdlePair("a"), MakeIdlePair("b")};
  EXPECT_EQ(Begin("model").worker.pair(), "a");
  EXPECT_EQ(Begin("model").worker.pair(), "a");

  pairs = {MakeIdlePair("c", true), MakeIdlePair("d", true), MakeIdlePair("e", true)};
  EXPECT_EQ(Call("other"), "c");
  EXPECT_EQ(Begin("model").worker.pair(), "d");
  EXPECT_EQ(Begin("model").worker.pair(), "e");
  EXPECT_EQ(Begin("model").worker.pair(), "d");
  now += ServingPlacement::kUnusedAfter;
  EXPECT_EQ(Begin("model").worker.pair(), "c");
}

TEST_F(CoordinatorTest, AWorkerKeptForServingGetsNoJobAndNoLayout) {
  const IdlePair kept = MakeIdlePair("0", /*serve_only=*/true);
  Register(kept.worker);
  Register(kept.sampler);
  const std::string id = Submit();
  EXPECT_EQ(Get(id).activity(), "waiting for 1 worker: 0 free of 0 registered");
  EXPECT_FALSE(coordinator->AwaitSampler(Always).ok());
  EXPECT_EQ(Gauge("cleave_coordinator_daemons", "worker"), 0);
  EXPECT_EQ(Gauge("cleave_coordinator_daemons", "serving"), 1);

  AddPair("1");
  EXPECT_THAT(cluster.Workers(id), testing::ElementsAre("worker-1"));
  const std::vector<IdlePair> idle = coordinator->IdlePairs({}).value();
  ASSERT_EQ(idle.size(), 1);
  EXPECT_EQ(idle[0].Identity(), kept.Identity());
}

TEST(MembershipSilenceTest, ADaemonIsSilentLongBeforeItsLeaseEnds) {
  Membership membership;
  const v1::Daemon worker = MakeDaemon(v1::ROLE_WORKER, "0");
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(membership.Renew(worker, start).ok());
  EXPECT_FALSE(membership.IsSilent(worker, start + kSilentAfter / 2));
  EXPECT_TRUE(membership.IsSilent(worker, start + kSilentAfter));
  ASSERT_TRUE(membership.Renew(worker, start + kSilentAfter).ok());
  EXPECT_FALSE(membership.IsSilent(worker, start + kSilentAfter));
}

}  // namespace
}  // namespace cleave
