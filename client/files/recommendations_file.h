#pragma once

// Saves the results of a job that recommends for all sources, as they are downloaded.

#include <memory>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/table_target.h"

namespace cleave {

// Writes a table of src, dst, score and rank. It appears whole, at Finish, or not at all. For one
// thread at a time.
class RecommendationsFile {
 public:
  // INVALID_ARGUMENT if it cannot be written, or would replace a user's file.
  static absl::StatusOr<std::unique_ptr<RecommendationsFile>> Create(const TableTarget& target);
  virtual ~RecommendationsFile() = default;

  // Takes the messages in the order in which DownloadResults sends them.
  virtual absl::Status Add(const v1::DownloadResultsResponse& piece) = 0;
  // Returns the number of rows.
  virtual absl::StatusOr<int64_t> Finish() = 0;
};

}  // namespace cleave
