// Imports that are large for their memory budgets.

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kSmallBudget = 25 * kMiB;
constexpr int64_t kVertices = 3000;
constexpr int64_t kChunkRows = 50'000;

// Most edges enter one vertex, and are more than a small budget can sort in one piece. A vertex's
// id is `spacing` times its stable id.
Input HubGraph(std::mt19937& random, int chunks, int64_t spacing) {
  std::vector<int64_t> ids = Sequence(kVertices);
  for (int64_t& id : ids) id *= spacing;
  std::ranges::shuffle(ids, random);
  Input input{{Vertices(Integers(ids))}};
  std::vector<float> features(kVertices * 200);
  std::iota(features.begin(), features.end(), 0.0F);
  input.vertices[0].set_feature_width(200);
  input.vertices[0].set_features(Packed(features));
  for (int chunk = 0; chunk < chunks; ++chunk) {
    std::vector<int64_t> sources(kChunkRows);
    std::vector<int64_t> destinations(kChunkRows);
    for (int64_t& id : sources) id = ids[random() % kVertices];
    for (int64_t& id : destinations) id = ids[random() % 4 == 0 ? random() % kVertices : 0];
    input.edges.push_back(Edges(Integers(sources), Integers(destinations)));
    input.edges.back().set_undirected(true);
  }
  return input;
}

template <typename T>
std::string RandomColumn(std::mt19937& random, unsigned bound) {
  std::vector<T> values(kChunkRows);
  for (T& value : values) value = static_cast<T>(random() % bound);
  return Packed(values);
}

class BudgetTest : public StoreTest {
 protected:
  std::string StoredWith(Input input, int64_t memory_bytes) {
    input.memory_bytes = memory_bytes;
    const v1::DatasetRef ref = Import(input).value().ref();
    StoredDataset dataset = FindDataset(Snapshot(*database), ref).value();
    dataset.description.clear_ref();
    dataset.description.clear_created_unix_ms();
    return dataset.description.SerializeAsString() + StoredBlocks(dataset.object, 1);
  }
};

TEST_F(BudgetTest, ABudgetChangesNoStoredByte) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    Input input = HubGraph(random, seed == 0 ? 8 : 2, 1 + seed % 3);
    input.precision = static_cast<v1::Precision>(seed % 2 * v1::PRECISION_BF16);
    for (v1::EdgeChunk& chunk : input.edges) {
      if ((seed & 1) != 0) chunk.set_weights(RandomColumn<float>(random, 3));
      if ((seed & 2) != 0) chunk.set_times(RandomColumn<int64_t>(random, 5));
      if ((seed & 4) != 0) chunk.set_splits(RandomColumn<uint8_t>(random, 4));
      if (seed == 7) chunk.mutable_types()->set_kind(v1::ValueColumn::KIND_INTEGER);
      if (seed == 7) chunk.mutable_types()->set_data(RandomColumn<int64_t>(random, 3));
    }
    EXPECT_TRUE(StoredWith(input, kSmallBudget) == StoredWith(input, 0)) << seed;
  }
}

TEST_F(BudgetTest, AHubSortedInPiecesMatchesAnAdjacencyMatrix) {
  std::mt19937 random(1);
  Input input = HubGraph(random, 8, 1);
  input.memory_bytes = kSmallBudget;
  std::vector<int32_t> matrix(kVertices * kVertices);
  for (const v1::EdgeChunk& chunk : input.edges) {
    const auto from = Unpacked<int64_t>(chunk.sources().data());
    const auto to = Unpacked<int64_t>(chunk.destinations().data());
    for (int64_t row = 0; row < kChunkRows; ++row) ++matrix[to[row] * kVertices + from[row]];
  }
  std::vector<int64_t> counts(kVertices);
  std::vector<int64_t> sources;
  for (int64_t to = 0; to < kVertices; ++to) {
    for (int64_t from = 0; from < kVertices; ++from) {
      const int32_t edges = std::max(matrix[to * kVertices + from], matrix[from * kVertices + to]);
      counts[to] += edges;
      if (edges > 0) sources.insert(sources.end(), edges, from);
    }
  }
  ASSERT_OK(Import(input).status());
  const auto pieces = Topology();
  EXPECT_TRUE(Joined<int64_t>(pieces, &TopologyPiece::edge_counts) == counts);
  EXPECT_TRUE(Joined<int64_t>(pieces, &TopologyPiece::sources) == sources);
}

TEST_F(BudgetTest, TheHeaderAloneCanShowThatABudgetIsTooSmall) {
  const auto refusal = [&](int64_t memory_bytes, int64_t least_vertices) {
    std::vector<v1::ImportDatasetRequest> header = Input{.memory_bytes = memory_bytes}.Messages();
    header.resize(1);
    header[0].mutable_header()->set_least_vertices(least_vertices);
    return ImportDataset(*database, Replay(header, absl::AbortedError("read on"))).status();
  };
  EXPECT_THAT(refusal(1000, 0),
              IsBadInput("at least 24MiB of memory, but its budget is 1000 bytes"));
  EXPECT_THAT(
      refusal(64 * kMiB, 10 * kMiB),
      IsBadInput("at least 304MiB of memory for 10485760 vertices, but its budget is 64MiB"));
  EXPECT_THAT(refusal(304 * kMiB, 10 * kMiB), Fails(absl::StatusCode::kAborted, "read on"));
  EXPECT_THAT(refusal(-1, 0), IsBadInput("a budget of -1 bytes"));
  EXPECT_THAT(refusal(0, -1), IsBadInput("-1 vertices"));
}

TEST_F(BudgetTest, TheEstimateCountsEveryVertexAndIsEnough) {
  Input input{.memory_bytes = kSmallBudget};
  const std::vector<int64_t> ids = Sequence(4 * kChunkRows);
  for (auto first = ids.begin(); first != ids.end(); first += kChunkRows) {
    input.vertices.push_back(Vertices(Integers({first, first + kChunkRows})));
  }
  EXPECT_THAT(Import(input).status(), IsBadInput("at least 30MiB of memory for 200000 vertices"));
  EXPECT_EQ(ListDatasets(*database)->datasets_size(), 0);
  input.memory_bytes = 30 * kMiB;
  EXPECT_EQ(Import(input).value().vertex_types(0).count(), 200'000);
}

TEST_F(BudgetTest, VerticesThatOnlyEdgesNameCountToo) {
  const v1::ValueColumn ids = Integers(Sequence(kChunkRows));
  EXPECT_THAT(Import({.edges = {Edges(ids, ids)}, .memory_bytes = kSmallBudget}).status(),
              IsBadInput("for 50000 vertices"));
}

}  // namespace
}  // namespace cleave::store
