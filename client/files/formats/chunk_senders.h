#pragma once

// Builds an import's chunks for the formats that number their vertices consecutively, such as
// METIS, Matrix Market and OGB.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/files/formats/formats.h"

namespace cleave {

// Refuses a header's count of vertices that is far beyond what the graph's files could describe.
absl::Status CheckVertexCount(const std::string& file, int64_t count, const Sending& sending);

// Makes `request` a chunk of `rows` vertices, whose ids count up from `first_id`. Returns the
// chunk, for the caller to add features and labels.
v1::VertexChunk& StartVertices(v1::ImportDatasetRequest& request, const std::string& type,
                               int64_t first_id, int64_t rows);

// Sends the vertices 1 to `count`, with nothing but their ids, unless a manifest's tables give the
// vertices.
absl::Status SendBareVertices(const std::string& file, const std::string& type, int64_t count,
                              const Sending& sending);

// Gives `chunk` these whole numbers as labels. NaN, or a number below `least`, is no label.
void SetClasses(std::span<const double> labels, double least, v1::VertexChunk& chunk);

// Takes edges one at a time, and sends them in chunks. Call Finish to send the last. `sink` must
// outlive it.
class EdgeSender {
 public:
  // Every chunk starts as a copy of `common`, which has the file's name, the types and so on. If
  // the edges have features or values, its `attributes` name them.
  EdgeSender(v1::EdgeChunk common, const ChunkSink& sink)
      : common_(std::move(common)), sink_(sink) {}

  // `row` is the edge's row in its file, for error messages, and a chunk ends where those skip.
  // Each optional value must be given for all edges or for none.
  absl::Status Add(int64_t row, int64_t source, int64_t destination,
                   std::optional<float> weight = {}, std::optional<int64_t> time = {},
                   std::optional<int64_t> type = {});
  // These say more of the edge that was added last. Each must be called for all edges or for none.
  void AddFeatures(std::span<const float> row) {
    features_.insert(features_.end(), row.begin(), row.end());
  }
  void AddLabel(double label) { labels_.push_back(label); }  // NaN for none.
  void AddSplit(v1::Split split) { splits_.push_back(static_cast<char>(split)); }
  absl::Status Finish();

 private:
  absl::Status Send();
  void SetAttributes(v1::VertexChunk& attributes) const;

  const v1::EdgeChunk common_;
  const ChunkSink& sink_;
  bool sent_any_ = false;
  int64_t first_row_ = 0;
  std::vector<int64_t> sources_;
  std::vector<int64_t> destinations_;
  std::vector<float> weights_;
  std::vector<int64_t> times_;
  std::vector<int64_t> types_;
  std::vector<float> features_;
  std::vector<double> labels_;
  std::string splits_;
};

}  // namespace cleave
