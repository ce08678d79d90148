#pragma once

// The logits of a job's results. A share is an object with one rank's, or with a part of an
// inference job's, by ascending vertex number.

#include <cstdint>
#include <string_view>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// Takes one rank's rows in any order. Only their vertices stay in memory.
class PredictionWriter {
 public:
  // A `width` of 0 is a logit for each class of the first vertex type.
  PredictionWriter(const v1::Dataset& dataset, const ScratchDisk& disk, int64_t width = 0);

  int64_t rows() const { return std::ssize(vertices_); }

  // The next bytes of each array, which need not keep pace with each other.
  absl::Status Add(std::string_view vertices, std::string_view logits);
  absl::Status Finish(Draft& draft);

 private:
  const int64_t width_;
  const ScratchDisk disk_;
  std::vector<bool> named_;  // By vertex.
  std::vector<uint32_t> vertices_;
  Spool logits_;
};

// These two take a dataset with its `outputs`.

// FAILED_PRECONDITION unless the shares predict either all the vertices of those, or none.
absl::Status CheckPredictions(const Snapshot& snapshot, const v1::Dataset& dataset,
                              const std::vector<int64_t>& shares);

enum class Removed { kLeftOut, kSent };

// The shares must have passed that check. Where several predicted a vertex, the first counts.
absl::Status SendPredictions(const Snapshot& snapshot, const StoredDataset& dataset,
                             const std::vector<int64_t>& shares, int64_t embedding_width,
                             Removed removed, Sink<v1::DownloadResultsResponse> sink);

}  // namespace cleave::store
