#pragma once

// The protocol's arrays as Arrow's.

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "arrow/array.h"
#include "cleave/v1/dataset.pb.h"
#include "common/rpc/bytes.h"

namespace cleave {

using ArrayResult = arrow::Result<std::shared_ptr<arrow::Array>>;

template <typename Value>
arrow::Result<std::vector<Value>> Unpack(std::string_view bytes, int64_t count) {
  std::vector<Value> values;
  if (AppendBytes(bytes, values).ok() && std::ssize(values) == count) return values;
  return arrow::Status::Invalid("the server sent ", bytes.size(), " bytes for ", count, " values");
}

inline ArrayResult IdArray(const v1::ValueColumn& ids, int64_t rows) {
  if (ids.kind() == v1::ValueColumn::KIND_INTEGER) {
    ARROW_ASSIGN_OR_RAISE(auto integers, Unpack<int64_t>(ids.data(), rows));
    return std::make_shared<arrow::Int64Array>(rows,
                                               arrow::Buffer::FromVector(std::move(integers)));
  }
  ARROW_ASSIGN_OR_RAISE(auto offsets, Unpack<uint32_t>(ids.ends(), rows));
  offsets.insert(offsets.begin(), 0);
  auto text = std::make_shared<arrow::StringArray>(
      rows, arrow::Buffer::FromVector(std::move(offsets)), arrow::Buffer::FromString(ids.data()));
  ARROW_RETURN_NOT_OK(text->ValidateFull());
  return text;
}

}  // namespace cleave
