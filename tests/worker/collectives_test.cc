// The all-gathers and the all-to-all, over real Gloo groups. training_test.cc covers the
// all-reduce.

#include "worker/collectives/collectives.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <future>
#include <latch>
#include <random>

#include "common/graph/waiting.h"
#include "tests/worker/local_workers.h"

namespace cleave {
namespace {

void OnEachRank(int workers, const std::function<void(int rank, Collectives&)>& work) {
  ConfigureCollectives();
  const auto rendezvous = std::make_shared<LocalRendezvous>();
  std::vector<std::future<void>> running(workers);
  for (int rank = 0; rank < workers; ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      const std::unique_ptr<Device> device = MakeDevice(Processor());
      Collectives collectives({.rank = rank, .workers = workers}, *device, rendezvous, {});
      work(rank, collectives);
      collectives.Finish();
    });
  }
  for (auto& worker : running) worker.get();
}

TEST(CollectivesTest, AllGatherConcatenatesUnequalCountsByRank) {
  const std::vector<std::vector<int16_t>> by_rank = {{1}, {}, {-2, 3, 4}};
  OnEachRank(3, [&](int rank, Collectives& collectives) {
    EXPECT_EQ(collectives.AllGather(by_rank[rank]), (std::vector<int16_t>{1, -2, 3, 4}));
    EXPECT_TRUE(collectives.AllGather(std::vector<double>()).empty());
  });
}

TEST(CollectivesTest, AllGatherRowsKeepsEveryBitAndZeroesUnownedRows) {
  const std::vector<std::vector<int32_t>> rows = {{3, 0}, {1}};
  const std::vector<std::vector<float>> values = {{1, 2, -0.0F, 4}, {5, 6}};
  OnEachRank(2, [&](int rank, Collectives& collectives) {
    const std::vector<float> table = collectives.AllGatherRows(4, 2, rows[rank], values[rank]);
    ASSERT_EQ(table, (std::vector<float>{0, 4, 5, 6, 0, 0, 1, 2}));
    EXPECT_TRUE(std::signbit(table[0]));
  });
}

// One rank's side of an all-to-all among three, whose sizes and zeros follow from `round`.
struct RandomExchange {
  static constexpr int kRanks = 3;
  static constexpr int64_t kWidth = 37;

  // Nothing, a few rows, or enough to be packed.
  static std::vector<float> Between(int from, int to, int round) {
    std::mt19937 random((round * kRanks + from) * kRanks + to);
    const int64_t rows = std::array{0, 5, 500, 2000}[random() % 4];
    const uint32_t percent_kept = std::array{0, 25, 100}[random() % 3];
    std::vector<float> values = RandomValues(rows * kWidth, random());
    for (float& value : values) value = random() % 100 < percent_kept ? value : 0;
    return values;
  }

  RandomExchange(Device& device, int rank, int round)
      : sent(device.stream()), received(device.stream()) {
    std::vector<float> outgoing;
    for (int peer = 0; peer < kRanks; ++peer) {
      const std::vector<float> to = Between(rank, peer, round);
      const std::vector<float> from = Between(peer, rank, round);
      outgoing.insert(outgoing.end(), to.begin(), to.end());
      expected.insert(expected.end(), from.begin(), from.end());
      send_counts.push_back(std::ssize(to) / kWidth);
      receive_counts.push_back(std::ssize(from) / kWidth);
    }
    sent.Assign(outgoing);
    received.Assign(std::vector<float>(expected.size(), -1));
  }

  static Matrix RowsOf(Array<float>& values) {
    return {values.data(), values.size() / kWidth, kWidth, kWidth};
  }

  Array<float> sent, received;
  std::vector<int64_t> send_counts, receive_counts;
  std::vector<float> expected;
};

void OnThreeParts(const std::stop_token& stop,
                  const std::function<void(int rank, Device&, Collectives&)>& work) {
  ConfigureCollectives();
  const auto rendezvous = std::make_shared<LocalRendezvous>();
  std::vector<std::future<void>> running(RandomExchange::kRanks);
  for (int rank = 0; rank < std::ssize(running); ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      const auto device = MakeDevice(TestedProcessor(rank == 1 ? "simulated" : "cpu", 1));
      Collectives collectives({rank, RandomExchange::kRanks, RandomExchange::kRanks}, *device,
                              rendezvous, stop);
      work(rank, *device, collectives);
    });
  }
  for (auto& worker : running) worker.get();
}

TEST(CollectivesTest, AllToAllDeliversDenseAndSparseRowsAlsoBehindOtherCalls) {
  OnThreeParts({}, [](int rank, Device& device, Collectives& collectives) {
    for (int round = 0; round < 24; round += 2) {
      RandomExchange behind(device, rank, round);
      RandomExchange ahead(device, rank, round + 1);
      auto pending =
          collectives.StartAllToAll(RandomExchange::RowsOf(behind.sent), behind.send_counts,
                                    RandomExchange::RowsOf(behind.received), behind.receive_counts);
      collectives.AllToAll(RandomExchange::RowsOf(ahead.sent), ahead.send_counts,
                           RandomExchange::RowsOf(ahead.received), ahead.receive_counts);
      EXPECT_EQ(collectives.AllGather(std::vector{rank}), (std::vector{0, 1, 2}));
      collectives.FinishAllToAll(std::move(pending));
      EXPECT_TRUE(ahead.received.ToHost() == ahead.expected) << round;
      EXPECT_TRUE(behind.received.ToHost() == behind.expected) << round;
    }
    collectives.Finish();
  });
}

TEST(CollectivesTest, AnAllToAllEndsWhenAPeerLeavesOrAStopIsRequested) {
  for (const bool stops : {false, true}) {
    std::stop_source source;
    std::latch started(RandomExchange::kRanks);
    std::latch ended(RandomExchange::kRanks - 1);
    OnThreeParts(source.get_token(), [&](int rank, Device& device, Collectives& collectives) {
      if (rank == 2) {
        started.arrive_and_wait();
        if (!stops) return;
        source.request_stop();
        ended.wait();
        return;
      }
      Array<float> buffer(device.stream());
      const Matrix rows = Shape(buffer, 1, 1);
      const std::vector<int64_t> none = {0, 0, 0};
      const std::vector<int64_t> from_last = {0, 0, 1};
      auto pending = collectives.StartAllToAll(rows.Rows(0, 0), none, rows, from_last);
      started.count_down();
      EXPECT_THROW(collectives.FinishAllToAll(std::move(pending)), Aborted);
      ended.count_down();
    });
  }
}

TEST(CollectivesTest, AWorkerOnItsOwnGathersItsOwnValues) {
  OnEachRank(1, [](int /*rank*/, Collectives& collectives) {
    EXPECT_EQ(collectives.AllGather(std::vector{7, 8}), (std::vector{7, 8}));
  });
}

}  // namespace
}  // namespace cleave
