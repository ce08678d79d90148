#pragma once

// Tells users what became of their columns, where they might not expect it.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "client/files/table.h"

namespace cleave {

using ChunkSink = std::function<absl::Status(const v1::ImportDatasetRequest&)>;
using Note = std::function<void(const std::string&)>;

// Lists the columns that are not `used`, if there are any, and ends with `advice`.
void NoteUnused(const Table& table, const std::vector<int>& used, std::string_view advice,
                const Note& note);

// Passes chunks on. Points out the first id or label whose accent is a character of its own, as
// macOS writes them, since that differs from the same word with a composed one.
ChunkSink NotingSeparateAccents(const ChunkSink& sink, const Note& note);

// Follows a column of ids or labels in text files, which one word makes text.
class IntegerWatch {
 public:
  explicit IntegerWatch(std::string role) : role_(std::move(role)) {}

  void Add(const v1::ValueColumn& values, const std::string& file, int64_t first_row);
  // Call it after each vertex file. Refuses a last row that sums up the others.
  absl::Status CheckLastRow(const Note& note) const;
  // Names the first word of a column that is mostly numbers.
  void Report(const Note& note) const;

 private:
  struct Cell {
    std::string Where() const;

    std::string file;
    int64_t row = 0;
    std::string text;
  };

  std::string role_;
  int64_t integers_ = 0;
  int64_t words_ = 0;
  Cell first_word_;
  Cell last_;
};

}  // namespace cleave
