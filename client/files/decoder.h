#pragma once

// Reads text files in encodings other than UTF-8, through iconv.

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cleave {

// Converts one file's bytes to UTF-8, block by block. A character may span two blocks. Copies share
// their converter, so use only one of them, from one thread.
class Decoder {
 public:
  // `encoding` is a name of iconv's or Python's, such as "latin-1".
  static absl::StatusOr<Decoder> Open(const std::string& encoding);

  // Appends the converted block to `text`. Pass an empty `block` at the end of the file. Invalid
  // input is not an error here: it becomes invalid UTF-8, so that LineReader can name the line that
  // has it.
  void Decode(std::string_view block, std::string& text);

 private:
  std::shared_ptr<void> converter_;
  std::string pending_;  // The start of a character that the next block ends.
};

}  // namespace cleave
