#include "graph_store/placement.h"

#include <algorithm>

#include "common/rpc/bytes.h"
#include "graph_store/edge_attributes.h"
#include "graph_store/edge_columns.h"

namespace cleave::store {
namespace {

size_t BytesOfEachValue(Array array) {
  size_t of_column = 0;
  ForEachColumn(kStoredColumns, [&]<typename Column>(const Column& column) {
    if (array == column.array || array == column.held_out_array) {
      of_column = sizeof(typename Column::Value);
    }
  });
  switch (array) {
    case Array::kSplits:
    case Array::kMoreSplits:
      return sizeof(uint8_t);
    case Array::kLabels:
    case Array::kOwners:
    case Array::kRows:
      return sizeof(int32_t);
    case Array::kDegrees:
    case Array::kVertexTimes:
    case Array::kOffsets:
    case Array::kHeldOutOffsets:
    case Array::kSources:
    case Array::kHeldOutSources:
      return sizeof(int64_t);
    case Array::kEdgeAttributes:
    case Array::kHeldOutEdgeAttributes:
      return sizeof(EdgeAttributes);
    default:
      return of_column;
  }
}

}  // namespace

int64_t ValueStripeBytes(Array array) {
  return kStripeValues * static_cast<int64_t>(BytesOfEachValue(array));
}

int64_t RowsPerStripe(int64_t row_bytes) {
  return std::max<int64_t>(1, int64_t{kChunkBytes} / std::max<int64_t>(1, row_bytes));
}

std::vector<int> HoldersOf(int first, int spread, int copies) {
  if (copies < 2) return {first};
  return {first, (first + 1) % std::max(spread, kStandbyShard + 1)};
}

}  // namespace cleave::store
