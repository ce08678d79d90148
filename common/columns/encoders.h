#pragma once

// Matches a model's feature encoders to a dataset. An encoder turns one raw column into model
// inputs, as a fitted scikit-learn transformer does: it scales numbers, one-hot encodes categories,
// and so on. Encoders are saved with the model and find their columns by name, so a model can run
// on another dataset. The store fits them, and row_encoder.h applies them.

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "common/graph/precision.h"

namespace cleave {

// Numbers up to this size may pass unchanged. A larger one in such a column is clipped to it.
inline constexpr float kLargestUnscaled = 64;
// A timestamp's place in the year, the week and the day, each as a sine and a cosine.
inline constexpr int64_t kCalendarInputs = 6;

// How many model inputs the encoders produce.
int64_t EncodedWidth(const v1::ColumnEncoder& encoder);
int64_t EncodedWidth(const v1::VertexEncoders& encoders);
// The width and precision of the rows that a model gets for a vertex type. Those are the encoded
// rows if `dataset.encoders` is set, and otherwise the stored ones.
int64_t FeatureWidth(const v1::Dataset& dataset, int type);
Precision FeaturePrecision(const v1::Dataset& dataset, int type);

// Whether the dataset comes with encoders that would change the type's stored rows.
bool NeedsEncoding(const v1::Dataset& dataset, int type);

// For each encoder, the offset that ColumnIndex gives its column, or kEmptyColumn if no row has a
// value. INVALID_ARGUMENT names a column that is missing or of another kind. `rows` is for that
// message.
inline constexpr int64_t kEmptyColumn = -1;
absl::StatusOr<std::vector<int64_t>> LocateColumns(const v1::VertexEncoders& encoders,
                                                   const v1::VertexType& type,
                                                   std::string_view rows = "vertices");

// Whether the dataset's edges have the columns of `encoders.edge_features`, which may be none.
absl::Status CheckEdgeEncoders(const v1::Encoders& encoders, const v1::Dataset& dataset);

// Returns a trained model's encoders, in the order of the dataset's vertex types. INVALID_ARGUMENT
// names a type or a column of vertices or edges that does not fit, or an edge type that is directed
// in the dataset and was undirected in training, or the reverse.
absl::StatusOr<v1::Encoders> MatchEncoders(const v1::Encoders& trained, const v1::Dataset& dataset);

// Encoders that pass features through unchanged, for weights that came without any, such as PyG's.
// They take the first of these that exists: the numbers and vectors that the user has listed, a
// vector called `features`, every number, or every vector. INVALID_ARGUMENT if values are missing.
absl::StatusOr<v1::Encoders> EncodersAsStored(const v1::Dataset& dataset);

// Records in `encoders.edge_types` which of the dataset's edge types run both ways.
void NoteDirections(const v1::Dataset& dataset, v1::Encoders& encoders);

}  // namespace cleave
