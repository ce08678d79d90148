#pragma once

// Turns the packed arrays that the server sends into Arrow arrays, for the tables that commands
// save.

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "arrow/array.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/util.h"
#include "arrow/record_batch.h"
#include "arrow/scalar.h"
#include "cleave/v1/dataset.pb.h"
#include "common/rpc/bytes.h"

namespace cleave {

using ArrayResult = arrow::Result<std::shared_ptr<arrow::Array>>;

// Copies a packed array. Fails unless it has exactly `count` values.
template <typename Value>
arrow::Result<std::vector<Value>> Unpack(std::string_view bytes, int64_t count) {
  std::vector<Value> values;
  if (AppendBytes(bytes, values).ok() && std::ssize(values) == count) return values;
  return arrow::Status::Invalid("the server sent ", bytes.size(), " bytes for ", count, " values");
}

// A table's columns, each with its heading. All have the same length.
using NamedArrays = std::vector<std::pair<std::string, std::shared_ptr<arrow::Array>>>;

// There must be at least one column.
inline std::shared_ptr<arrow::RecordBatch> BatchOf(const NamedArrays& columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [heading, array] : columns) {
    fields.push_back(arrow::field(heading, array->type()));
    arrays.push_back(array);
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), arrays[0]->length(), arrays);
}

inline ArrayResult RepeatedText(const std::string& text, int64_t rows) {
  return arrow::MakeArrayFromScalar(arrow::StringScalar(text), rows);
}

// The user's ids, as an int64 or a string array. `as_text` writes integers in decimal, for a column
// that they share with another vertex type's text ids.
inline ArrayResult IdArray(const v1::ValueColumn& ids, int64_t rows, bool as_text = false) {
  if (ids.kind() == v1::ValueColumn::KIND_INTEGER) {
    ARROW_ASSIGN_OR_RAISE(auto integers, Unpack<int64_t>(ids.data(), rows));
    if (as_text) {
      arrow::StringBuilder text;
      for (const int64_t id : integers) ARROW_RETURN_NOT_OK(text.Append(std::to_string(id)));
      return text.Finish();
    }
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
