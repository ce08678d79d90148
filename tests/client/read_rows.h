#pragma once

// A plain decoder of import chunks, so that tests can compare rows as text.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/files/dataset_reader.h"
#include "common/columns/columns.h"
#include "tests/client/scratch_folder.h"

namespace cleave {

using Strings = std::vector<std::string>;
using Files = std::map<std::string, std::string>;

struct Rows {
  absl::Status status;
  // "id|label|split|feature feature", and "src>dst" with whatever else the edge has.
  Strings vertices;
  Strings edges;
  Strings notes;
  std::vector<int64_t> vertex_row_numbers;
  std::vector<v1::ImportDatasetRequest> chunks;

  Strings FeatureColumns() const {
    Strings names;
    for (const v1::Column& column : ColumnsOf(chunks.at(0).vertices()))
      names.push_back(column.name());
    return names;
  }
};

template <typename T>
T At(const std::string& bytes, int64_t index) {
  T value{};
  std::memcpy(&value, &bytes.at((index + 1) * sizeof(T) - 1) - (sizeof(T) - 1), sizeof(T));
  return value;
}

inline std::string ValueAt(const v1::ValueColumn& column, int64_t row) {
  if (column.kind() == v1::ValueColumn::KIND_UNSPECIFIED) return "";
  if (!column.missing().empty() && column.missing().at(row) == 1) return "";
  if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
    return absl::StrCat(At<int64_t>(column.data(), row));
  }
  const uint32_t start = row == 0 ? 0 : At<uint32_t>(column.ends(), row - 1);
  const std::string text = column.data().substr(start, At<uint32_t>(column.ends(), row) - start);
  return text.empty() ? "(present but empty)" : text;
}

inline std::string SplitAt(const std::string& splits, int64_t row) {
  return splits.empty() ? "" : std::array{"", "train", "val", "test"}.at(splits.at(row));
}

inline void Decode(const v1::VertexChunk& chunk, Rows& rows) {
  const int64_t width = chunk.feature_width();
  EXPECT_EQ(chunk.features().size(), chunk.rows() * width * sizeof(float));
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    std::string text = absl::StrCat(ValueAt(chunk.ids(), row), "|", ValueAt(chunk.labels(), row),
                                    "|", SplitAt(chunk.splits(), row), "|");
    for (int64_t i = 0; i < width; ++i) {
      absl::StrAppendFormat(&text, "%s%.9g", i == 0 ? "" : " ",
                            At<float>(chunk.features(), row * width + i));
    }
    rows.vertices.push_back(text);
    rows.vertex_row_numbers.push_back(chunk.origin().first_row() + row);
  }
}

// "NAME=VALUE" for the id, the label and each feature that an edge has.
inline Strings AttributesAt(const v1::VertexChunk& chunk, int64_t row) {
  Strings parts;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty()) parts.push_back(name + "=" + value);
  };
  add("id", ValueAt(chunk.ids(), row));
  add("label", ValueAt(chunk.labels(), row));
  if (!chunk.value_names().empty()) add("value", absl::StrCat(At<float>(chunk.values(), row)));
  int cell = 0;
  int64_t place = row * chunk.feature_width();
  for (const v1::Column& column : chunk.columns()) {
    std::vector<float> numbers(column.width());
    for (float& number : numbers) number = At<float>(chunk.features(), place++);
    add(column.name(),
        IsNumeric(column) ? absl::StrJoin(numbers, ",") : ValueAt(chunk.cells(cell++), row));
  }
  return parts;
}

inline void Decode(const v1::EdgeChunk& chunk, Rows& rows) {
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    Strings parts = {ValueAt(chunk.sources(), row) + ">" + ValueAt(chunk.destinations(), row),
                     chunk.has_types() ? ValueAt(chunk.types(), row) : chunk.type(),
                     SplitAt(chunk.splits(), row)};
    if (!chunk.weights().empty()) {
      parts.push_back(absl::StrCat("weight=", At<float>(chunk.weights(), row)));
    }
    if (!chunk.times().empty()) {
      parts.push_back(absl::StrCat("time=", At<int64_t>(chunk.times(), row)));
    }
    if (chunk.has_attributes()) {
      EXPECT_EQ(chunk.attributes().rows(), chunk.rows());
      std::ranges::copy(AttributesAt(chunk.attributes(), row), std::back_inserter(parts));
    }
    std::erase(parts, "");
    rows.edges.push_back(absl::StrJoin(parts, " "));
  }
}

inline Rows ReadOpened(const absl::StatusOr<DatasetFiles>& files) {
  Rows rows;
  rows.status = !files.ok() ? files.status()
                            : files->Read(
                                  [&](const auto& request) {
                                    EXPECT_TRUE(request.has_edges() ||
                                                (request.has_vertices() && rows.edges.empty()));
                                    rows.chunks.push_back(request);
                                    Decode(request.vertices(), rows);
                                    Decode(request.edges(), rows);
                                    return absl::OkStatus();
                                  },
                                  [&](const std::string& note) { rows.notes.push_back(note); });
  return rows;
}

inline Rows ReadRows(const std::filesystem::path& path) {
  return ReadOpened(DatasetFiles::Open(path));
}

// `path` is within their folder.
inline Rows ReadFiles(const Files& files, const std::string& path = "") {
  const ScratchFolder folder;
  for (const auto& [name, bytes] : files) folder.Write(name, bytes);
  return ReadRows(path.empty() ? folder.path() : folder.path() / path);
}

// Reads a vertex file, with any further `keys` in its manifest entry.
inline Rows ReadNodes(const std::string& name, const std::string& bytes,
                      const std::string& keys = "") {
  return ReadFiles(
      {{name, bytes}, {"dataset.yaml", absl::StrCat("nodes: [{file: ", name, ", ", keys, "}]")}});
}

inline Rows ReadEdges(const std::string& name, const std::string& bytes,
                      const std::string& keys = "") {
  return ReadFiles(
      {{name, bytes}, {"dataset.yaml", absl::StrCat("edges: [{file: ", name, ", ", keys, "}]")}});
}

}  // namespace cleave
