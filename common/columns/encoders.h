#pragma once

// How a model's encoders meet a dataset. row_encoder.h applies them, and the store fits them.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "common/graph/precision.h"

namespace cleave {

// Numbers up to this size may pass unchanged. A larger one in such a column is clipped to it.
inline constexpr float kLargestUnscaled = 64;
// A timestamp's place in the year, the week and the day, each as a sine and a cosine.
inline constexpr int64_t kCalendarInputs = 6;

// How many inputs they give.
int64_t EncodedWidth(const v1::ColumnEncoder& encoder);
int64_t EncodedWidth(const v1::VertexEncoders& encoders);
// Of a type's encoded rows if the dataset comes with encoders, and otherwise of its stored ones.
int64_t FeatureWidth(const v1::Dataset& dataset, int type);
Precision FeaturePrecision(const v1::Dataset& dataset, int type);

// Whether the dataset comes with encoders that would change the type's stored rows.
bool NeedsEncoding(const v1::Dataset& dataset, int type);

// For each encoder, the offset that ColumnIndex gives its column, or kEmptyColumn if no row has a
// value. INVALID_ARGUMENT names a column that is missing or of another kind.
inline constexpr int64_t kEmptyColumn = -1;
absl::StatusOr<std::vector<int64_t>> LocateColumns(const v1::VertexEncoders& encoders,
                                                   const v1::VertexType& type);

// A model's encoders, in the order of the dataset's vertex types. INVALID_ARGUMENT names a type or
// a column that does not fit, or edges that run another way than in training.
absl::StatusOr<v1::Encoders> MatchEncoders(const v1::Encoders& trained, const v1::Dataset& dataset);

// For weights that came without encoders: the numbers and vectors that the user has listed, or else
// a vector called `features`, or else every number, or else every vector, as they are stored.
// INVALID_ARGUMENT if there are gaps.
absl::StatusOr<v1::Encoders> EncodersAsStored(const v1::Dataset& dataset);

// Fills in `edge_types`.
void NoteDirections(const v1::Dataset& dataset, v1::Encoders& encoders);

}  // namespace cleave
