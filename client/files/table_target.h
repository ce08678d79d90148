#pragma once

// The argument by which a command says where to save a table. It is apart from table_file.h, so
// that commands need none of Arrow's headers.

#include <filesystem>
#include <functional>
#include <string>

#include "client/files/output_folder.h"

namespace cleave {

// Where a command saves a table.
struct TableTarget {
  std::filesystem::path path;
  // The files that the command reads, which must not be replaced.
  Paths inputs = {};
  // Takes remarks for the user about the saved file.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

}  // namespace cleave
