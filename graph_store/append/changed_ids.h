#pragma once

// Resolves the user's ids during an append, and gives new vertices their stable ids.

#include <cstdint>
#include <vector>

#include "graph_store/datasets.h"
#include "graph_store/id_reader.h"
#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// All the ids of one vertex type, old and new, in memory.
//
// New vertices get their stable ids in sorted order, so that the order of rows does not matter.
// That must wait until all have come. Meanwhile a vertex is known by its "place": an old vertex's
// place is its stable id, and new ones follow in the order of arrival. Call Load, then Find and
// Remove, then Number, and only then StableId and Write. For one thread at a time.
class ChangedIds {
 public:
  static constexpr int64_t kAbsent = -1;

  absl::Status Load(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type);

  int64_t old_count() const { return old_count_; }
  int64_t count() const { return old_count_ + std::ssize(added_); }

  // The place of the id in one row of `ids`. An unknown id gets a new place if `adds` is set, and
  // otherwise gives kAbsent. `origin` and `column` are for error messages.
  absl::StatusOr<int64_t> Find(const v1::RowOrigin& origin, std::string_view column,
                               const ColumnView& ids, int64_t row, bool adds);
  // Call it for each column that has added an id. The dataset remembers its ids' original type,
  // such as uint64 or UUID, only if the new ones have it too.
  void NoteType(const v1::ValueColumn& ids) {
    keeps_type_ = keeps_type_ && ids.given_type() == id_type_;
  }

  void Remove(int64_t place) { removed_[place] = any_removed_ = true; }
  bool IsRemoved(int64_t place) const { return place < old_count_ && removed_[place]; }
  // Whether this append removes any.
  bool removes() const { return any_removed_; }

  // Gives the new vertices their stable ids, in the order of their ids.
  void Number();
  int64_t StableId(int64_t place) const {
    return place < old_count_ ? place : old_count_ + ranks_[place - old_count_];
  }

  absl::Status Write(v1::VertexType& description, Draft& draft) const;

 private:
  absl::Status LoadIntegers(IdReader& reader);
  absl::Status LoadTexts(IdReader& reader);

  int32_t type_ = 0;
  bool text_ = false;
  std::string id_type_;
  bool keeps_type_ = true;
  int64_t old_count_ = 0;
  // Integer ids that lie close together need no hashing. Entry i is the place of id `least_` + i.
  std::vector<int32_t> dense_;
  uint64_t least_ = 0;
  ValueDictionary ids_;          // The others, and every new one.
  std::vector<int32_t> places_;  // By code.
  std::vector<uint32_t> added_;  // Codes, by place and later by stable id.
  std::vector<uint32_t> ranks_;
  std::vector<bool> removed_;
  bool any_removed_ = false;
};

}  // namespace cleave::store
