#pragma once

// Applies fitted encoders (see encoders.h) to stored rows. A "gap" is a missing value.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"

namespace cleave {

// Scales a number as columns.proto describes for NumberScale, without clipping it. `number` must
// not be NaN.
double Scale(const v1::NumberScale& scale, double number);

// Parses a timestamp's cell as seconds since 1970. NaN for a gap.
double SecondsIn(std::string_view cell);

// Turns one vertex type's stored rows into a model's inputs. For one thread at a time.
class RowEncoder {
 public:
  // `encoders` must outlive it. Fails as LocateColumns does. With `clips`, unscaled numbers are
  // held within kLargestUnscaled.
  static absl::StatusOr<RowEncoder> For(const v1::VertexEncoders& encoders,
                                        const v1::VertexType& type, bool clips);

  // Encodes one vertex from its dense row and its cells. `inputs` must have EncodedWidth elements.
  void Encode(std::span<const float> features, std::span<const std::string_view> cells,
              std::span<float> inputs);

 private:
  struct Column {
    const v1::ColumnEncoder* encoder;
    int64_t offset;
    int64_t width;
    absl::flat_hash_map<uint64_t, int32_t> vocabulary;  // Each hash's input.
  };

  // `numbers` starts with the column's own, and is empty if those are all gaps.
  void EncodeNumbers(const Column& column, std::span<const float> numbers,
                     std::span<float> inputs) const;
  static void EncodeCategory(const Column& column, std::string_view cell, std::span<float> inputs);
  void EncodeText(const Column& column, std::string_view cell, std::span<float> inputs);

  std::vector<Column> columns_;
  int64_t time_cell_ = -1;
  float largest_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace cleave
