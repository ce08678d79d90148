#include "client/files/arrow_cells.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "arrow/array.h"
#include "arrow/compute/cast.h"
#include "arrow/extension_type.h"
#include "arrow/util/decimal.h"
#include "common/columns/columns.h"

namespace cleave {
namespace {

using arrow::Type;

constexpr std::string_view kUuid = "uuid";

bool IsNumber(const arrow::DataType& type) {
  return arrow::is_numeric(type) || arrow::is_decimal(type) || type.id() == Type::BOOL;
}

bool IsListOfNumbers(const arrow::DataType& type) {
  return type.id() == Type::LIST && IsNumber(*type.field(0)->type());
}

// Spark ML's VectorUDT. A dense one has the `type` 1 and only `values`.
bool IsSparkVector(const arrow::DataType& type) {
  const auto has = [&](int index, std::string_view name, Type::type id) {
    return type.field(index)->name() == name && type.field(index)->type()->id() == id;
  };
  return type.id() == Type::STRUCT && type.num_fields() == 4 && has(0, "type", Type::INT8) &&
         has(1, "size", Type::INT32) && has(2, "indices", Type::LIST) &&
         type.field(2)->type()->field(0)->type()->id() == Type::INT32 &&
         has(3, "values", Type::LIST) && IsListOfNumbers(*type.field(3)->type());
}

bool IsUuid(const arrow::DataType& type) {
  return type.id() == Type::EXTENSION &&
         static_cast<const arrow::ExtensionType&>(type).extension_name() == "arrow.uuid";
}

ColumnType TypeOf(const arrow::DataType& type) {
  const Type::type id = type.id();
  if (id == Type::UINT64 || arrow::is_decimal(id)) return ColumnType::kDigits;
  if (arrow::is_integer(id) || id == Type::BOOL) return ColumnType::kInteger;
  if (arrow::is_floating(id)) return ColumnType::kReal;
  if (arrow::is_base_binary_like(id) || id == Type::NA) return ColumnType::kText;
  if (id == Type::TIMESTAMP || arrow::is_date(id)) return ColumnType::kTime;
  return IsListOfNumbers(type) || IsSparkVector(type) ? ColumnType::kList : ColumnType::kOther;
}

// Replaces `values` with `array` as `ArrowType`. Digits may be rounded away, but an integer must
// fit.
template <typename ArrowType, typename Value>
arrow::Status CopyValues(const arrow::Array& array, std::vector<Value>& values,
                         const std::shared_ptr<arrow::DataType>& type) {
  std::shared_ptr<arrow::ArrayData> data = array.data();
  if (!array.type()->Equals(*type)) {
    arrow::compute::CastOptions options;
    options.allow_float_truncate = true;
    ARROW_ASSIGN_OR_RAISE(const auto cast, arrow::compute::Cast(array, type, options));
    data = cast->data();
  }
  const auto* first = data->GetValues<typename ArrowType::c_type>(1);
  values.assign(first, first + data->length);
  return arrow::Status::OK();
}

// `append` adds the text of a row that is not null.
template <typename Append>
void FillText(int64_t rows, Cells& cells, const Append& append) {
  cells.text.clear();
  cells.ends.clear();
  for (int64_t row = 0; row < rows; ++row) {
    if (!cells.IsNull(row)) append(row);
    cells.ends.push_back(cells.text.size());
  }
}

arrow::Status CopyText(const arrow::Array& array, Cells& cells) {
  ARROW_ASSIGN_OR_RAISE(const auto cast, arrow::compute::Cast(array, arrow::binary()));
  const auto& text = static_cast<const arrow::BinaryArray&>(*cast);
  FillText(text.length(), cells, [&](int64_t row) {
    // A dump that was converted to Parquet must read as the dump does.
    if (text.GetView(row) != kDumpedNull) cells.text.append(text.GetView(row));
  });
  return arrow::Status::OK();
}

void CopyUuids(const arrow::Array& array, Cells& cells) {
  const auto& uuids = static_cast<const arrow::FixedSizeBinaryArray&>(array);
  FillText(uuids.length(), cells, [&](int64_t row) {
    std::string hex = absl::BytesToHexString(uuids.GetView(row));
    for (const size_t place : {20, 16, 12, 8}) hex.insert(place, 1, '-');
    cells.text += hex;
  });
}

// Arrow's own text has exponents, as in "0E-9", and zeros after the point.
template <typename Decimal>
void AppendDecimal(const uint8_t* bytes, size_t scale, std::string& text) {
  std::string digits = Decimal(bytes).ToIntegerString();
  if (digits.starts_with('-')) {
    text += '-';
    digits.erase(0, 1);
  }
  if (digits.size() <= scale) digits.insert(0, scale + 1 - digits.size(), '0');
  digits.insert(digits.size() - scale, 1, '.');
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.ends_with('.')) digits.pop_back();
  text += digits;
}

void CopyDigits(const arrow::Array& array, Cells& cells) {
  if (array.type_id() == Type::UINT64) {
    const auto& numbers = static_cast<const arrow::UInt64Array&>(array);
    FillText(array.length(), cells,
             [&](int64_t row) { absl::StrAppend(&cells.text, numbers.Value(row)); });
    return;
  }
  const auto& decimals = static_cast<const arrow::FixedSizeBinaryArray&>(array);
  const int32_t scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
  const auto append = array.type_id() == Type::DECIMAL256 ? AppendDecimal<arrow::Decimal256>
                                                          : AppendDecimal<arrow::Decimal128>;
  FillText(array.length(), cells,
           [&](int64_t row) { append(decimals.GetValue(row), scale, cells.text); });
}

arrow::Status CopySeconds(const arrow::Array& array, Cells& cells) {
  const auto type =
      array.type_id() == Type::TIMESTAMP ? array.type() : arrow::timestamp(arrow::TimeUnit::MILLI);
  ARROW_RETURN_NOT_OK(CopyValues<arrow::TimestampType>(array, cells.integers, type));
  int64_t per_second = 1;
  const arrow::TimeUnit::type unit = static_cast<const arrow::TimestampType&>(*type).unit();
  for (int finer = arrow::TimeUnit::SECOND; finer < unit; ++finer) per_second *= 1000;
  // Arrow's cast would round times before 1970 up.
  for (int64_t& time : cells.integers) time = time / per_second - (time % per_second < 0 ? 1 : 0);
  return arrow::Status::OK();
}

arrow::Status CopyLists(const arrow::Array& array, Cells& cells) {
  const auto& lists = static_cast<const arrow::ListArray&>(array);
  const int64_t first = lists.value_offset(0);
  cells.ends.resize(lists.length());
  for (int64_t row = 0; row < lists.length(); ++row) {
    cells.ends[row] = lists.value_offset(row + 1) - first;
  }
  const auto items = lists.values()->Slice(first, cells.ends.back());
  ARROW_RETURN_NOT_OK(CopyValues<arrow::FloatType>(*items, cells.items, arrow::float32()));
  if (items->null_count() == 0) return arrow::Status::OK();
  for (int64_t i = 0; i < items->length(); ++i) {
    if (items->IsNull(i)) cells.items[i] = NAN;
  }
  return arrow::Status::OK();
}

arrow::Status CopySparkVectors(const arrow::Array& array, Cells& cells) {
  const auto& vectors = static_cast<const arrow::StructArray&>(array);
  const auto& types = static_cast<const arrow::Int8Array&>(*vectors.field(0));
  const auto& sizes = static_cast<const arrow::Int32Array&>(*vectors.field(1));
  const auto& lists = static_cast<const arrow::ListArray&>(*vectors.field(2));
  const auto& indices = static_cast<const arrow::Int32Array&>(*lists.values());
  Cells values;
  ARROW_RETURN_NOT_OK(CopyLists(*vectors.field(3), values));
  cells.items.clear();
  cells.ends.clear();
  for (int64_t row = 0; row < vectors.length(); ++row) {
    const float* given = values.items.data() + values.Start(row);
    const int64_t count = values.ends[row] - values.Start(row);
    if (cells.IsNull(row) || types.Value(row) == 1) {
      cells.items.insert(cells.items.end(), given, given + count);
    } else {
      const int32_t size = sizes.IsNull(row) ? -1 : sizes.Value(row);
      if (size < 0 || size > kMaxFeatureWidth || lists.value_length(row) != count) {
        return arrow::Status::Invalid("a sparse vector must have an index for each value, and a ",
                                      "size of at most ", kMaxFeatureWidth);
      }
      const size_t start = cells.items.size();
      cells.items.resize(start + size);
      for (int64_t i = 0; i < count; ++i) {
        const int32_t index = indices.Value(lists.value_offset(row) + i);
        if (index < 0 || index >= size) {
          return arrow::Status::Invalid("a sparse vector of size ", size, " has the index ", index);
        }
        cells.items[start + index] = given[i];
      }
    }
    cells.ends.push_back(cells.items.size());
  }
  return arrow::Status::OK();
}

}  // namespace

Column DescribeField(const arrow::Field& written, const arrow::DataType& stored) {
  Column column = {Printable(written.name()), TypeOf(stored), written.type()->ToString()};
  if (column.type == ColumnType::kDigits) {
    column.given_type = arrow::is_decimal(*written.type()) ? column.type_name : stored.ToString();
  } else if (IsUuid(*written.type()) && stored.Equals(arrow::fixed_size_binary(16))) {
    column.type = ColumnType::kText;
    column.given_type = kUuid;
  }
  if (stored.id() == Type::FLOAT) column.mantissa_bits = 24;
  if (stored.id() == Type::HALF_FLOAT) column.mantissa_bits = 11;
  return column;
}

arrow::Status CopyCells(const arrow::Array& array, const Column& column, Cells& cells) {
  cells.nulls.resize(array.null_count() > 0 ? array.length() : 0);
  for (int64_t row = 0; row < std::ssize(cells.nulls); ++row) cells.nulls[row] = array.IsNull(row);
  switch (column.type) {
    case ColumnType::kInteger:
      return CopyValues<arrow::Int64Type>(array, cells.integers, arrow::int64());
    case ColumnType::kReal:
      if (array.type_id() == Type::FLOAT) {
        return CopyValues<arrow::FloatType>(array, cells.reals, arrow::float32());
      }
      return CopyValues<arrow::DoubleType>(array, cells.reals, arrow::float64());
    case ColumnType::kTime:
      return CopySeconds(array, cells);
    case ColumnType::kList:
      return array.type_id() == Type::LIST ? CopyLists(array, cells)
                                           : CopySparkVectors(array, cells);
    case ColumnType::kDigits:
      CopyDigits(array, cells);
      return arrow::Status::OK();
    default:
      if (column.given_type != kUuid) return CopyText(array, cells);
      CopyUuids(array, cells);
      return arrow::Status::OK();
  }
}

int64_t LongestSparseVector(const arrow::Array& array) {
  if (!IsSparkVector(*array.type())) return 0;
  const auto& vectors = static_cast<const arrow::StructArray&>(array);
  int32_t longest = 0;
  for (const std::optional<int32_t> size :
       static_cast<const arrow::Int32Array&>(*vectors.field(1))) {
    longest = std::max(longest, size.value_or(0));
  }
  return longest;
}

}  // namespace cleave
