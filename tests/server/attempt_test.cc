// What an attempt's daemons are told, how they meet, and who is blamed.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <atomic>
#include <cmath>
#include <future>
#include <limits>

#include "common/graph/waiting.h"
#include "common/job/validation/complete_config.h"
#include "common/rpc/attempt_calls.h"
#include "server/attempt_monitor.h"
#include "server/attempt_plan.h"
#include "server/daemon_device.h"
#include "server/rendezvous.h"
#include "tests/server/fixtures.h"

namespace cleave {
namespace {

using absl::StatusCode;
using std::chrono::milliseconds;
using ::testing::ElementsAre;

constexpr std::chrono::hours kLongerThanAnyTest{1};

v1::Daemon Worker(int rank) { return MakeDaemon(v1::ROLE_WORKER, std::to_string(rank)); }

TEST(AttemptPlan, UsesNcclOnlyIfEveryWorkerHasItsOwnGpu) {
  const auto use_nccl = [](const std::vector<std::string>& gpus) {
    AttemptPlan plan;
    for (const std::string& gpu : gpus) plan.workers.emplace_back().set_gpu_uuid(gpu);
    return CanUseNccl(plan.workers);
  };
  EXPECT_TRUE(use_nccl({"a", "b", "c"}));
  EXPECT_FALSE(use_nccl({"a", "b", "a"}));
  EXPECT_FALSE(use_nccl({"a", ""}));
  EXPECT_FALSE(use_nccl({""}));
  v1::Daemon other_kind;
  other_kind.set_gpu_uuid("a");
  other_kind.set_lacks_nccl(true);
  EXPECT_FALSE(CanUseNccl({&other_kind, 1}));
}

TEST(AttemptPlan, NamesTheLayoutOfOneReplicaAndEverySampler) {
  AttemptPlan plan;
  plan.config.mutable_dataset()->set_version(3);
  plan.config.mutable_parallel()->set_workers(6);
  plan.config.mutable_parallel()->set_replicas(2);
  plan.config.mutable_parallel()->set_partitioner("hash");
  plan.config.mutable_parallel()->set_balance("edges");
  plan.store = MakeDaemon(v1::ROLE_STORE);
  for (int rank = 0; rank < 6; ++rank) {
    plan.samplers.push_back(MakeDaemon(v1::ROLE_SAMPLER, std::to_string(rank)));
  }
  plan.config = CompleteJobConfig(plan.config).value();
  v1::Dataset dataset;
  dataset.add_vertex_types()->set_feature_width(1);
  const v1::Assignment assignment = *plan.SharedAssignment(dataset);
  EXPECT_EQ(assignment.layout().parts(), 3);
  EXPECT_EQ(assignment.layout().method(), "hash edges");
  EXPECT_EQ(assignment.layout().dataset().version(), 3);
  EXPECT_EQ(assignment.store().address(), "store:1");
  ASSERT_EQ(assignment.samplers_size(), 6);
  EXPECT_EQ(assignment.samplers(4).name(), "sampler-4");
}

AttemptPlan TwoWorkersOnALargeGraph(v1::Dataset& dataset) {
  v1::VertexType& vertices = *dataset.add_vertex_types();
  vertices.set_count(4'000'000);
  vertices.set_feature_width(1000);
  vertices.mutable_splits()->set_train(5000);
  dataset.add_edge_types()->set_count(100'000'000);
  AttemptPlan plan;
  plan.config.mutable_parallel()->set_workers(2);
  plan.config = CompleteJobConfig(plan.config).value();
  plan.workers = plan.samplers = {Worker(0), Worker(1)};
  return plan;
}

TEST(AttemptPlan, KeepsToABudgetOrSaysWhyItCannot) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  EXPECT_FALSE(plan.SharedAssignment(dataset)->has_memory());
  plan.config.mutable_parallel()->set_mode("auto");
  plan.config.mutable_resources()->set_memory("1GiB");
  const v1::Assignment assignment = plan.SharedAssignment(dataset).value();
  EXPECT_EQ(assignment.config().parallel().mode(), "split");
  EXPECT_EQ(assignment.config().parallel().partitioner(), "presample");
  EXPECT_EQ(assignment.decisions_size(), 2);
  plan.config.mutable_resources()->set_memory("20MiB");
  EXPECT_TRUE(absl::IsInvalidArgument(plan.SharedAssignment(dataset).status()));
}

TEST(AttemptPlan, ReplacesLayoutMethodsThatOutgrowTheBudget) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  plan.config.mutable_parallel()->set_partitioner("hep");
  plan.config.mutable_parallel()->set_order("rabbit");
  plan.config.mutable_parallel()->set_repartition(1);
  const auto layout_within = [&](const char* budget) {
    plan.config.mutable_resources()->set_memory(budget);
    const v1::Assignment assignment = plan.SharedAssignment(dataset).value();
    const v1::LayoutKey& layout = assignment.layout();
    return absl::StrCat(layout.method(), ",", layout.order(), ",", assignment.pause_step());
  };
  EXPECT_EQ(layout_within("200GiB"), "hep vertices,rabbit,5");
  // 1 GiB, less 8 MiB and 96 bytes a vertex.
  EXPECT_EQ(layout_within("1GiB"), "multilevel vertices within 681353216,,0");
  EXPECT_EQ(layout_within("370MiB"), "hash vertices,,0");
}

TEST(AttemptPlan, KeepsAMoveOnlyOnAsManyParts) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  plan.attempt.set_job_id("job-1");
  plan.config.mutable_parallel()->set_partitioner("embedpart");
  plan.config.mutable_parallel()->set_repartition(2);
  const auto choice = [&] {
    const v1::Assignment assignment = plan.SharedAssignment(dataset).value();
    return absl::StrCat(assignment.config().parallel().partitioner(), ",", assignment.pause_step());
  };
  EXPECT_EQ(choice(), "hash,10");
  plan.repartition.emplace();
  EXPECT_EQ(choice(), "hash,0");
  plan.repartition->set_parts(2);
  EXPECT_EQ(choice(), "embedpart:job-1,0");
  plan.repartition->set_parts(3);
  EXPECT_EQ(choice(), "presample,0");
  plan.config.mutable_parallel()->set_partitioner("hash");
  EXPECT_EQ(choice(), "presample,0");
}

TEST(AttemptPlan, TakesAGpusSizeAsABudgetAndSharesItOut) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  const auto feature_bytes = [&](const char* second_gpu) {
    for (v1::Daemon& worker : plan.workers) worker.set_memory_bytes(int64_t{8} << 30);
    plan.workers[0].set_gpu_uuid("a");
    plan.workers[1].set_gpu_uuid(second_gpu);
    plan.samplers = plan.workers;
    return plan.SharedAssignment(dataset)->memory().feature_bytes() >> 30;
  };
  EXPECT_THAT(feature_bytes("b"), testing::AllOf(testing::Ge(2), testing::Lt(7)));
  EXPECT_THAT(feature_bytes("a"), testing::AllOf(testing::Ge(1), testing::Lt(3)));
}

TEST(AttemptPlan, AWorkerHasItsAcceleratorToItselfIfItsSamplerIsOnTheCpu) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  plan.samplers = plan.workers;  // In the same processes.
  for (v1::Daemon& worker : plan.workers) {
    worker.set_gpu_uuid(worker.name());
    worker.set_memory_bytes(int64_t{8} << 30);
  }
  EXPECT_FALSE(plan.PairBudget().shared);
  EXPECT_GT(plan.SharedAssignment(dataset)->memory().topology_bytes() >> 30, 8);
  EXPECT_THAT(plan.SharedAssignment(dataset)->memory().feature_bytes() >> 30,
              testing::AllOf(testing::Ge(2), testing::Lt(7)));
}

TEST(AttemptPlan, GroupsBatchesOnlyWhereAGpuHasRoom) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  EXPECT_EQ(plan.SharedAssignment(dataset)->group(), 0);
  const auto on_gpus_of = [&](int64_t gibibytes) {
    for (v1::Daemon& worker : plan.workers) {
      worker.set_gpu_uuid(worker.name());
      worker.set_memory_bytes(gibibytes << 30);
    }
    plan.samplers = plan.workers;
    return plan.SharedAssignment(dataset).value();
  };
  EXPECT_EQ(on_gpus_of(140).group(), 8);
  EXPECT_EQ(on_gpus_of(8).group(), 0);
  // At worst, a single target now needs the whole graph. The features must still be paged.
  plan.config.mutable_sampler()->set_fanouts(0, -1);
  EXPECT_THAT(on_gpus_of(8).memory().feature_bytes(),
              testing::AllOf(testing::Gt(0), testing::Lt(4L << 30)));
}

TEST(AttemptPlan, PipelinesSelectiveJobsOnGpusOneBatchAtATime) {
  for (const char* job : {"task: 'link_prediction'", "model {type: 'rgcn'}",
                          "model {type: 'gcn' edge_weights: true}"}) {
    SCOPED_TRACE(job);
    v1::Dataset dataset;
    AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
    dataset.mutable_vertex_types(0)->set_feature_width(16);
    for (const char* name : {"a", "b"}) dataset.mutable_vertex_types(0)->add_classes(name);
    dataset.mutable_edge_types(0)->set_weighted(true);
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(job, &plan.config));
    plan.config.mutable_parallel()->set_workers(2);
    plan.config = CompleteJobConfig(plan.config).value();
    EXPECT_EQ(plan.SharedAssignment(dataset)->group(), 0);
    v1::Assignment on_cpus = plan.SharedAssignment(dataset).value();
    on_cpus.mutable_layout()->set_parts(2);
    EXPECT_TRUE(ExchangesAhead(on_cpus));
    EXPECT_EQ(PrefetchDepthOf(on_cpus).held, 2);
    on_cpus.mutable_memory();
    EXPECT_FALSE(ExchangesAhead(on_cpus));
    for (v1::Daemon& worker : plan.workers) {
      worker.set_gpu_uuid(worker.name());
      worker.set_memory_bytes(int64_t{140} << 30);
    }
    plan.samplers = plan.workers;
    v1::Assignment assignment = plan.SharedAssignment(dataset).value();
    EXPECT_TRUE(CompileAssignment(assignment).sampling.selective());
    EXPECT_EQ(PrefetchDepthOf(assignment).group, 1);
    EXPECT_EQ(PrefetchDepthOf(assignment).held, 2);
    assignment.set_group(2);
    EXPECT_THROW(CompileAssignment(assignment), std::invalid_argument);
  }
}

TEST(AttemptPlan, TakesHalosOnlyIfTheyAreSmallAndFit) {
  v1::Dataset dataset;
  AttemptPlan plan = TwoWorkersOnALargeGraph(dataset);
  dataset.mutable_vertex_types(0)->add_classes("only");
  plan.config.Clear();
  plan.config.mutable_parallel()->set_workers(2);
  plan.config.mutable_infer()->set_parts(100);
  plan.config = CompleteJobConfig(plan.config).value();
  const auto assign = [&](const char* strategy, double growth, const char* memory) {
    v1::Halo halo;
    for (int hop = 0; hop <= 3; ++hop) {
      halo.add_vertices(std::llround(40'000 * std::pow(growth, hop)));
      if (hop < 3) halo.add_edges(25 * halo.vertices(hop));
    }
    plan.config.mutable_infer()->set_strategy(strategy);
    plan.config.mutable_resources()->set_memory(memory);
    return plan.SharedAssignment(dataset, std::vector(100, halo));
  };
  const v1::Assignment small = assign("auto", 1.05, "500GiB").value();
  EXPECT_EQ(small.halo_parts().parts(), 100);
  EXPECT_EQ(small.layout().parts(), 1);
  EXPECT_THAT(small.decisions(0), testing::StartsWith("halo: "));
  EXPECT_EQ(assign("auto", 1.4, "500GiB")->layout().parts(), 2);
  EXPECT_TRUE(assign("halo", 1.4, "500GiB")->has_halo_parts());
  // Now a layer at a time would be paged.
  EXPECT_TRUE(assign("auto", 1.4, "4GiB")->has_halo_parts());
  EXPECT_FALSE(assign("auto", 1.4, "700MiB")->has_halo_parts());
  ExpectError(assign("halo", 1.4, "700MiB").status(), absl::StatusCode::kInvalidArgument,
              "the largest halo needs");
}

TEST(IsSuspension, GoesByTheExceptionAndNotByItsText) {
  const grpc::Status suspended = StatusOf([] { throw Suspended(7); });
  EXPECT_EQ(suspended.error_code(), grpc::StatusCode::CANCELLED);
  EXPECT_EQ(suspended.error_message(), "suspended at step 7");
  EXPECT_TRUE(IsSuspension(suspended));
  EXPECT_FALSE(IsSuspension({grpc::StatusCode::CANCELLED, suspended.error_message()}));
  EXPECT_FALSE(IsSuspension(grpc::Status::OK));
}

TEST(AttemptMonitor, CountsEachSuccessOnce) {
  AttemptMonitor monitor;
  for (int rank = 0; rank < 3; ++rank) monitor.Report(Worker(rank), absl::OkStatus());
  EXPECT_TRUE(monitor.Await(2).ok());
  auto waiting = std::async(std::launch::async, [&] { return monitor.Await(2); });
  monitor.Stop(absl::CancelledError("enough"));
  EXPECT_EQ(waiting.get(), absl::CancelledError("enough"));
}

TEST(AttemptMonitor, TheFirstErrorThatIsNotAbortedIsTheCause) {
  AttemptMonitor monitor(kLongerThanAnyTest);
  monitor.Report(Worker(0), absl::AbortedError("a peer went away"));
  auto waiting = std::async(std::launch::async, [&] { return monitor.Await(0); });
  monitor.Report(Worker(1), absl::UnavailableError("Socket closed"));
  monitor.Report(Worker(2), absl::InternalError("a later error"));
  monitor.Report(Worker(3), absl::UnavailableError("Socket closed"));
  EXPECT_EQ(waiting.get().message(), "worker-1 (worker-1:1) is unavailable: Socket closed");
  EXPECT_THAT(monitor.Unreachable(), ElementsAre("worker-1", "worker-3"));
}

TEST(AttemptMonitor, ALostLeaseDisplacesAborted) {
  AttemptMonitor monitor(kLongerThanAnyTest);
  monitor.Report(Worker(0), absl::AbortedError("a peer went away"));
  monitor.Stop(absl::CancelledError("store shut down"));
  EXPECT_EQ(monitor.Await(1).message(), "store shut down");
}

TEST(AttemptMonitor, TheFirstAbortedStandsIfNothingElseComes) {
  AttemptMonitor monitor(milliseconds(20));
  monitor.Report(Worker(0), absl::OkStatus());
  monitor.Report(Worker(1), absl::AbortedError("first"));
  monitor.Report(Worker(2), absl::AbortedError("second"));
  EXPECT_EQ(monitor.Await(1), absl::AbortedError("worker-1: first"));
  monitor.Report(Worker(3), absl::CancelledError("by the coordinator itself"));
  EXPECT_EQ(monitor.Await(1), absl::AbortedError("worker-1: first"));
}

class RendezvousTest : public ::testing::Test {
 protected:
  RendezvousTest() {
    attempt.set_job_id("job-a");
    attempt.set_number(1);
    keys.Open(attempt);
  }

  // Returns once the call is waiting.
  auto StartWaiting(const std::string& key) {
    const auto polled = std::make_shared<std::atomic<bool>>(false);
    auto result = std::async(std::launch::async, [this, key, polled] {
      return keys.Get(attempt, key, milliseconds::max(), [&] {
        polled->store(true);
        polled->notify_all();
        return false;
      });
    });
    polled->wait(false);
    return result;
  }

  Rendezvous keys;
  v1::Attempt attempt;
};

TEST_F(RendezvousTest, GetWaitsForAKey) {
  EXPECT_EQ(keys.Get(attempt, "k", milliseconds(0), Never).value(), std::nullopt);
  EXPECT_EQ(keys.Get(attempt, "k", milliseconds::min(), Never).value(), std::nullopt);
  EXPECT_EQ(keys.Get(attempt, "k", kLongerThanAnyTest, Always).value(), std::nullopt);
  auto waiting = StartWaiting("k");
  const std::string bytes("\0\xff", 2);
  ASSERT_TRUE(keys.Set(attempt, "k", bytes).ok());
  EXPECT_EQ(waiting.get().value(), bytes);
  ASSERT_TRUE(keys.Set(attempt, "k", "").ok());
  EXPECT_EQ(keys.Get(attempt, "k", milliseconds(0), Never).value(), "");
}

TEST_F(RendezvousTest, AddsToDecimalNumbersOnly) {
  EXPECT_EQ(keys.Add(attempt, "n", 5).value(), 5);
  EXPECT_EQ(keys.Add(attempt, "n", -2).value(), 3);
  ExpectError(keys.Add(attempt, "n", std::numeric_limits<int64_t>::max()).status(),
              StatusCode::kInvalidArgument, "holds '3'");
  EXPECT_EQ(keys.Get(attempt, "n", milliseconds(0), Never).value(), "3");
  ASSERT_TRUE(keys.Set(attempt, "n", "text").ok());
  ExpectError(keys.Add(attempt, "n", 1).status(), StatusCode::kInvalidArgument, "holds 'text'");
}

TEST_F(RendezvousTest, KeysBelongToOneRunningAttempt) {
  ASSERT_TRUE(keys.Set(attempt, "k", "v").ok());
  v1::Attempt next = attempt;
  next.set_number(2);
  ExpectError(keys.Set(next, "k", "v"), StatusCode::kAborted, "attempt 2 of job-a");
  keys.Open(next);
  EXPECT_EQ(keys.Get(next, "k", milliseconds(0), Never).value(), std::nullopt);

  auto waiting = StartWaiting("unset");
  keys.Close(attempt);
  EXPECT_TRUE(absl::IsAborted(waiting.get().status()));
  EXPECT_TRUE(absl::IsAborted(keys.Add(attempt, "n", 1).status()));
}

}  // namespace
}  // namespace cleave
