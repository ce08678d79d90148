#include "worker/tasks/recommender.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>
#include <set>

#include "tests/engine/test_devices.h"
#include "tests/worker/local_workers.h"

namespace cleave {
namespace {

using RankedLists = std::vector<std::vector<std::pair<float, int32_t>>>;

// Users, then items. Edge type 0 leads from users to items, and 1 from users to users. The values
// are small whole numbers, so that every sum is exact and ties abound.
struct RandomCatalogue {
  RandomCatalogue(uint32_t seed, int32_t users, int32_t items, int64_t width)
      : types{{0, users, users + items}, {{0, 1}, {0, 0}}}, width(width) {
    std::mt19937 random(seed);
    const auto small = [&] { return static_cast<float>(random() % 5) - 2; };
    std::generate_n(std::back_inserter(values), (users + items) * width, small);
    std::generate_n(std::back_inserter(relations), 2 * width, small);
    for (int i = 0; i < 3 * (users + items); ++i) {
      known.emplace(random() % users, random() % (users + items));
    }
    order.resize(users + items);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
  }

  RankedLists BySorting(int edge_type, std::span<const int32_t> sources, size_t top) const {
    const int to = types.relations[edge_type].to;
    RankedLists lists;
    for (const int32_t source : sources) {
      auto& list = lists.emplace_back();
      for (int32_t vertex = types.starts[to]; vertex < types.starts[to + 1]; ++vertex) {
        if (vertex == source || known.contains({source, vertex})) continue;
        float score = 0;
        for (int64_t i = 0; i < width; ++i) {
          score += values[source * width + i] * relations[edge_type * width + i] *
                   values[vertex * width + i];
        }
        list.emplace_back(score, vertex);
      }
      std::ranges::stable_sort(list, std::greater<>(), &std::pair<float, int32_t>::first);
      list.resize(std::min(top, list.size()));
    }
    return lists;
  }

  // One worker's answers, where each has the vertices of every so many places in `order`.
  RankedLists ByWorker(Device& device, Collectives& collectives, int edge_type,
                       std::span<const int32_t> sources, int64_t top) const {
    VertexEmbeddings own(width);
    const ProcessGroupOptions& group = collectives.options();
    for (size_t i = group.rank; i < order.size(); i += group.workers) {
      own.Add(order[i], std::span(values).subspan(order[i] * width, width));
    }
    own.Sort();
    KnownLinks links;
    for (const auto& [source, destination] : known) links.Add(source, destination);
    links.Sort();
    RankedLists lists;
    Recommender(device, collectives, types, std::move(own), relations)
        .Recommend({edge_type, top, &links}, sources, {}, [&](int32_t source, auto best) {
          EXPECT_EQ(source, sources[lists.size()]);
          EXPECT_EQ(std::ssize(best), top);
          auto& list = lists.emplace_back();
          for (const auto& [score, vertex] : best) {
            if (vertex != ScoredVertex::kNone) list.emplace_back(score, vertex);
          }
        });
    return lists;
  }

  GraphTypes types;
  int64_t width;
  std::vector<float> values;
  std::vector<float> relations;
  std::set<std::pair<int32_t, int32_t>> known;
  std::vector<int32_t> order;
};

class RecommenderTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { NeedDevice(GetParam()); }

  static void Check(const RandomCatalogue& catalogue, int edge_type, int64_t top, int workers,
                    int32_t stride = 1) {
    std::vector<int32_t> sources(catalogue.types.starts[1]);
    std::iota(sources.begin(), sources.end(), 0);
    std::vector<int32_t> checked;
    for (size_t i = 0; i < sources.size(); i += stride) checked.push_back(sources[i]);
    const RankedLists expected = catalogue.BySorting(edge_type, checked, top);
    const auto rendezvous = std::make_shared<LocalRendezvous>();
    std::vector<std::future<RankedLists>> ranks;
    ranks.reserve(workers);
    for (int rank = 0; rank < workers; ++rank) {
      ranks.push_back(std::async(std::launch::async, [&, rank] {
        const auto device = MakeDevice(TestedProcessor(GetParam(), workers == 1 ? 2 : 1));
        Collectives collectives({.rank = rank, .workers = workers, .parts = workers}, *device,
                                rendezvous, {});
        RankedLists lists = catalogue.ByWorker(*device, collectives, edge_type, sources, top);
        collectives.Finish();
        return lists;
      }));
    }
    for (auto& rank : ranks) {
      const RankedLists lists = rank.get();
      ASSERT_EQ(lists.size(), sources.size());
      for (size_t i = 0; i < checked.size(); ++i) ASSERT_EQ(lists[checked[i]], expected[i]) << i;
    }
  }
};

TEST_P(RecommenderTest, EqualsSortingEveryScore) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int32_t>(random() % most); };
    const int32_t users = up_to(70);
    const int32_t items = seed < 2 ? 2 : up_to(90);  // Of three workers, one then has none.
    const RandomCatalogue catalogue(seed, users, items, up_to(20));
    Check(catalogue, static_cast<int>(seed / 4), up_to(40), seed % 2 == 0 ? 1 : 3);
  }
}

TEST_P(RecommenderTest, KeepsTheBestAcrossTiles) {
  Check(RandomCatalogue(0, 460, 2500, 3), 0, 5, 1, /*stride=*/17);
}

INSTANTIATE_TEST_SUITE_P(, RecommenderTest, testing::Values("cpu", "simulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
