// Random typed graphs, checked against a model that keeps plain lists of rows.

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <tuple>

#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

struct InputVertex {
  std::string id;
  std::string label;
  uint8_t split;
  std::vector<float> features;
};

struct InputEdge {
  std::string type;
  int from;
  int to;
  int64_t source;  // Stable ids.
  int64_t destination;
  int64_t time;
  float weight;
  uint8_t split;
  bool undirected;
  bool added = false;

  auto Type() const { return std::tuple(type, from, to); }
  auto Place() const { return std::tuple(Type(), destination, time, source); }
  bool HeldOut() const { return split == v1::SPLIT_VAL || split == v1::SPLIT_TEST; }
  bool Loop() const { return from == to && source == destination; }
  InputEdge Reverse() const {
    const std::string name = type.empty() ? "" : "rev_" + type;
    return {name, to, from, destination, source, time, weight, split, false, true};
  }
};

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed)
      : random_(seed), plain_(seed % 3 == 0), timed_(seed % 3 == 1) {
    vertices.resize(plain_ ? 1 : 1 + Below(3));
    for (std::vector<InputVertex>& type : vertices) type = RandomVertices();
    const std::vector<std::string> names = {"", "likes", "rev_likes", "cites"};
    const int count = Below(120);
    for (int i = 0; i < count; ++i) {
      const int from = Below(vertices.size());
      const int to = Below(vertices.size());
      const int64_t source = Below(vertices[from].size());
      const int64_t destination = Below(vertices[to].size());
      // Parallel edges share a split, so it does not matter whose reverse is the one added.
      const uint8_t split = plain_ ? 0 : (source + destination) % 4;
      given_.push_back({plain_ ? "" : names[Below(names.size())], from, to, source, destination,
                        timed_ ? Below(3) - 1 : 0, static_cast<float>(Below(3)), split,
                        Below(2) == 0});
    }
    edges = given_;
    std::map<decltype(given_[0].Place()), int> unmatched;
    for (const InputEdge& edge : given_) ++unmatched[edge.Place()];
    for (const InputEdge& edge : given_) {
      if (!edge.undirected || unmatched[edge.Reverse().Place()]-- > 0) continue;
      edges.push_back(edge.Reverse());
    }
    std::ranges::sort(edges, {}, &InputEdge::Place);
    for (const InputEdge& edge : edges) edge_types.emplace(edge.Type(), 0);
    int index = 0;
    for (auto& entry : edge_types) entry.second = index++;
  }

  int Below(size_t bound) { return static_cast<int>(random_() % bound); }

  template <typename T>
  std::vector<T> Shuffled(std::vector<T> values) {
    std::ranges::shuffle(values, random_);
    return values;
  }

  // The rows in a new order each time, a chunk each.
  Input ShuffledInput(const std::string& name) {
    Input input{.name = name};
    for (int type = 0; type < std::ssize(vertices); ++type) {
      for (const InputVertex& vertex : vertices[type]) {
        auto& chunk = input.vertices.emplace_back(Vertices(Texts({vertex.id})));
        chunk.set_type(TypeName(type));
        *chunk.mutable_labels() = Texts({vertex.label});
        chunk.set_splits(Packed<uint8_t>({vertex.split}));
        chunk.set_feature_width(std::ssize(vertex.features));
        chunk.set_features(Packed(vertex.features));
      }
    }
    for (const InputEdge& edge : given_) {
      auto& chunk =
          input.edges.emplace_back(Edges(Texts({vertices[edge.from][edge.source].id}),
                                         Texts({vertices[edge.to][edge.destination].id})));
      if (!edge.type.empty() && Below(2) == 0) {
        *chunk.mutable_types() = Texts({edge.type});
      } else {
        chunk.set_type(edge.type);
      }
      chunk.set_from(TypeName(edge.from));
      chunk.set_to(TypeName(edge.to));
      chunk.set_undirected(edge.undirected);
      if (edge.time != 0) chunk.set_times(Packed<int64_t>({edge.time}));
      if (!plain_ && edge.weight != 1) chunk.set_weights(Packed<float>({edge.weight}));
      if (edge.split != 0) chunk.set_splits(Packed<uint8_t>({edge.split}));
    }
    input.vertices = Shuffled(input.vertices);
    input.edges = Shuffled(input.edges);
    return input;
  }

  std::vector<std::vector<InputVertex>> vertices;  // By type and stable id.
  std::vector<InputEdge> edges;                    // With the added reverses.
  std::map<std::tuple<std::string, int, int>, int> edge_types;

 private:
  std::string TypeName(int type) const { return plain_ ? "" : "type" + std::to_string(type); }

  std::vector<InputVertex> RandomVertices() {
    std::vector<InputVertex> type(1 + Below(12));
    const int width = Below(4);
    int id = -20;
    for (InputVertex& vertex : type) {
      id += 1 + Below(15);
      vertex = {std::to_string(id), Below(4) == 0 ? "" : std::string(1, 'a' + Below(3)),
                static_cast<uint8_t>(Below(4)), std::vector<float>(width)};
      for (float& feature : vertex.features) feature = Below(1000);
    }
    if (Below(2) == 0) {
      type.back().id = "007";
      std::ranges::sort(type, {}, &InputVertex::id);
    }
    return type;
  }

  std::mt19937 random_;
  bool plain_;
  bool timed_;
  std::vector<InputEdge> given_;
};

class ModelTest : public StoreTest {
 protected:
  static void CheckEdgeTypes(const RandomGraph& model, const v1::Dataset& dataset) {
    ASSERT_EQ(dataset.edge_types_size(), std::ssize(model.edge_types));
    for (const auto& [key, index] : model.edge_types) {
      const v1::EdgeType& type = dataset.edge_types(index);
      EXPECT_EQ(std::tuple(type.name(), type.from(), type.to()), key);
      std::vector<InputEdge> edges = model.edges;
      std::erase_if(edges, [&](const InputEdge& edge) { return edge.Type() != key; });
      std::set<std::pair<int64_t, int64_t>> distinct;
      for (const InputEdge& edge : edges) distinct.emplace(edge.source, edge.destination);
      EXPECT_EQ(type.count(), std::ssize(edges));
      EXPECT_EQ(type.duplicates(), std::ssize(edges) - std::ssize(distinct));
      EXPECT_EQ(type.reverses_added(), std::ranges::count_if(edges, &InputEdge::added));
      EXPECT_EQ(type.self_loops(), std::ranges::count_if(edges, &InputEdge::Loop));
      EXPECT_EQ(type.undirected(), std::ranges::any_of(edges, &InputEdge::undirected));
      EXPECT_EQ(type.splits().train(),
                std::ranges::count(edges, v1::SPLIT_TRAIN, &InputEdge::split));
      EXPECT_EQ(type.splits().val(), std::ranges::count(edges, v1::SPLIT_VAL, &InputEdge::split));
      EXPECT_EQ(type.splits().test(), std::ranges::count(edges, v1::SPLIT_TEST, &InputEdge::split));
    }
  }

  void CheckVertices(const RandomGraph& model, const v1::Dataset& dataset, int type) {
    const v1::VertexType& stored = dataset.vertex_types(type);
    std::set<std::string> classes;
    for (const InputVertex& vertex : model.vertices[type]) classes.insert(vertex.label);
    classes.erase("");
    std::vector<int32_t> labels;
    std::vector<uint8_t> splits;
    for (const InputVertex& vertex : model.vertices[type]) {
      const bool labelled = !vertex.label.empty();
      labels.push_back(labelled ? std::distance(classes.begin(), classes.find(vertex.label)) : -1);
      splits.push_back(labelled ? vertex.split : 0);
    }
    std::vector<int64_t> degrees(labels.size());
    std::set<int64_t> touched;
    for (const InputEdge& edge : model.edges) {
      if (edge.from == type) touched.insert(edge.source);
      if (edge.to == type) touched.insert(edge.destination);
      if (edge.to == type && !edge.HeldOut() && !edge.Loop()) ++degrees[edge.destination];
    }
    const v1::ReadVerticesResponse read = VertexArrays(dataset.ref().name(), type);
    EXPECT_EQ(Unpacked<int32_t>(read.labels()), labels);
    EXPECT_EQ(Unpacked<uint8_t>(read.splits()), splits);
    EXPECT_EQ(Unpacked<int64_t>(read.degrees()), degrees);
    EXPECT_TRUE(std::ranges::equal(stored.classes(), classes));
    EXPECT_EQ(stored.count(), std::ssize(labels));
    EXPECT_EQ(stored.labelled(), std::ssize(labels) - std::ranges::count(labels, -1));
    EXPECT_EQ(stored.isolated(), std::ssize(labels) - std::ssize(touched));
    EXPECT_EQ(stored.splits().train(), std::ranges::count(splits, v1::SPLIT_TRAIN));
    EXPECT_EQ(stored.splits().val(), std::ranges::count(splits, v1::SPLIT_VAL));
    EXPECT_EQ(stored.splits().test(), std::ranges::count(splits, v1::SPLIT_TEST));
  }

  void CheckPart(const RandomGraph& model, const v1::Selection& part,
                 const std::vector<int32_t>& owners) {
    const int type = part.vertex_type();
    std::vector<int64_t> counts;
    std::vector<int64_t> sources;
    std::vector<int32_t> types;
    std::vector<float> features;
    for (int64_t vertex = 0; vertex < std::ssize(owners); ++vertex) {
      if (owners[vertex] != part.part()) continue;
      std::ranges::copy(model.vertices[type][vertex].features, std::back_inserter(features));
      counts.push_back(0);
      for (const InputEdge& edge : model.edges) {
        if (edge.to != type || edge.destination != vertex || edge.HeldOut()) continue;
        ++counts.back();
        sources.push_back(edge.source);
        if (model.edge_types.size() > 1) types.push_back(model.edge_types.at(edge.Type()));
      }
    }
    const auto pieces = Topology(part);
    EXPECT_EQ(Joined<int64_t>(pieces, &TopologyPiece::edge_counts), counts);
    EXPECT_EQ(Joined<int64_t>(pieces, &TopologyPiece::sources), sources);
    EXPECT_EQ(Joined<int32_t>(pieces, &TopologyPiece::edge_types), types);
    EXPECT_EQ(Features(part), features);
  }
};

TEST_F(ModelTest, ReadsMatchTheModelAcrossLayoutsAndReopens) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph model(seed);
    const std::string name = "graph " + std::to_string(seed % 4);
    ASSERT_OK(Import(model.ShuffledInput(name)).status());

    const v1::LayoutKey layout = Layout(1 + model.Below(4), name);
    std::vector<std::vector<int32_t>> owners;
    std::vector<int32_t> all_owners;
    std::vector<int32_t> rows;
    for (const auto& vertices : model.vertices) {
      for (int32_t& owner : owners.emplace_back(vertices.size())) {
        owner = model.Below(layout.parts());
        rows.push_back(std::ranges::count(all_owners, owner));
        all_owners.push_back(owner);
      }
    }
    ASSERT_OK(PutLayout(layout, all_owners, rows));
    if (seed % 2 == 0) Reopen();

    const v1::Dataset dataset =
        FindDataset(Snapshot(*database), layout.dataset()).value().description;
    EXPECT_EQ(dataset.ref().version(), 1 + seed / 4);
    ASSERT_EQ(dataset.vertex_types_size(), std::ssize(model.vertices));
    CheckEdgeTypes(model, dataset);
    for (int type = 0; type < dataset.vertex_types_size(); ++type) {
      CheckVertices(model, dataset, type);
      for (int part = 0; part < layout.parts(); ++part) {
        CheckPart(model, Part(layout, part, type), owners[type]);
      }
    }
  }
}

TEST_F(ModelTest, TheOrderOfRowsChangesNoStoredByte) {
  for (unsigned seed = 100; seed < 115; ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph model(seed);
    const auto stored_bytes = [&] {
      Input input = model.ShuffledInput("graph");
      for (v1::VertexChunk& chunk : input.vertices) chunk.clear_splits();
      const v1::DatasetRef ref = Import(input).value().ref();
      StoredDataset dataset = FindDataset(Snapshot(*database), ref).value();
      dataset.description.clear_ref();
      dataset.description.clear_created_unix_ms();
      return dataset.description.SerializeAsString() + StoredBlocks(dataset.object, 1);
    };
    const std::string first = stored_bytes();
    EXPECT_EQ(stored_bytes(), first);
  }
}

}  // namespace
}  // namespace cleave::store
