#pragma once

// Converts Arrow arrays, as read from Parquet, to table.h's Column and Cells. docs/formats.md has
// the rules, under "Types of values".

#include <cstdint>

#include "arrow/status.h"
#include "arrow/type_fwd.h"
#include "client/files/table.h"

namespace cleave {

// Decides how a field is read. `written` is the field as the file's writer declared it. `stored` is
// the type in which it will be read, which has no dictionaries, views or fixed-size lists. A type
// that Cleave cannot use gives ColumnType::kOther.
Column DescribeField(const arrow::Field& written, const arrow::DataType& stored);

// Copies one batch of a column into `cells`. `array` must have the `stored` type that `column` was
// described with, and at least one row.
arrow::Status CopyCells(const arrow::Array& array, const Column& column, Cells& cells);

// For a column of Spark's ML vectors: the length of the longest sparse one once its zeros are
// filled in. 0 if there is none.
int64_t LongestSparseVector(const arrow::Array& array);

}  // namespace cleave
