// How batches reach a worker: built ahead in a ring, and streamed in chunks.

#include <gtest/gtest.h>

#include <atomic>
#include <deque>

#include "common/graph/prefetcher.h"
#include "common/rpc/batch_stream.h"
#include "common/rpc/bytes.h"
#include "tests/engine/host_batch.h"

namespace cleave {
namespace {

TEST(PrefetcherTest, NeverRefillsABatchThatIsHeld) {
  for (const PrefetchDepth prefetch :
       {PrefetchDepth{1, 1}, PrefetchDepth{1, 2}, PrefetchDepth{3, 1}, PrefetchDepth{8, 2}}) {
    std::atomic<int64_t> oldest_held = 0;
    Prefetcher prefetcher(MakeStream({}), 1, 500, prefetch,
                          [&](int64_t number, std::span<Batch> batches, const auto&) {
                            for (Batch& batch : batches) {
                              EXPECT_LE(batch.global_targets, oldest_held.load());
                              batch.global_targets = ++number;
                            }
                          });
    for (int64_t number = 0; number < 500; ++number) {
      oldest_held = std::max<int64_t>(0, number + 1 - prefetch.held);
      const Batch& batch = prefetcher.Next({});
      std::this_thread::yield();
      ASSERT_EQ(batch.global_targets, number + 1);
    }
    EXPECT_THROW(prefetcher.Next({}), std::out_of_range);
  }
}

TEST(PrefetcherTest, AFailureComesAfterTheBatchesBeforeIt) {
  Prefetcher prefetcher(MakeStream({}), 1, 10, {},
                        [](int64_t step, std::span<Batch> batches, const auto&) {
                          if (step == 2) throw std::length_error("too large");
                          batches[0].global_targets = step;
                        });
  EXPECT_EQ(prefetcher.Next({}).global_targets, 0);
  EXPECT_EQ(prefetcher.Next({}).global_targets, 1);
  EXPECT_THROW(prefetcher.Next({}), std::length_error);
}

TEST(BatchStreamTest, BatchesOfAnySizeArriveWholeInAReusedBuffer) {
  const TestGraph graph = RandomGraph(30000, 20, 1);
  SamplerNeeds needs = kGcnNeeds;
  needs.edge_ids = true;
  // Steps of 17,999 targets, of one, and of 17,999 again.
  SamplerGroup group(graph, graph.LaidOut(2, 1), std::vector<Processor>(2),
                     {.needs = needs, .fanouts = {9, 9}, .batch_size = 17999, .steps = 3});
  auto peer = std::async(std::launch::async, [&] { group[1].NextTraining(); });
  Batch received(MakeStream({}), 2);
  for (int step = 0; step < 3; ++step) {
    const Batch& sent = group[0].NextTraining();
    std::deque<v1::StreamBatchesResponse> wire;
    WriteBatch(sent, [&](const auto& message) {
      EXPECT_LE(message.data().size(), kChunkBytes);
      wire.push_back(message);
    });
    EXPECT_EQ(wire.size() > 1, step != 1);
    ReadBatch(
        [&](auto& message) {
          message = wire.at(0);
          wire.pop_front();
        },
        received);
    EXPECT_TRUE(wire.empty());
    EXPECT_EQ(received.fragments[0].edge_ids.size(), received.fragments[0].sources.size());
    EXPECT_TRUE(HostBatch(received) == HostBatch(sent));
  }
  peer.get();
}

}  // namespace
}  // namespace cleave
