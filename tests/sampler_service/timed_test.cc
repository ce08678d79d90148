// Point-in-time sampling: each target's fragments are unrolled across the parts into a tree, and
// compared with the graph itself.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <tuple>

#include "common/graph/edge_ages.h"
#include "sampler_service/timed/time_order.h"
#include "tests/engine/host_batch.h"
#include "tests/engine/test_devices.h"

namespace cleave {
namespace {

// A row of one part's batch.
struct PartRow {
  auto operator<=>(const PartRow&) const = default;

  int part;
  int32_t row;
};

// One sampled edge, as its destination's fragment has it.
struct UnrolledEdge {
  PartRow source;
  int32_t type;
  int64_t id;
  int32_t age;
};

class TimedSamplingTest : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int32_t kUsers = 25;
  static constexpr int32_t kVertices = 60;
  static constexpr int kLatestTime = 40;

  void SetUp() override { NeedDevice(GetParam()); }

  // Users have no times and items have. Type 0 goes from users to items and 1 back, both with
  // times, which often tie. Type 2 joins items, and has none.
  void MakeGraph(uint32_t seed) {
    std::mt19937 random(seed);
    const auto between = [&](int32_t low, int32_t high) {
      return static_cast<int32_t>(low + random() % (high - low));
    };
    types_ = {{0, kUsers, kVertices},
              {{0, 1, 1, true, false, true, false},
               {1, 0, 0, true, true, true, true},
               {1, 1, 2, false, false, false, true}}};
    types_.times.assign(kVertices, kTimeless);
    for (int32_t item = kUsers; item < kVertices; ++item) types_.times[item] = between(-20, 25);
    edges_.clear();
    for (int i = 0; i < 300; ++i) {
      const int32_t user = between(0, kUsers);
      const int32_t item = between(kUsers, kVertices);
      const int64_t time = std::max<int64_t>(types_.times[item], between(-5, kLatestTime));
      const Split split = mixes_times_ && i % 5 == 0 ? Split::kTest : Split::kNone;
      edges_.insert(edges_.end(), {{user, item, 0, split, time}, {item, user, 1, split, time}});
      if (i % 3 == 0) edges_.push_back({between(kUsers, kVertices), item, 2});
    }
    std::ranges::sort(edges_, {}, [](const TypedEdge& edge) {
      return std::tuple(edge.destination, edge.IsHeldOut(), edge.type, edge.time, edge.source);
    });
    for (size_t i = 0; i < edges_.size(); ++i) {
      const bool follows = i > 0 && edges_[i - 1].destination == edges_[i].destination;
      edges_[i].place = follows ? edges_[i - 1].place + 1 : 0;
    }
    auto targets = std::make_shared<TimedTargets>();
    for (int i = 0; i < 50; ++i) {
      targets->vertices.push_back({between(0, kLatestTime / 4) * int64_t{4}, between(0, kUsers)});
      targets->splits.push_back(Split::kTrain);
    }
    options_.time.targets = targets;
    options_.types = types_;
    options_.seed = seed;
  }

  ScanEdges Scan() const {
    return [this](const TakeEdge& take) { std::ranges::for_each(edges_, take); };
  }

  void TrainLinks(int negatives, bool shares_sample) {
    split_.emplace(types_, std::vector{true, true, false},
                   EdgeSplit::Options{
                       .rule = mixes_times_ ? EdgeSplit::Rule::kStored : EdgeSplit::Rule::kByTime,
                       .temporal = true});
    split_->Settle(Scan());
    options_.links = {std::make_shared<TrainingEdges>(*split_, Scan()), negatives, 0,
                      shares_sample};
  }

  SamplerGroup MakeGroup(int parts, const std::string& device = GetParam()) {
    vertices_ = TestGraph(kVertices, Split::kNone).LaidOut(parts, 3);
    for (const TypedEdge& edge : edges_) ++vertices_.degrees[edge.destination];
    const auto read = [this](int part, const TakeTopology& take) {
      const auto scan = [&](bool held_out, const TakeEdge& take_edge) {
        std::map<int32_t, int32_t> places;  // The store counts held-out edges apart.
        for (TypedEdge edge : edges_) {
          if (vertices_.owners[edge.destination] != part || edge.IsHeldOut() != held_out) continue;
          edge.place = places[edge.destination]++;
          take_edge(edge);
        }
      };
      ReadInTimeOrder(scan, vertices_, part, types_.times, split_ ? &*split_ : nullptr, take);
    };
    const EdgeColumnSet columns = EdgeColumnSet()
                                      .With<edge_column::Type>()
                                      .With<edge_column::Time>()
                                      .With<edge_column::StoredSplit>(mixes_times_);
    return {read, vertices_, std::vector(parts, TestedProcessor(device, /*threads=*/2)), options_,
            PartOptions{.columns = columns}};
  }

  int32_t VertexOf(PartRow own) const {
    return static_cast<int32_t>(
        VerticesOf(vertices_, own.part)[batches_[own.part].input_rows[own.row]]);
  }

  // Follows a remote source to the row that its owner sends.
  template <typename FragmentOf>
  PartRow Resolve(int part, int32_t source, FragmentOf fragment_of) const {
    const HostFragment& own = fragment_of(batches_[part]);
    if (source < own.local_sources) return {part, source};
    int peer = 0;
    int64_t place = source - own.local_sources;
    for (; place >= own.receive_counts[peer]; ++peer) place -= own.receive_counts[peer];
    const HostFragment& theirs = fragment_of(batches_[peer]);
    place += std::reduce(theirs.send_counts.begin(), theirs.send_counts.begin() + part);
    return {peer, theirs.send_rows.at(place)};
  }

  std::vector<UnrolledEdge> EdgesInto(PartRow destination, int layer) const {
    const auto of_layer = [&](const HostBatch& batch) -> auto& { return batch.fragments[layer]; };
    const HostFragment& fragment = of_layer(batches_[destination.part]);
    std::vector<UnrolledEdge> edges;
    for (int32_t type = 0; type < std::ssize(types_.relations); ++type) {
      for (int64_t list = fragment.run_starts[type]; list < fragment.run_starts[type + 1]; ++list) {
        if (fragment.list_destinations[list] != destination.row) continue;
        for (int64_t edge = fragment.offsets[list]; edge < fragment.offsets[list + 1]; ++edge) {
          edges.push_back({Resolve(destination.part, fragment.sources[edge], of_layer), type,
                           fragment.edge_ids[edge], fragment.edge_ages[edge]});
        }
      }
    }
    return edges;
  }

  // The edges of one type that a vertex may see, from the oldest, each with the time from which.
  std::vector<std::pair<int64_t, TypedEdge>> Visible(TimedVertex own, int32_t type,
                                                     bool training) const {
    std::vector<std::pair<int64_t, TypedEdge>> visible;
    for (const TypedEdge& edge : edges_) {
      const int64_t time = std::max(edge.time, types_.times[edge.source]);
      if (edge.destination != own.vertex || edge.type != type || time >= own.cutoff) continue;
      if (options_.time.window > 0 && time < own.cutoff - options_.time.window) continue;
      if (split_ && !split_->CarriesMessages(edge)) continue;
      if (!training || !edge.IsHeldOut()) visible.emplace_back(time, edge);
    }
    std::ranges::stable_sort(
        visible, {}, [](const auto& entry) { return std::pair(entry.first, entry.second.source); });
    return visible;
  }

  // Checks the whole tree beneath a row, and notes its edges' ids by cut-off and layer.
  void ExpectThePast(PartRow own, int64_t cutoff, int layer, bool training = true) {
    if (layer < 0) return;
    const int32_t vertex = VertexOf(own);
    const std::vector<UnrolledEdge> sampled = EdgesInto(own, layer);
    for (int32_t type = 0; type < std::ssize(types_.relations); ++type) {
      const auto visible = Visible({cutoff, vertex}, type, training);
      const int32_t fanout = options_.fanouts_by_type[options_.layers() - 1 - layer][type];
      const bool all = fanout < 0 || !(training || options_.time.latest);
      const int64_t count = std::min<int64_t>(std::ssize(visible), all ? kMaxFanout : fanout);
      std::set<int64_t> ids;
      for (const UnrolledEdge& edge : sampled) {
        if (edge.type != type) continue;
        const auto found = std::ranges::find_if(visible, [&](const auto& entry) {
          return EdgeId(vertex, entry.second.place) == edge.id;
        });
        ASSERT_NE(found, visible.end()) << "an edge into " << vertex << " before " << cutoff;
        EXPECT_EQ(VertexOf(edge.source), found->second.source);
        EXPECT_EQ(edge.age,
                  edge_ages::CodeOf(edge_ages::StepOf(cutoff - found->first), std::ssize(visible)));
        EXPECT_TRUE(!options_.time.latest || visible.end() - found <= count);
        ids.insert(edge.id);
        seen_.emplace(cutoff, layer, edge.id);
        ExpectThePast(edge.source, cutoff, layer - 1, training);
      }
      EXPECT_EQ(std::ssize(ids), count);
    }
  }

  void CheckAnEpochOfTargets(int parts) {
    SamplerGroup group = MakeGroup(parts);
    std::multiset<int32_t> numbers;
    for (int64_t step = 0; step < options_.steps; ++step) {
      batches_ = NextBatches(group);
      for (int part = 0; part < parts; ++part) {
        for (int32_t row = 0; const int32_t number : batches_[part].target_numbers) {
          const auto [cutoff, vertex] = options_.time.targets->vertices[number];
          ASSERT_EQ(VertexOf({part, row}), vertex);
          ExpectThePast({part, row++}, cutoff, options_.layers() - 1);
          numbers.insert(number);
        }
      }
    }
    EXPECT_EQ(numbers.size(), 50);
    EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), 50);
  }

  std::vector<TypedEdge> edges_;
  GraphTypes types_;
  bool mixes_times_ = false;
  std::optional<EdgeSplit> split_;
  SamplerOptions options_{.needs = {.relational = true, .edge_ids = true, .edge_ages = true},
                          .fanouts = {0, 0, 0},
                          .batch_size = 20,
                          .steps = 3,
                          .fanouts_by_type = {{3, 4, 1}, {2, 2, -1}, {1, 2, 2}},
                          .time = {.temporal = true}};
  VertexTable vertices_;
  std::vector<HostBatch> batches_;
  std::multiset<std::tuple<int64_t, int, int64_t>> seen_;
};

TEST_P(TimedSamplingTest, NoHopSeesTheFutureAndNoLayoutChangesASample) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    MakeGraph(seed);
    options_.time.latest = seed % 2 == 1;
    options_.time.window = seed % 3 == 2 ? 9 : 0;
    options_.sampler = seed == 4 ? SamplerType(LaborSampler()) : UniformSampler();
    CheckAnEpochOfTargets(1);
    const auto alone = std::exchange(seen_, {});
    CheckAnEpochOfTargets(3);
    EXPECT_THAT(alone.size(), testing::Gt(300));
    EXPECT_EQ(alone, std::exchange(seen_, {}));
  }
}

TEST_P(TimedSamplingTest, TargetsWithOneCutOffShareTheirRows) {
  MakeGraph(1);
  SamplerGroup group = MakeGroup(1);
  const auto rows_for = [&](int64_t step) {
    std::vector<TimedVertex> targets(kUsers);
    for (int32_t user = 0; user < kUsers; ++user) targets[user] = {100 + user * step, user};
    Batch batch(MakeStream(group.processor(0)), options_.layers());
    group[0].BuildAtTimes(targets, /*hides_held_out=*/false, batch);
    return batch.input_rows.size();
  };
  EXPECT_LE(rows_for(0), kVertices);
  EXPECT_GT(rows_for(1), 10 * kVertices);
}

TEST_P(TimedSamplingTest, OnlyAnEvaluationSeesEarlierHeldOutEdges) {
  mixes_times_ = true;
  MakeGraph(2);
  TrainLinks(1, /*shares_sample=*/false);
  SamplerGroup group = MakeGroup(1);
  options_.fanouts_by_type.assign(3, {-1, -1, -1});
  std::array<size_t, 2> counts = {};
  for (const bool hides : {false, true}) {
    Batch batch(MakeStream(group.processor(0)), options_.layers());
    group[0].BuildAtTimes(std::array{TimedVertex{20, 4}}, hides, batch);
    batches_ = {HostBatch(batch)};
    ExpectThePast({0, 0}, 20, options_.layers() - 1, /*training=*/hides);
    counts[hides ? 1 : 0] = std::exchange(seen_, {}).size();
  }
  EXPECT_GT(counts[0], counts[1]);
  EXPECT_GT(counts[1], 0);
}

// An edge task's batch names its edges, so that each end's cut-off is known.
TEST_P(TimedSamplingTest, BothEndsOfAnEdgeSeeJustWhatCameBeforeIt) {
  for (const bool mixes : {false, true}) {
    mixes_times_ = options_.time.latest = mixes;
    MakeGraph(3);
    TrainLinks(0, /*shares_sample=*/false);
    SamplerGroup group = MakeGroup(2);
    batches_ = NextBatches(group);
    const auto anchors_of = [](const HostBatch& batch) -> auto& { return batch.links[0]; };
    for (int part = 0; part < 2; ++part) {
      const std::vector<HostFragment>& links = batches_[part].links;
      for (size_t i = 0; const int64_t id : links[1].edge_ids) {
        const TypedEdge& edge = *std::ranges::find_if(
            edges_, [&](const TypedEdge& own) { return EdgeId(own.destination, own.place) == id; });
        for (const int end : {0, 1}) {
          const PartRow row = Resolve(part, links[end].sources[i], anchors_of);
          ASSERT_EQ(VertexOf(row), end == 0 ? edge.source : edge.destination);
          ExpectThePast(row, edge.time, options_.layers() - 1);
        }
        ++i;
      }
    }
    EXPECT_THAT(std::exchange(seen_, {}).size(), testing::Gt(300));
  }
}

TEST_P(TimedSamplingTest, SharedCandidatesSeeNothingAsLateAsAnyOfTheBatchsEdges) {
  MakeGraph(4);
  options_.steps = 20;
  for (const int negatives : {5, kAllNegatives}) {
    TrainLinks(negatives, /*shares_sample=*/negatives > 0);
    SamplerGroup group = MakeGroup(1);
    FrontierExchange alone(1, {});
    LinkBatcher batcher(group.graph(0), types_, options_.links, alone, options_.seed,
                        options_.batch_size);
    for (int64_t step = 0; step < options_.steps; ++step) {
      batches_ = NextBatches(group);
      std::vector<TimedVertex> ends;
      const auto note = [&](std::span<const TimedVertex> own, Fragment& fragment) {
        ends.assign(own.begin(), own.end());
        std::vector<int32_t> numbers(own.size());
        std::iota(numbers.begin(), numbers.end(), 0);
        fragment.local_sources = static_cast<int32_t>(numbers.size());
        return numbers;
      };
      LinkTargets links(MakeStream(Processor()));
      batcher.Arrange(0, batcher.Choose(step, {}), note, links);
      int64_t earliest = kEndOfTime;
      for (const int32_t end : links.anchors.sources.ToHost()) {
        earliest = std::min(earliest, ends[end].cutoff);
      }
      for (size_t i = 0; const int32_t end : links.candidates.sources.ToHost()) {
        EXPECT_LE(ends[end].cutoff, earliest);
        ExpectThePast({0, batches_[0].links[1].sources[i++]}, ends[end].cutoff, 2);
      }
    }
    EXPECT_THAT(std::exchange(seen_, {}).size(), testing::Gt(300));
  }
}

TEST(EdgeAgesTest, AStepRoundsDownByLessThanAFifth) {
  for (const uint64_t age :
       {uint64_t{1}, uint64_t{3}, uint64_t{7}, uint64_t{86'400}, ~uint64_t{0}}) {
    const double rounded = edge_ages::ValueOf(edge_ages::StepOf(age));
    EXPECT_LE(rounded, static_cast<double>(age));
    EXPECT_GT(rounded, 0.8 * static_cast<double>(age));
    EXPECT_LT(edge_ages::StepOf(age), edge_ages::kTimelessStep);
  }
}

INSTANTIATE_TEST_SUITE_P(, TimedSamplingTest, testing::Values("cpu", "simulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
