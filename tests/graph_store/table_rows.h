#pragma once

// Builds the chunks of related tables, and reads a stored dataset back under the user's ids.

#include <map>
#include <optional>
#include <set>

#include "common/graph/edge_columns.h"
#include "graph_store/id_reader.h"
#include "graph_store/tables/stored_targets.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {

// Rows of TYPE.csv, from row 2.
struct Table {
  Table(const std::string& type, const std::vector<int64_t>& ids) : chunk(Vertices(Integers(ids))) {
    chunk.set_type(type);
    chunk.mutable_origin()->set_file(type + ".csv");
  }

  // The table's only number.
  Table& Number(const std::vector<float>& values, const std::string& name = "size") {
    v1::Column& column = *chunk.add_columns();
    column.set_name(name);
    column.set_kind(v1::Column::KIND_NUMBER);
    column.set_width(1);
    column.set_stated(true);
    chunk.set_feature_width(1);
    chunk.set_features(Packed(values));
    return *this;
  }
  // kTimeless is a gap.
  Table& Times(const std::vector<int64_t>& times, bool stated = false) {
    v1::Column& column = *chunk.add_columns();
    column.set_name("time");
    column.set_kind(v1::Column::KIND_TIMESTAMP);
    column.set_is_time(true);
    column.set_stated(stated);
    v1::ValueColumn& cells = *chunk.add_cells() = Integers(times);
    for (const int64_t time : times) cells.mutable_missing()->push_back(time == kTimeless ? 1 : 0);
    return *this;
  }
  // The column is named after the type that it refers to.
  Table& Key(const std::string& type, const std::vector<std::string>& keys,
             bool gives_time = false) {
    v1::Reference& reference = *chunk.add_references();
    reference.set_column(type);
    reference.set_type(type);
    reference.set_gives_time(gives_time);
    *reference.mutable_keys() = Texts(keys);
    return *this;
  }
  Table& Labels(const std::vector<std::string>& labels) {
    *chunk.mutable_labels() = Texts(labels);
    return *this;
  }
  Table& Values(const std::vector<float>& values) {
    chunk.add_value_names("value");
    chunk.set_values(Packed(values));
    return *this;
  }
  Table& Splits(const std::vector<uint8_t>& splits) {
    chunk.set_splits(Packed(splits));
    return *this;
  }
  Table& Targets(const std::vector<int64_t>& times) {
    chunk.set_targets(true);
    chunk.mutable_origin()->set_file("targets.csv");
    return Times(times);
  }
  Table& Removed() {
    chunk.set_remove(true);
    return *this;
  }

  v1::VertexChunk chunk;
};

// What a dataset says of times, keys and targets.
struct TableFacts {
  bool operator==(const TableFacts&) const = default;

  std::map<std::pair<std::string, int64_t>, int64_t> times;  // By type and id.
  // The type, source, destination and time.
  std::multiset<std::tuple<std::string, int64_t, int64_t, int64_t>> edges;
  // The label, by id and time.
  std::map<std::pair<int64_t, int64_t>, std::string> targets;
};

class TablesTest : public StoreTest {
 protected:
  static Input InputOf(const std::vector<Table>& tables) {
    Input input;
    for (const Table& table : tables) input.vertices.push_back(table.chunk);
    return input;
  }
  absl::StatusOr<v1::Dataset> ImportTables(const std::vector<Table>& tables) {
    return Import(InputOf(tables));
  }
  absl::StatusOr<v1::Dataset> AppendTables(const std::vector<Table>& tables) {
    Input input = InputOf(tables);
    input.append = true;
    return Import(input);
  }

  std::vector<int64_t> VertexTimes(int type = 0) {
    v1::ReadVerticesRequest request;
    request.mutable_dataset()->set_name("graph");
    request.set_vertex_type(type);
    request.set_with_times(true);
    std::vector<v1::ReadVerticesResponse> pieces;
    EXPECT_EQ(ReadVertices(*database, request, Into(pieces)), absl::OkStatus());
    return Joined<int64_t>(pieces, &v1::ReadVerticesResponse::times);
  }

  StoredTargets TargetArrays(int type = 0, const std::string& split = "") {
    using Piece = v1::ReadTargetsResponse;
    v1::ReadTargetsRequest request;
    request.mutable_dataset()->set_name("graph");
    request.mutable_dataset()->set_split(split);
    request.set_vertex_type(type);
    std::vector<Piece> pieces;
    EXPECT_EQ(ReadTargets(*database, request, Into(pieces)), absl::OkStatus());
    return {Joined<int64_t>(pieces, &Piece::vertices), Joined<int64_t>(pieces, &Piece::times),
            Joined<int32_t>(pieces, &Piece::labels), Joined<uint8_t>(pieces, &Piece::splits),
            Joined<float>(pieces, &Piece::values)};
  }

  TableFacts Facts() {
    const Snapshot snapshot(*database);
    const StoredDataset stored = FindDataset(snapshot, "graph").value();
    const v1::Dataset& dataset = stored.description;
    std::vector<std::vector<int64_t>> ids;
    TableFacts facts;
    for (int type = 0; const v1::VertexType& vertices : dataset.vertex_types()) {
      IdReader reader = IdReader::Open(snapshot, stored, type).value();
      v1::ValueColumn column;
      for (int64_t vertex = 0; vertex < vertices.count(); ++vertex) {
        EXPECT_EQ(reader.AppendId(vertex, column), absl::OkStatus());
      }
      const std::vector<int64_t>& own = ids.emplace_back(Unpacked<int64_t>(column.data()));
      for (int64_t vertex = 0; const int64_t time : VertexTimes(type)) {
        if (!reader.IsRemoved(vertex)) facts.times[{vertices.name(), own[vertex]}] = time;
        ++vertex;
      }
      const StoredTargets targets = vertices.targets() > 0 ? TargetArrays(type) : StoredTargets();
      for (size_t row = 0; const int32_t label : targets.labels) {
        facts.targets[{own[targets.vertices[row]], targets.times[row]}] =
            label < 0 ? "" : vertices.classes(label);
        ++row;
      }
      ++type;
    }
    for (int type = 0; type < dataset.vertex_types_size(); ++type) {
      AddEdgeFacts(dataset, type, ids, facts);
    }
    return facts;
  }

 private:
  void AddEdgeFacts(const v1::Dataset& dataset, int type,
                    const std::vector<std::vector<int64_t>>& ids, TableFacts& facts) {
    v1::ReadTopologyRequest request;
    *request.mutable_selection() = Part(Layout(1), 0, type);
    request.set_with_times(true);
    std::vector<TopologyPiece> pieces;
    ASSERT_OK(ReadTopology(*database, request, Into(pieces)));
    const auto sources = Joined<int64_t>(pieces, &TopologyPiece::sources);
    const auto types = Joined<int32_t>(pieces, &TopologyPiece::edge_types);
    const auto times = Joined<int64_t>(pieces, &TopologyPiece::times);
    size_t edge = 0;
    for (size_t vertex = 0; int64_t count : Joined<int64_t>(pieces, &TopologyPiece::edge_counts)) {
      for (; count > 0; --count, ++edge) {
        const v1::EdgeType& own = dataset.edge_types(types[edge]);
        facts.edges.emplace(own.name(), ids[own.from()][sources[edge]], ids[type][vertex],
                            own.timed() ? times[edge] : kTimeless);
      }
      ++vertex;
    }
  }
};

}  // namespace cleave::store
