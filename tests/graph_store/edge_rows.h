#pragma once

// Edges with attributes as plain structs, the chunks that send them, and reads of them back.

#include <cmath>
#include <optional>
#include <random>
#include <tuple>

#include "graph_store/edge_feature_reads.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {

struct TestEdge {
  auto Fields() const {
    return std::tie(destination, type, time, source, split, label, id, amount, added);
  }
  bool operator==(const TestEdge& other) const { return Fields() == other.Fields(); }
  bool operator<(const TestEdge& other) const { return Fields() < other.Fields(); }

  int64_t source = 0;
  int64_t destination = 0;
  std::string type = {};
  int64_t time = 0;
  uint8_t split = kNoSplit;
  std::string label = {};  // Empty if it has none.
  std::string id = {};
  std::optional<float> amount = {};
  std::string colour = {};  // Not read back, since only an encoder shows it.
  bool added = false;
};

inline void PrintTo(const TestEdge& edge, std::ostream* out) {
  *out << testing::PrintToString(edge.Fields());
}

inline void AddNumberColumn(const std::string& name, const std::vector<float>& values,
                            v1::EdgeChunk& chunk) {
  v1::VertexChunk& attributes = *chunk.mutable_attributes();
  attributes.set_rows(chunk.rows());
  const int64_t width = attributes.feature_width();
  const std::vector<float> earlier = Unpacked<float>(attributes.features());
  std::vector<float> features;
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    features.insert(features.end(), earlier.begin() + row * width,
                    earlier.begin() + (row + 1) * width);
    features.push_back(values[row]);
  }
  attributes.set_features(Packed(features));
  attributes.set_feature_width(width + 1);
  v1::Column& column = *attributes.add_columns();
  column.set_name(name);
  column.set_kind(v1::Column::KIND_NUMBER);
  column.set_width(1);
}

inline void AddCategoryColumn(const std::string& name, const std::vector<std::string>& values,
                              v1::EdgeChunk& chunk) {
  v1::VertexChunk& attributes = *chunk.mutable_attributes();
  attributes.set_rows(chunk.rows());
  *attributes.add_cells() = Texts(values, v1::ValueColumn::KIND_TEXT);
  v1::Column& column = *attributes.add_columns();
  column.set_name(name);
  column.set_kind(v1::Column::KIND_CATEGORY);
}

// Which of TestEdge's columns a file has, beside its label, amount and colour.
struct EdgeFile {
  v1::EdgeChunk Of(const std::vector<TestEdge>& edges) const {
    const auto column = [&](auto field) {
      std::vector<std::decay_t<decltype(std::invoke(field, edges[0]))>> values;
      values.reserve(edges.size());
      for (const TestEdge& edge : edges) values.push_back(std::invoke(field, edge));
      return values;
    };
    v1::EdgeChunk chunk =
        Edges(Integers(column(&TestEdge::source)), Integers(column(&TestEdge::destination)));
    chunk.set_undirected(undirected);
    if (types) *chunk.mutable_types() = Texts(column(&TestEdge::type));
    if (times) chunk.set_times(Packed(column(&TestEdge::time)));
    if (splits) chunk.set_splits(Packed(column(&TestEdge::split)));
    if (ids) *chunk.mutable_attributes()->mutable_ids() = Texts(column(&TestEdge::id));
    *chunk.mutable_attributes()->mutable_labels() = Texts(column(&TestEdge::label));
    AddNumberColumn("amount",
                    column([](const TestEdge& edge) { return edge.amount.value_or(NAN); }), chunk);
    AddCategoryColumn("colour", column(&TestEdge::colour), chunk);
    return chunk;
  }

  bool types = false;
  bool times = false;
  bool splits = false;
  bool ids = false;
  bool undirected = false;
};

// Edges among few vertices, so that many are parallel. Their classes are `classes`.
inline std::vector<TestEdge> RandomTestEdges(std::mt19937& random, const EdgeFile& file, int count,
                                             int vertices,
                                             const std::vector<std::string>& classes) {
  std::vector<TestEdge> edges(count);
  for (TestEdge& edge : edges) {
    edge.source = random() % vertices;
    edge.destination = random() % vertices;
    if (file.types) edge.type = random() % 2 == 0 ? "paid" : "rated";
    if (file.times) edge.time = random() % 3;
    if (file.splits) edge.split = kTrain + random() % 3;
    if (file.ids) edge.id = std::to_string(random() % 50);
    if (random() % 5 != 0) edge.label = classes[random() % classes.size()];
    if (random() % 5 != 0) edge.amount = static_cast<float>(random() % 3) + 0.5F;
    edge.colour = random() % 2 == 0 ? "red" : "blue";
  }
  return edges;
}

inline v1::ReadEdgeFeaturesResponse ReadEdgeRows(const Database& database,
                                                 v1::ReadEdgeFeaturesRequest request,
                                                 std::vector<std::string>* ids = nullptr) {
  if (!request.has_selection()) *request.mutable_selection() = Part(Layout(1));
  request.set_with_ids(ids != nullptr);
  std::vector<v1::ReadEdgeFeaturesResponse> pieces;
  EXPECT_EQ(ReadEdgeFeatures(database, request, Into(pieces)), absl::OkStatus());
  v1::ReadEdgeFeaturesResponse all;
  for (const v1::ReadEdgeFeaturesResponse& piece : pieces) {
    EXPECT_LE(piece.ByteSizeLong(), kChunkBytes + 128);
    all.set_width(piece.width());
    all.mutable_features()->append(piece.features());
    if (ids != nullptr) std::ranges::copy(Strings(piece.ids()), std::back_inserter(*ids));
  }
  return all;
}

// One CSC of a graph whose vertices' ids are their stable ids, in the stored order.
inline std::vector<TestEdge> ReadTestEdges(const Database& database, const std::string& name,
                                           bool held_out) {
  using Piece = v1::ReadTopologyResponse;
  const v1::Dataset dataset = FindDataset(Snapshot(database), name).value().description;
  v1::ReadTopologyRequest request;
  *request.mutable_selection() = Part(Layout(1, name));
  request.set_held_out(held_out);
  request.set_with_times(true);
  request.set_with_labels(true);
  std::vector<Piece> pieces;
  EXPECT_EQ(ReadTopology(database, request, Into(pieces)), absl::OkStatus());
  const auto sources = Joined<int64_t>(pieces, &Piece::sources);
  const auto types = Joined<int32_t>(pieces, &Piece::edge_types);
  const auto times = Joined<int64_t>(pieces, &Piece::times);
  const auto splits = Joined<uint8_t>(pieces, &Piece::splits);
  const auto labels = Joined<float>(pieces, &Piece::labels);
  const auto added = Joined<uint8_t>(pieces, &Piece::added);
  v1::ReadEdgeFeaturesRequest of_features;
  *of_features.mutable_selection() = request.selection();
  of_features.set_held_out(held_out);
  std::vector<std::string> ids;
  const auto amounts = Unpacked<float>(ReadEdgeRows(database, of_features, &ids).features());
  EXPECT_EQ(amounts.size(), sources.size());

  std::vector<TestEdge> edges;
  for (int64_t vertex = 0; const int64_t count : Joined<int64_t>(pieces, &Piece::edge_counts)) {
    edges.resize(edges.size() + count, {.destination = vertex++});
  }
  for (size_t i = 0; i < edges.size(); ++i) {
    TestEdge& edge = edges[i];
    edge.source = sources.at(i);
    edge.type = dataset.edge_types(types.empty() ? 0 : types[i]).name();
    edge.added = added.at(i) != 0;
    if (!times.empty()) edge.time = times[i];
    if (held_out) edge.split = splits.at(i);
    if (!ids.empty()) edge.id = ids.at(i);
    if (!std::isnan(amounts.at(i))) edge.amount = amounts[i];
    if (std::isnan(labels.at(i))) continue;
    const std::string original = edge.added && !edge.type.empty() ? edge.type.substr(4) : edge.type;
    const auto type = std::ranges::find(dataset.edge_types(), original, &v1::EdgeType::name);
    edge.label = type->rows().classes().at(static_cast<int>(labels[i]));
  }
  return edges;
}

// Those that carry messages, and then the held-out ones.
inline std::vector<TestEdge> ReadTestEdges(const Database& database,
                                           const std::string& name = "graph") {
  std::vector<TestEdge> edges = ReadTestEdges(database, name, /*held_out=*/false);
  std::ranges::copy(ReadTestEdges(database, name, /*held_out=*/true), std::back_inserter(edges));
  return edges;
}

}  // namespace cleave::store
