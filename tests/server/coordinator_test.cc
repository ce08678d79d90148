#include <future>

#include "tests/server/coordinator_fixture.h"

namespace cleave {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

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

TEST_F(CoordinatorTest, ACancelWaitsLongerForLearnedEmbeddingsButAShutdownDoesNot) {
  limits.checkpoint_wait_seconds = 0;
  Restart();
  for (const char* pair : {"0", "1"}) AddPair(pair);
  v1::SubmitJobRequest request;
  request.mutable_config()->mutable_dataset()->set_name("large");
  request.mutable_config()->mutable_model()->set_embed_ids(true);
  request.mutable_config()->mutable_model()->set_embedding(64);  // Two minutes to save.
  const std::string learning = coordinator->Submit(request, Never).value().id();
  const std::string plain = Submit();
  for (const std::string& id : {learning, plain}) {
    cluster.Workers(id);
    ASSERT_TRUE(coordinator->Cancel(id).ok());
  }
  // Neither saves a checkpoint. The later cancel runs out of time, and the earlier does not.
  ASSERT_TRUE(coordinator->AwaitCheckpoint(plain, Never).ok());
  EXPECT_THAT(cluster.Workers(Submit()), ElementsAre("worker-1"));
  EXPECT_TRUE(IsAskedToSuspend(learning));

  const auto drained = std::async(std::launch::async, [&] { coordinator->Drain(); });
  EXPECT_EQ(drained.wait_for(std::chrono::minutes(1)), std::future_status::ready);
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
