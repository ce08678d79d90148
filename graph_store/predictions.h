#pragma once

// Stores a job's predictions, and streams them back under the user's ids. They are stored as
// "shares". A share is one object, with the rows that one worker computed, or one part of an
// inference job. Its rows are sorted by vertex number, which counts through all vertex types, so a
// download merges the shares. If the predicted type has targets, they have the targets' numbers
// instead, and an edge task's have edges' keys: see edge_predictions.h.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "graph_store/array_writer.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// Builds one share. Rows that are promised to ascend go straight to the draft. Otherwise their
// vertex numbers stay in memory, and the logits wait on disk for a sort, as do the keys of edges.
// Only the commit says which of the two the numbers are. For one thread at a time.
class PredictionWriter {
 public:
  // `width` is the number of floats in a row. 0 means one for each class of the first vertex type.
  // `draft` must outlive it.
  PredictionWriter(const v1::Dataset& dataset, const ScratchDisk& disk, Draft& draft, int64_t width,
                   bool ascending);

  int64_t rows() const { return rows_; }

  // Takes the next bytes of the int64 vertex numbers and of the float logits. One array may run
  // ahead of the other.
  absl::Status Add(std::string_view vertices, std::string_view logits);
  // Writes what is not in the draft yet.
  absl::Status Finish();

 private:
  // A SpoolSorter's record: an edge's key, and its row in `logits_`.
  struct KeyedRow {
    static constexpr bool kKeyIsWhole = true;
    uint64_t key() const { return number; }
    bool operator<(const KeyedRow& other) const { return number < other.number; }

    int64_t number;
    int64_t row;
  };

  absl::Status AddNumber(int64_t number);
  absl::Status WriteByVertex();
  absl::Status WriteByEdge();

  const int64_t width_;
  const bool ascending_;
  ArrayWriter stored_numbers_;
  ArrayWriter stored_logits_;
  int64_t last_number_ = -1;
  int64_t logit_bytes_ = 0;
  int64_t edge_count_ = 0;
  int64_t rows_ = 0;
  const ScratchDisk disk_;
  std::vector<bool> named_;  // By vertex or target.
  std::vector<uint32_t> vertices_;
  // Of KeyedRow. It takes the place of `vertices_` once a number has been too large for a vertex.
  std::optional<Spool> edge_keys_;
  Spool logits_;
};

// Calls visit(number, share, row) once for each vertex or edge that any share predicts, in
// ascending order. `share` indexes the first of `shares` that has it.
absl::Status MergeShares(const Snapshot& snapshot, const std::vector<int64_t>& shares,
                         absl::FunctionRef<absl::Status(int64_t, size_t, int64_t)> visit);

// Whether the job's rows are for targets. The dataset's `outputs` must be set.
bool PredictsTargets(const v1::Dataset& dataset);

// FAILED_PRECONDITION unless the shares together predict either every vertex or target that the job
// has outputs for, or none. Here and below, the dataset's `outputs` must be set.
absl::Status CheckPredictions(const Snapshot& snapshot, const v1::Dataset& dataset,
                              const std::vector<int64_t>& shares);

// Whether vertices that an append has removed get a row.
enum class Removed { kLeftOut, kSent };

// Streams the rows by ascending number. The shares must have passed CheckPredictions. If several
// have a row for one vertex, the first share's is sent.
absl::Status SendPredictions(const Snapshot& snapshot, const StoredDataset& dataset,
                             const std::vector<int64_t>& shares, int64_t embedding_width,
                             Removed removed, Sink<v1::DownloadResultsResponse> sink);

}  // namespace cleave::store
