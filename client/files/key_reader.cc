#include "client/files/key_reader.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "common/rpc/bytes.h"
#include "common/status.h"

namespace cleave {
namespace {

// The plain spelling of a key that refers to integers, if it has another. Empty text is a gap.
std::optional<std::string_view> PlainKey(std::string_view key) {
  if (key.empty() || IsPlainInteger(key)) return std::nullopt;
  if (LooksAbsent(key)) return "";
  const size_t point = key.find_last_not_of('0');
  if (point == std::string_view::npos || key[point] != '.') return std::nullopt;
  // A large one has been a double, and so may have been rounded to another row's id.
  if (!IsPlainInteger(key.substr(0, point)) || !ParseWholeNumber(key)) return std::nullopt;
  return key.substr(0, point);
}

absl::StatusOr<bool> ListsOnlyIntegers(Table& table, const TableSource& source) {
  if (source.generates_ids || HasName(source.text_roles, "id")) return false;
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  const int column = roles.at("id");
  const Column& kind = table.columns()[column];
  if (!kind.has_text() || kind.type == ColumnType::kText) return !kind.has_text();
  const absl::Status scanned = table.Scan({column}, [&](const RowBatch& batch) {
    for (size_t row = 0; row < batch.row_numbers.size(); ++row) {
      if (!IsPlainInteger(batch.columns[column].Text(row))) return absl::CancelledError();
    }
    return absl::OkStatus();
  });
  if (absl::IsCancelled(scanned)) return false;
  CLEAVE_RETURN_IF_ERROR(scanned);
  return true;
}

}  // namespace

absl::Status KeyReader::Read(const TableSource& source, const Roles& roles, const RowRun& run,
                             v1::VertexChunk& chunk) {
  for (const auto& [name, key] : source.references) {
    const int column = roles.at(KeyRole(name));
    if (column == kNoColumn || source.remove) continue;
    v1::Reference& reference = *chunk.add_references();
    reference.set_column(Printable(name));
    reference.set_type(key.type);
    reference.set_gives_time(name == source.time_from);
    CLEAVE_RETURN_IF_ERROR(run.Keys(column, *reference.mutable_keys()));
    CLEAVE_RETURN_IF_ERROR(RespellIntegers(reference));
  }
  return absl::OkStatus();
}

absl::Status KeyReader::RespellIntegers(v1::Reference& reference) {
  v1::ValueColumn& keys = *reference.mutable_keys();
  if (keys.kind() != v1::ValueColumn::KIND_UNTYPED) return absl::OkStatus();
  std::string data;
  std::string missing;
  std::vector<uint32_t> ends;
  bool respelt = false;
  for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(keys.ends())) {
    const std::string_view key = std::string_view(keys.data()).substr(start, end - start);
    const std::optional<std::string_view> plain = PlainKey(key);
    respelt = respelt || plain.has_value();
    ends.push_back(data.append(plain.value_or(key)).size());
    missing.push_back(static_cast<char>(plain.value_or(key).empty()));
    start = end;
  }
  if (!respelt) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const bool integers, HasIntegerIds(reference.type()));
  if (!integers) return absl::OkStatus();
  keys.set_data(data);
  keys.set_ends(AsBytes(ends));
  keys.set_missing(missing);
  return absl::OkStatus();
}

absl::StatusOr<bool> KeyReader::HasIntegerIds(const std::string& type) {
  if (const auto known = integer_ids_.find(type); known != integer_ids_.end()) return known->second;
  bool integers = std::ranges::count(manifest_.nodes, type, &TableSource::type) > 0;
  for (const TableSource& source : manifest_.nodes) {
    for (const std::filesystem::path& file : source.files) {
      if (source.type != type || !integers) break;
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(file));
      CLEAVE_ASSIGN_OR_RETURN(integers, ListsOnlyIntegers(*table, source));
    }
  }
  return integer_ids_[type] = integers;
}

}  // namespace cleave
