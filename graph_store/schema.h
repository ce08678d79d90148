#pragma once

// The stored format: the number of every array, and the RocksDB key of every record and block.
// database.h explains those terms, and docs/storage.md has each array's contents. Users' data
// depends on all of this, so a change needs a new kFormatVersion.

#include <climits>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace cleave::store {

inline constexpr int kFormatVersion = 2;

enum class Array : uint8_t {
  // A dataset version has these for each vertex type. First, the user's ids, and for text ids the
  // offsets into them.
  kIds = 1,
  kIdOffsets = 2,
  // A value or a row for each vertex. kValues has labels that are rows of numbers, and kCells has
  // the features that are not numbers.
  kLabels = 3,
  kSplits = 4,
  kDegrees = 5,
  kFeatures = 6,
  kValues = 7,
  kCells = 8,
  kCellPlaces = 9,
  // The CSC of the edges that carry messages, with an optional array for each of edge_columns.h's.
  kOffsets = 10,
  kSources = 11,
  kEdgeTypes = 12,
  kWeights = 13,
  kTimes = 14,
  kEdgeSplits = 15,
  // The same for validation and test edges.
  kHeldOutOffsets = 20,
  kHeldOutSources = 21,
  kHeldOutEdgeTypes = 22,
  kHeldOutWeights = 23,
  kHeldOutTimes = 24,
  kHeldOutEdgeSplits = 25,
  // If the edges have attributes (see edge_attributes.h): a record for each edge of a CSC, and the
  // rows that those point to. An append has the first two, with a record for each of its changes.
  kEdgeAttributes = 17,
  kEdgeRows = 18,
  kHeldOutEdgeAttributes = 32,
  kHeldOutEdgeRows = 33,
  // A type's split columns after the first. See SplitArrayOf.
  kMoreSplits = 34,
  // If the type is timed, each vertex's time. This, and not the time's cell, is what counts.
  kVertexTimes = 35,
  // If the type has targets, a value or a row for each. See TargetSplitArrayOf.
  kTargetVertices = 36,
  kTargetTimes = 37,
  kTargetLabels = 38,
  kTargetSplits = 39,
  kTargetValues = 46,
  // An append's version has all the labels, splits, degrees, times and targets, but only its new
  // ids and changed rows. In place of the CSCs it has these.
  kRemoved = 26,
  kFeatureVertices = 27,
  kValueVertices = 28,
  kEdgeChanges = 29,
  kPlainEdgeChanges = 19,
  // A version whose appends have been merged has this: where each sorted run of its ids ends.
  kIdRuns = 16,
  // A layout has these for each vertex type.
  kOwners = 30,
  kRows = 31,
  // One rank's results, or a part of an inference job's, whose rows of kLogits end in embeddings.
  kModel = 40,
  kReport = 41,
  kPredicted = 42,
  kLogits = 43,
  // The rank's rows of the model's learned embeddings, and the size of one as an int64.
  kEmbeddingRecords = 60,
  kEmbeddingRowBytes = 61,
  // With copies of the ids and of the targets' vertices and times, what results keep of their
  // dataset.
  kDescription = 44,
  kPredictedEdges = 45,
  kCheckpoint = 50,
};

// Names an array within an object.
struct ArrayId {
  Array array;
  int32_t vertex_type = 0;
  int32_t column = 0;  // Only for kMoreSplits and kTargetSplits.
};

// The array of a vertex type's split column, which counts from 0.
inline ArrayId SplitArrayOf(int32_t type, int32_t column) {
  return {column == 0 ? Array::kSplits : Array::kMoreSplits, type, column};
}

// The same for the splits of its targets.
inline ArrayId TargetSplitArrayOf(int32_t type, int32_t column) {
  return {Array::kTargetSplits, type, column};
}

inline constexpr int kKeyNumberBytes = sizeof(int64_t);

// Eight big-endian bytes, so that keys sort as their numbers do.
inline std::string KeyNumber(int64_t number) {
  std::string bytes(kKeyNumberBytes, '\0');
  for (int i = 0; i < kKeyNumberBytes; ++i) {
    bytes[i] = static_cast<char>(number >> (CHAR_BIT * (kKeyNumberBytes - 1 - i)));
  }
  return bytes;
}

// Decodes the KeyNumber with which `key` ends.
inline int64_t TrailingKeyNumber(std::string_view key) {
  uint64_t number = 0;
  for (const char byte : key.substr(key.size() - kKeyNumberBytes)) {
    number = (number << CHAR_BIT) | static_cast<uint8_t>(byte);
  }
  return static_cast<int64_t>(number);
}

inline std::string ObjectPrefix(int64_t object) { return "block/" + KeyNumber(object); }

// A block's key is this, and then the offset at which the block ends.
inline std::string ArrayPrefix(int64_t object, ArrayId id) {
  const int64_t column_and_type = int64_t{id.column} << 32 | id.vertex_type;
  return ObjectPrefix(object) + KeyNumber(column_and_type) + static_cast<char>(id.array);
}

// What follows ObjectPrefix in a block's key: the vertex type, the array and the end offset.
inline constexpr size_t kBlockKeySuffixBytes = size_t{2} * kKeyNumberBytes + sizeof(Array);

inline constexpr std::string_view kDatasetPrefix = "dataset/";

// Names hold no control characters, so one dataset's prefix is never another's.
inline std::string VersionsPrefix(std::string_view name) {
  return absl::StrCat(kDatasetPrefix, name, std::string(1, '\0'));
}

inline std::string DatasetKey(std::string_view name, int64_t version) {
  return VersionsPrefix(name) + KeyNumber(version);
}

inline std::string LayoutsPrefix(int64_t dataset_object) {
  return "layout/" + KeyNumber(dataset_object);
}

// Layouts of earlier versions that compaction has merged into this one. They are kept so that they
// can be extended to it.
inline std::string CarriedLayoutsPrefix(int64_t dataset_object) {
  return "carried/" + KeyNumber(dataset_object);
}

inline std::string LayoutRecordKey(int64_t dataset_object, int parts, std::string_view method) {
  return absl::StrCat(LayoutsPrefix(dataset_object), KeyNumber(parts), method);
}

inline constexpr std::string_view kCheckpointPrefix = "checkpoint/";
inline constexpr std::string_view kPartPrefix = "part/";
inline constexpr std::string_view kResultsPrefix = "results/";
// Format 1 kept here the finished parts of inference jobs that could not resume. They are freed
// when the store starts.
inline constexpr std::string_view kPassingPrefix = "passing/";

inline std::string CheckpointKey(std::string_view job_id) {
  return absl::StrCat(kCheckpointPrefix, job_id);
}

inline std::string PartsPrefix(std::string_view job_id) {
  return absl::StrCat(kPartPrefix, job_id, std::string(1, '\0'));
}

inline std::string ResultsKey(std::string_view job_id) {
  return absl::StrCat(kResultsPrefix, job_id);
}

}  // namespace cleave::store
