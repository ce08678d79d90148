#pragma once

// A store in a temporary folder, and builders of the messages that tests send to it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "graph_store/datasets.h"
#include "graph_store/graph_reads.h"
#include "graph_store/layouts.h"
#include "graph_store/listings.h"
#include "graph_store/new_version.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression), absl::OkStatus())

namespace cleave::store {

MATCHER_P2(Fails, code, text, std::string("fails with ") + testing::PrintToString(text)) {
  return arg.code() == code && arg.message().find(text) != std::string_view::npos;
}

inline auto IsBadInput(const std::string& text) {
  return Fails(absl::StatusCode::kInvalidArgument, text);
}

inline auto IsNotFound(const std::string& text) { return Fails(absl::StatusCode::kNotFound, text); }

template <typename T>
std::string Packed(const std::vector<T>& values) {
  return std::string(AsBytes(values));
}

template <typename T>
std::vector<T> Unpacked(std::string_view bytes) {
  std::vector<T> values;
  EXPECT_EQ(AppendBytes(bytes, values), absl::OkStatus());
  return values;
}

inline std::vector<int64_t> Sequence(int64_t count) {
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i;
  return values;
}

inline v1::ValueColumn Integers(const std::vector<int64_t>& values) {
  v1::ValueColumn column;
  column.set_kind(v1::ValueColumn::KIND_INTEGER);
  column.set_data(Packed(values));
  return column;
}

// An empty value is marked missing.
inline v1::ValueColumn Texts(const std::vector<std::string>& values,
                             v1::ValueColumn::Kind kind = v1::ValueColumn::KIND_UNTYPED) {
  v1::ValueColumn column;
  column.set_kind(kind);
  for (const std::string& value : values) {
    column.mutable_data()->append(value);
    column.mutable_ends()->append(Packed<uint32_t>({static_cast<uint32_t>(column.data().size())}));
    column.mutable_missing()->push_back(value.empty() ? 1 : 0);
  }
  return column;
}

inline std::vector<std::string> Strings(const v1::ValueColumn& column) {
  std::vector<std::string> values;
  if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
    for (const int64_t id : Unpacked<int64_t>(column.data())) values.push_back(std::to_string(id));
    return values;
  }
  uint32_t start = 0;
  for (const uint32_t end : Unpacked<uint32_t>(column.ends())) {
    values.push_back(column.data().substr(start, end - start));
    start = end;
  }
  return values;
}

// Rows of nodes.csv, from row 2.
inline v1::VertexChunk Vertices(const v1::ValueColumn& ids) {
  v1::VertexChunk chunk;
  chunk.mutable_origin()->set_file("nodes.csv");
  chunk.mutable_origin()->set_first_row(2);
  chunk.set_rows(std::ssize(Strings(ids)));
  *chunk.mutable_ids() = ids;
  return chunk;
}

// Rows of edges.csv, from row 2.
inline v1::EdgeChunk Edges(const v1::ValueColumn& sources, const v1::ValueColumn& destinations) {
  v1::EdgeChunk chunk;
  chunk.mutable_origin()->set_file("edges.csv");
  chunk.mutable_origin()->set_first_row(2);
  chunk.set_rows(std::ssize(Strings(sources)));
  *chunk.mutable_sources() = sources;
  *chunk.mutable_destinations() = destinations;
  return chunk;
}

struct Input {
  std::vector<v1::ImportDatasetRequest> Messages() const {
    std::vector<v1::ImportDatasetRequest> messages(1);
    messages[0].mutable_header()->set_name(name);
    messages[0].mutable_header()->set_fingerprint("files of " + name);
    messages[0].mutable_header()->set_require_trainable(require_trainable);
    messages[0].mutable_header()->set_memory_bytes(memory_bytes);
    messages[0].mutable_header()->set_feature_precision(precision);
    messages[0].mutable_header()->set_append(append);
    messages[0].mutable_header()->set_again(again);
    for (const auto& chunk : vertices) *messages.emplace_back().mutable_vertices() = chunk;
    for (const auto& chunk : edges) *messages.emplace_back().mutable_edges() = chunk;
    messages.emplace_back().mutable_commit();
    return messages;
  }

  std::vector<v1::VertexChunk> vertices = {};
  std::vector<v1::EdgeChunk> edges = {};
  std::string name = "graph";
  bool require_trainable = false;
  int64_t memory_bytes = 0;
  v1::Precision precision = v1::PRECISION_UNSPECIFIED;
  bool append = false;
  bool again = true;  // Most tests want a new version, whatever its rows.
};

// A Source of `messages` that then ends, or fails with `end`.
template <typename Message>
auto Replay(std::vector<Message> messages, const absl::Status& end = {}) {
  return [messages = std::move(messages), end,
          next = std::make_shared<size_t>()](Message& message) -> absl::StatusOr<bool> {
    if (*next == messages.size()) return end.ok() ? absl::StatusOr<bool>(false) : end;
    message = messages[(*next)++];
    return true;
  };
}

// A Sink that keeps its messages.
template <typename Message>
auto Into(std::vector<Message>& messages) {
  return [&messages](const Message& message) {
    messages.push_back(message);
    return absl::OkStatus();
  };
}

// One field of a stream, over all its messages.
template <typename T, typename Message>
std::vector<T> Joined(const std::vector<Message>& messages,
                      const std::string& (Message::*field)() const) {
  std::vector<T> values;
  for (const Message& message : messages) {
    EXPECT_EQ(AppendBytes((message.*field)(), values), absl::OkStatus());
  }
  return values;
}

inline v1::LayoutKey Layout(int parts, const std::string& name = "graph") {
  v1::LayoutKey key;
  key.mutable_dataset()->set_name(name);
  key.set_method("hash");
  key.set_parts(parts);
  return key;
}

inline v1::Selection Part(const v1::LayoutKey& layout, int part = 0, int vertex_type = 0) {
  v1::Selection selection;
  *selection.mutable_layout() = layout;
  selection.set_part(part);
  selection.set_vertex_type(vertex_type);
  return selection;
}

inline v1::ReadFeaturesRequest FeaturesOf(const v1::Selection& selection) {
  v1::ReadFeaturesRequest request;
  *request.mutable_selection() = selection;
  return request;
}

class StoreTest : public testing::Test {
 protected:
  using TopologyPiece = v1::ReadTopologyResponse;

  void SetUp() override {
    folder = testing::TempDir() + "cleave-store-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    Reopen();
  }

  void TearDown() override {
    database.reset();
    std::filesystem::remove_all(folder);
  }

  void Reopen() {
    database.reset();
    database = Database::Open(folder).value();
  }

  absl::StatusOr<v1::Dataset> Import(const Input& input) {
    CLEAVE_ASSIGN_OR_RETURN(const auto answer, ImportDataset(*database, Replay(input.Messages())));
    return answer.dataset();
  }

  absl::Status PutLayout(const v1::LayoutKey& key, const std::vector<int32_t>& owners,
                         const std::vector<int32_t>& rows) {
    // The arrays need not keep pace with each other.
    std::vector<v1::WriteLayoutRequest> messages(2);
    *messages[0].mutable_layout() = key;
    messages[0].mutable_chunk()->set_owners(Packed(owners));
    messages[1].mutable_chunk()->set_rows(Packed(rows));
    return WriteLayout(*database, Replay(messages));
  }

  std::vector<TopologyPiece> Topology(const v1::Selection& selection = Part(Layout(1)),
                                      bool with_weights = false) {
    std::vector<TopologyPiece> pieces;
    v1::ReadTopologyRequest request;
    *request.mutable_selection() = selection;
    request.set_with_weights(with_weights);
    EXPECT_EQ(ReadTopology(*database, request, Into(pieces)), absl::OkStatus());
    return pieces;
  }

  // T is uint16_t for the bits of fp16 or bf16.
  template <typename T = float>
  std::vector<T> Features(const v1::Selection& selection = Part(Layout(1))) {
    std::vector<v1::ReadFeaturesResponse> pieces;
    EXPECT_EQ(ReadFeatures(*database, FeaturesOf(selection), Into(pieces)), absl::OkStatus());
    return Joined<T>(pieces, &v1::ReadFeaturesResponse::features);
  }

  // Joined into one message.
  v1::ReadVerticesResponse VertexArrays(const std::string& name = "graph", int vertex_type = 0) {
    v1::ReadVerticesRequest request;
    request.mutable_dataset()->set_name(name);
    request.set_vertex_type(vertex_type);
    v1::ReadVerticesResponse all;
    const auto append = [&](const v1::ReadVerticesResponse& piece) {
      all.mutable_labels()->append(piece.labels());
      all.mutable_splits()->append(piece.splits());
      all.mutable_degrees()->append(piece.degrees());
      all.mutable_removed()->append(piece.removed());
      return absl::OkStatus();
    };
    EXPECT_EQ(ReadVertices(*database, request, append), absl::OkStatus());
    return all;
  }

  // The bytes of every block of the first few objects, published or not.
  std::string StoredBlocks(int64_t first_object = 1, int64_t objects = 3) {
    const Snapshot snapshot(*database);
    std::string bytes;
    for (int64_t object = first_object; object < first_object + objects; ++object) {
      for (int type = 0; type < 4; ++type) {
        for (int array = 0; array <= static_cast<int>(Array::kCheckpoint); ++array) {
          bytes += Packed(
              snapshot.Open(object, {static_cast<Array>(array), type}).ReadAll<char>().value());
        }
      }
    }
    return bytes;
  }

  std::string folder;
  std::unique_ptr<Database> database;
};

}  // namespace cleave::store
