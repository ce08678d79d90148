#pragma once

// Notes for the user during an import, about columns that may not be read as they expect: unused
// columns, ids that look alike but differ, and a stray word among integers.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "client/files/table.h"

namespace cleave {

// Takes each chunk of rows that a reader produces, usually to send it to the server.
using ChunkSink = std::function<absl::Status(const v1::ImportDatasetRequest&)>;
// Shows the user a remark that is no error.
using Note = std::function<void(const std::string&)>;

// Lists the columns that are not `used`, if there are any, and ends with `advice`.
void NoteUnused(const Table& table, const std::vector<int>& used, std::string_view advice,
                const Note& note);

// Wraps `sink` to point out the first id or label with a combining accent (Unicode NFD), as macOS
// writes them. Such an id looks the same as one with a composed accent, but is another vertex.
// `sink` and `note` must outlive the result.
ChunkSink NotingSeparateAccents(const ChunkSink& sink, const Note& note);

// Watches a column of ids or labels in text files. One cell that is not an integer makes the whole
// column text, which is often a mistake, such as a row of totals.
class IntegerWatch {
 public:
  // `role` names the column in messages.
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
