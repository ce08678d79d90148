#pragma once

// Vertices' times during an import or an append, and the split that is drawn from times.

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "cleave/v1/catalog.pb.h"
#include "common/columns/times.h"
#include "common/graph/edge_columns.h"
#include "common/graph/time_cuts.h"

namespace cleave::store {

// The time that a stored cell spells, or kTimeless for a gap.
int64_t TimeIn(std::string_view cell);

// Sets the type's `timed`, and leaves its time out of the features unless the user has asked for it
// or there is no other. Call it once the other columns are settled.
void SettleTimeColumn(v1::VertexType& type);

// The chunk with one more column, a time that is all gaps. A foreign key fills it in later.
v1::VertexChunk WithTimeColumn(v1::VertexChunk chunk, const std::string& name);

// A checked chunk with its time as a number, for a dataset that has that column as a plain feature.
v1::VertexChunk WithTimeAsNumber(v1::VertexChunk chunk);

// Divides labelled vertices or targets by their times. The arrays below are parallel.
class SplitByTime {
 public:
  // Holds out the latest of the rows whose label is not negative. Nothing if those all have one
  // time, or two and are too few to split, or if `times` is empty.
  static std::optional<SplitByTime> Draw(std::span<const int64_t> times,
                                         std::span<const int32_t> labels);
  // The one that gave stored rows these splits.
  static SplitByTime Recover(std::span<const int64_t> times, std::span<const uint8_t> splits);

  // A v1::Split. It is `if_shared` at a time that validation and test share, as they do the later
  // of only two.
  uint8_t Of(int64_t time, uint8_t if_shared) const;

 private:
  explicit SplitByTime(TimeCuts cuts) : cuts_(cuts) {}

  TimeCuts cuts_;
};

// Records in `description` that its split has been generated, and how.
void DescribeDrawnSplit(bool by_time, v1::VertexType& description);

}  // namespace cleave::store
