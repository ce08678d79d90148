#pragma once

// Finds the tables in a folder, and profiles the first rows of each.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/init/names.h"
#include "client/files/table.h"

namespace cleave {

// What the sampled cells of one column hold.
struct ColumnSample {
  bool AllAre(int64_t count) const { return present > 0 && count == present; }
  bool HasGaps() const { return present < std::ssize(values); }
  bool IsUnique() const { return !HasGaps() && std::ssize(distinct) == present; }
  // Whether its values are of a kind that ids have.
  bool MayHoldIds() const { return present > 0 && fractions == 0 && dates == 0; }

  std::string name;
  NameWords words;
  ColumnType type = ColumnType::kUntyped;
  // For each row: its integer, or else a hash of its text. And the same sorted, without repeats
  // or gaps.
  std::vector<int64_t> values;
  std::vector<int64_t> distinct;
  // The cells that are not missing, and how many of those are of each form.
  int64_t present = 0;
  int64_t integers = 0;
  int64_t numbers = 0;      // Integers too.
  int64_t fractions = 0;    // Numbers that are not whole.
  int64_t number_like = 0;  // Numbers, and the likes of "$1,200".
  int64_t dates = 0;
  int64_t unix_times = 0;  // Numbers that could be seconds since 1970.
  int64_t splits = 0;
  std::string first_oddity;  // The first that is neither a number nor a date.
};

// One table, which may have several files.
struct TableSample {
  // The index of the column called `column`, in any case, or kNoColumn.
  int Find(std::string_view column) const;

  std::string name;  // Of its file, without the endings.
  NameWords words;
  std::vector<std::filesystem::path> paths;  // Files, or one folder of parts.
  bool in_subfolder = false;
  std::optional<int64_t> skip;  // The lines of a title above the header.
  std::vector<ColumnSample> columns;
  int64_t rows = 0;
  bool has_more_rows = false;  // Than were sampled.
};

struct FolderSample {
  std::vector<TableSample> tables;
  std::vector<std::string> problems;  // With the files that are not among those.
};

// Looks in `folder` and its subfolders, one level down. It reads a bounded part of each table, and
// may throw as file_system.h describes.
FolderSample SampleFolder(const std::filesystem::path& folder);

}  // namespace cleave
