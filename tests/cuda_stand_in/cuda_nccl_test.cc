// Collectives over libtorch's real NCCL process group, on the stand-in. Each worker has a GPU of
// its own. One that makes no more calls is, to its peers, one that has frozen or been killed.

#include <c10/cuda/CUDAStream.h>

#include <array>
#include <deque>
#include <functional>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "common/graph/waiting.h"
#include "tests/cuda_stand_in/fixture.h"
#include "tests/worker/local_workers.h"
#include "worker/collectives/collectives.h"

namespace cleave {
namespace {

using stand_in::CurrentReport;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct NcclPeer {
  explicit NcclPeer(const Processor& gpu)
      : device(MakeDevice(gpu)),
        stream(*device->stream()),
        values(device->stream(), std::vector<float>{gpu.index + 1.0F, 10}),
        received(device->stream(), std::vector<float>(2)) {}

  void AllReduce() { collectives->AllReduce(values); }
  // Sends one value to each of two parts.
  void AllToAll() {
    constexpr std::array<int64_t, 2> kCounts = {1, 1};
    collectives->AllToAll({values.data(), 2, 1, 1}, kCounts, {received.data(), 2, 1, 1}, kCounts);
  }

  const std::unique_ptr<Device> device;
  Stream& stream;
  Array<float> values;
  Array<float> received;
  std::stop_source stop;
  std::optional<Collectives> collectives;
};

void WaitUntil(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

auto IsAbortedBy(const std::string& cause) { return ThrowsMessage<Aborted>(HasSubstr(cause)); }

class NcclTest : public StandInTest {
 protected:
  NcclTest() { ConfigureCollectives(); }

  ~NcclTest() override {
    workers_.clear();
    EXPECT_EQ(CurrentReport().resources.communicators, 0);
  }

  // Four workers have two groups each: everyone, and a replica of two.
  void Join(int workers, std::chrono::milliseconds deadline = kPeerDeadline) {
    workers_.clear();
    for (int rank = 0; rank < workers; ++rank) workers_.emplace_back(Gpu(rank));
    const auto rendezvous = std::make_shared<LocalRendezvous>();
    OnEach([&](int rank, NcclPeer& worker) {
      const ProcessGroupOptions options{.rank = rank,
                                        .workers = workers,
                                        .parts = 2,
                                        .use_nccl = true,
                                        .nccl_deadline = deadline};
      worker.collectives.emplace(options, *worker.device, rendezvous, worker.stop.get_token());
    });
  }

  // After a first collective, later ones return at once and wait on the stream.
  void JoinAndConnect(int workers, std::chrono::milliseconds deadline = kPeerDeadline) {
    Join(workers, deadline);
    OnEach([](int /*rank*/, NcclPeer& worker) {
      worker.AllToAll();
      worker.AllReduce();
      worker.stream.Synchronize();
    });
  }

  void OnEach(const std::function<void(int rank, NcclPeer&)>& work) {
    std::vector<std::future<void>> running;
    for (int rank = 0; NcclPeer& worker : workers_) {
      running.push_back(std::async(std::launch::async, work, rank++, std::ref(worker)));
    }
    for (std::future<void>& each : running) each.get();
  }

  NcclPeer& survivor() { return workers_.front(); }

  std::deque<NcclPeer> workers_;
};

TEST_F(NcclTest, EachCollectiveDeliversItsValues) {
  Join(4);
  OnEach([](int rank, NcclPeer& worker) {
    worker.AllToAll();
    const float first = rank - rank % 2 + 1;
    EXPECT_EQ(worker.received.ToHost(),
              (rank % 2 == 0 ? std::vector{first, first + 1} : std::vector{10.0F, 10.0F}));
    worker.AllReduce();
    EXPECT_THAT(worker.values.ToHost(), ElementsAre(1 + 2 + 3 + 4, 40));
    std::array<int64_t, 2> counts = {rank, int64_t{1} << 40};
    worker.collectives->AllReduce(counts);
    EXPECT_THAT(counts, ElementsAre(0 + 1 + 2 + 3, int64_t{4} << 40));
    EXPECT_THAT(worker.collectives->AllGather(std::vector{rank}), ElementsAre(0, 1, 2, 3));
    // So uneven that it is done by broadcasts.
    EXPECT_THAT(worker.collectives->AllGather(std::vector<int>(rank == 2 ? 3 : 0, 7)),
                ElementsAre(7, 7, 7));
    const std::array<int64_t, 2> none = {};
    worker.collectives->AllToAll({nullptr, 0, 4, 4}, none, {nullptr, 0, 4, 4}, none);
    worker.collectives->Finish();
  });
}

// The ways in which a host learns the results of an all-reduce that cannot end.
struct HostWait {
  std::string name;
  std::function<void(NcclPeer&)> call;
};

const HostWait kHostWaits[] = {
    {"Synchronize", [](NcclPeer& w) { w.stream.Synchronize(); }},
    {"SynchronizeEvent", [](NcclPeer& w) { w.stream.SynchronizeEvent(w.stream.RecordEvent()); }},
    {"AnotherStreamSynchronizesEvent",
     [](NcclPeer& w) {
       MakeStream(w.device->processor())->SynchronizeEvent(w.stream.RecordEvent());
     }},
    {"CopyOut", [](NcclPeer& w) { w.values.ToHost(); }},
    {"Finish", [](NcclPeer& w) { w.collectives->Finish(); }},
};

// Those that also wait for the peers to have ended theirs.
const HostWait kMeetings[] = {
    {"HostAllReduce",
     [](NcclPeer& w) {
       std::array<int64_t, 1> count = {};
       w.collectives->AllReduce(count);
     }},
    {"AllGather", [](NcclPeer& w) { w.collectives->AllGather(std::vector{1}); }},
    {"ConfirmExchanges", [](NcclPeer& w) { w.collectives->ConfirmExchanges(); }},
};

class HostWaitTest : public NcclTest, public testing::WithParamInterface<HostWait> {
 protected:
  // The wait must throw both when `fault` ends it, and when it is repeated.
  void ExpectAborted(const std::function<void()>& fault, const std::string& cause) {
    JoinAndConnect(2);
    survivor().AllReduce();
    const auto wait = [this] { GetParam().call(survivor()); };
    const std::jthread harm([&fault] {
      WaitUntil([] { return CurrentReport().blocked_threads > 0; });
      fault();
    });
    EXPECT_THAT(wait, IsAbortedBy(cause));
    EXPECT_THAT(wait, IsAbortedBy(cause));
  }
};

TEST_P(HostWaitTest, ThrowsOnceStopped) {
  ExpectAborted([this] { survivor().stop.request_stop(); }, "the attempt was stopped");
}

TEST_P(HostWaitTest, ThrowsOnAnNcclError) {
  ExpectAborted([this] { workers_.back().collectives.reset(); }, "remote process exited");
}

const auto kWaitName = [](const auto& wait) { return wait.param.name; };
INSTANTIATE_TEST_SUITE_P(Alone, HostWaitTest, testing::ValuesIn(kHostWaits), kWaitName);
INSTANTIATE_TEST_SUITE_P(Together, HostWaitTest, testing::ValuesIn(kMeetings), kWaitName);

// The peer queues two exchanges and is stopped, so its second kernel sends garbage.
class GarbageTest : public NcclTest, public testing::WithParamInterface<HostWait> {};

TEST_P(GarbageTest, FromAnAbortedPeerIsNeverConfirmed) {
  Inject("one-node");
  JoinAndConnect(2);
  NcclPeer& peer = workers_.back();
  for (int exchange = 0; exchange < 2; ++exchange) peer.AllToAll();
  peer.stop.request_stop();
  for (int exchange = 0; exchange < 2; ++exchange) survivor().AllToAll();
  ASSERT_GT(survivor().received.ToHost().back(), 1e30) << "its own stream should see no fault";

  EXPECT_THROW(GetParam().call(peer), Aborted);
  peer.collectives.reset();
  EXPECT_THROW(GetParam().call(survivor()), Aborted);
}

INSTANTIATE_TEST_SUITE_P(Each, GarbageTest, testing::ValuesIn(kMeetings), kWaitName);

TEST_F(NcclTest, AnErrorIsNoticedWhileEventQueriesBlock) {
  JoinAndConnect(2);
  Inject("slow-queries");
  survivor().AllReduce();
  WaitUntil([] { return CurrentReport().blocked_threads > 0; });
  workers_.back().collectives.reset();
  EXPECT_THAT([&] { survivor().stream.Synchronize(); }, IsAbortedBy("remote process exited"));
}

TEST_F(NcclTest, AnErrorFreesTheWorkerForItsNextJob) {
  JoinAndConnect(2);
  survivor().AllReduce();
  workers_.back().collectives.reset();
  EXPECT_THAT([&] { survivor().stream.Synchronize(); }, IsAbortedBy("lost the other workers"));
  survivor().stop.request_stop();
  survivor().collectives.reset();
  // The first cause stands.
  EXPECT_THAT([&] { survivor().values.ToHost(); }, IsAbortedBy("lost the other workers"));

  JoinAndConnect(2);
  EXPECT_THAT(survivor().values.ToHost(), ElementsAre(1 + 2, 20));
}

TEST_F(NcclTest, ACallAfterAnErrorThrows) {
  JoinAndConnect(2);
  workers_.back().collectives.reset();
  EXPECT_THAT([&] { survivor().AllReduce(); }, IsAbortedBy("lost the other workers"));
  // On this same thread, which the failed call must have left outside any NCCL group.
  JoinAndConnect(2);
  for (NcclPeer& worker : workers_) worker.AllReduce();
  EXPECT_THAT(survivor().values.ToHost(), ElementsAre(2 * (1 + 2), 40));
}

TEST_F(NcclTest, ASilentPeerIsGivenUpAtTheDeadline) {
  constexpr std::chrono::milliseconds kDeadline{500};
  Join(2, kDeadline);
  EXPECT_THAT([&] { survivor().AllReduce(); }, IsAbortedBy("passed its deadline"));

  // Now it is the kernel that waits. On a slow machine, connecting may miss the deadline too.
  const auto outlive_the_peer = [&] {
    JoinAndConnect(2, kDeadline);
    survivor().AllReduce();
    survivor().stream.Synchronize();
  };
  EXPECT_THAT(outlive_the_peer, IsAbortedBy("lost the other workers"));
}

TEST_F(NcclTest, AStopEndsAFirstCallThatWaitsToConnect) {
  for (const auto collective : {&NcclPeer::AllReduce, &NcclPeer::AllToAll}) {
    Join(2);
    const std::jthread stopper([this] {
      WaitUntil([] { return CurrentReport().unqueued_launches > 0; });
      survivor().stop.request_stop();
    });
    EXPECT_THAT([&] { (survivor().*collective)(); }, IsAbortedBy("the attempt was stopped"));
  }
}

TEST_F(NcclTest, AStopEndsAJoinAndLeavesNoCommunicator) {
  NcclPeer& worker = workers_.emplace_back(Gpu(0));
  const auto rendezvous = std::make_shared<LocalRendezvous>();
  const std::jthread stopper([&] {
    // Time to go as far as it can alone.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    worker.stop.request_stop();
  });
  const ProcessGroupOptions options{.rank = 0, .workers = 2, .parts = 2, .use_nccl = true};
  EXPECT_THROW(Collectives(options, *worker.device, rendezvous, worker.stop.get_token()), Aborted);
}

// The parameter says which group's collective is first on the stream.
class TwoStuckGroupsTest : public NcclTest, public testing::WithParamInterface<bool> {
 protected:
  TwoStuckGroupsTest() {
    JoinAndConnect(4);
    if (GetParam()) survivor().AllToAll();
    survivor().AllReduce();
    survivor().AllToAll();
  }
};

TEST_P(TwoStuckGroupsTest, AreAbortedTogetherOnAStop) {
  survivor().stop.request_stop();
  EXPECT_THAT([&] { survivor().stream.Synchronize(); }, IsAbortedBy("the attempt was stopped"));
}

TEST_P(TwoStuckGroupsTest, AreAbortedTogetherOnAnErrorInOne) {
  workers_.back().collectives.reset();  // It is not in the survivor's replica.
  EXPECT_THAT([&] { survivor().stream.Synchronize(); }, IsAbortedBy("lost the other workers"));
}

TEST_P(TwoStuckGroupsTest, AreAbortedTogetherWhenDestroyed) {
  survivor().collectives.reset();
  EXPECT_THAT([&] { survivor().received.ToHost(); }, IsAbortedBy("closed during a collective"));
}

INSTANTIATE_TEST_SUITE_P(EitherOrder, TwoStuckGroupsTest, testing::Bool());

TEST_F(NcclTest, AnOrderlyEndKeepsTheStreamValid) {
  Join(4);
  OnEach([](int /*rank*/, NcclPeer& worker) {
    worker.AllReduce();
    worker.collectives->Finish();
  });
  while (workers_.size() > 1) workers_.pop_back();
  // Time for the survivor's watchdog to see that its peers have closed, and not to mind.
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  survivor().collectives.reset();
  EXPECT_THAT(survivor().values.ToHost(), ElementsAre(1 + 2 + 3 + 4, 40));
}

TEST_F(NcclTest, JobsLeaveNothingBehind) {
  const auto run_job = [this] {
    JoinAndConnect(2);
    OnEach([](int rank, NcclPeer& worker) {
      worker.collectives->AllGather(std::vector<int>(1000, rank));
      worker.collectives->Finish();
      EXPECT_EQ(c10::cuda::getCurrentCUDAStream(rank), c10::cuda::getDefaultCUDAStream(rank));
    });
    workers_.clear();
  };
  const int64_t bytes = CurrentReport().resources.device_bytes;
  // The first group on a GPU has libtorch fill its pool of streams.
  run_job();
  const stand_in::Resources after_one = CurrentReport().resources;
  EXPECT_EQ(after_one.device_bytes, bytes);
  for (int job = 0; job < 3; ++job) run_job();
  EXPECT_EQ(CurrentReport().resources, after_one);
}

TEST_F(NcclTest, AStickyErrorDuringACollectiveIsThrownAndEndsNoThread) {
  JoinAndConnect(2);
  survivor().AllReduce();
  Inject("sticky-error");
  // The watchdog meets it too, and aborts.
  WaitUntil([] { return CurrentReport().resources.communicators < 2; });
  EXPECT_THAT([&] { survivor().stream.Synchronize(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("illegal memory access")));
  EXPECT_THROW(survivor().AllReduce(), Aborted);
}

}  // namespace
}  // namespace cleave
