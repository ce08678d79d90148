// The all-gathers, over real Gloo groups. training_test.cc covers the all-reduce and the
// all-to-all.

#include "worker/collectives/collectives.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <future>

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

TEST(CollectivesTest, AWorkerOnItsOwnGathersItsOwnValues) {
  OnEachRank(1, [](int /*rank*/, Collectives& collectives) {
    EXPECT_EQ(collectives.AllGather(std::vector{7, 8}), (std::vector{7, 8}));
  });
}

}  // namespace
}  // namespace cleave
