#include "common/columns/columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cleave {

std::string KindName(v1::Column::Kind kind) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Column::Kind_Name(kind), "KIND_"));
}

std::optional<v1::Column::Kind> KindNamed(std::string_view name) {
  v1::Column::Kind kind = v1::Column::KIND_UNSPECIFIED;
  v1::Column::Kind_Parse("KIND_" + absl::AsciiStrToUpper(name), &kind);
  return kind == v1::Column::KIND_UNSPECIFIED ? std::nullopt : std::optional(kind);
}

Columns NumericColumns(const google::protobuf::RepeatedPtrField<std::string>& names,
                       int64_t width) {
  Columns columns;
  const auto add = [&](const std::string& name, v1::Column::Kind kind, int64_t values) {
    v1::Column& column = *columns.Add();
    column.set_name(name);
    column.set_kind(kind);
    column.set_width(values);
    column.set_stated(true);
  };
  if (names.size() == width) {
    for (const std::string& name : names) add(name, v1::Column::KIND_NUMBER, 1);
  } else if (width > 0) {
    add(kUnnamedVector, v1::Column::KIND_VECTOR, width);
  }
  return columns;
}

ColumnIndex::ColumnIndex(const Columns& columns) {
  for (int64_t features = 0; const v1::Column& column : columns) {
    by_lower_case_name_.emplace_back(absl::AsciiStrToLower(column.name()), places_.size());
    places_.push_back({&column, IsNumeric(column) ? features : cell_count_++});
    features += column.width();
  }
  std::ranges::sort(by_lower_case_name_);
}

const ColumnIndex::Place* ColumnIndex::Find(std::string_view name) const {
  const auto matches = std::ranges::equal_range(by_lower_case_name_, absl::AsciiStrToLower(name),
                                                {}, &std::pair<std::string, size_t>::first);
  for (const auto& [lower, index] : matches) {
    if (places_[index].column->name() == name) return &places_[index];
  }
  return matches.empty() ? nullptr : &places_[matches.front().second];
}

std::string ListColumns(const Columns& columns) {
  constexpr int kMostShown = 12;
  std::string names = columns.empty() ? "none" : "";
  for (int i = 0; i < std::min(columns.size(), kMostShown); ++i) {
    absl::StrAppend(&names, i > 0 ? ", '" : "'", columns[i].name(), "'");
  }
  return columns.size() > kMostShown ? names + ", ..." : names;
}

}  // namespace cleave
