#pragma once

// The line-by-line reading on which every text format is built.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/files/decoder.h"
#include "client/files/input.h"

namespace cleave {

// How much is read from a file at a time, at most.
inline constexpr size_t kBlockBytes = size_t{1} << 20;
// The longest line, or quoted field of several lines, that is accepted.
inline constexpr size_t kMaxRecordBytes = size_t{16} << 20;

// Reads a text file's lines as UTF-8, without their endings, which may be LF, CR LF or CR, and
// without a byte order mark. For one thread at a time.
class LineReader {
 public:
  // An empty `encoding` is UTF-8.
  static absl::StatusOr<LineReader> Open(const Input& input, const std::string& encoding = "");

  // Lines that start with `mark` are comments, and are not checked for being valid text.
  void AllowAnyBytesAfter(char mark) { comment_mark_ = mark; }

  // Moves to the next line, and returns false if there is none. INVALID_ARGUMENT if the line is not
  // valid text or is too long.
  absl::StatusOr<bool> Next();

  // Valid until the next call of Next.
  std::string_view line() const { return line_; }
  // The current line's number, from 1.
  int64_t number() const { return number_; }
  const std::string& name() const { return name_; }

  // These make an INVALID_ARGUMENT error that names the file, and a given line or the current one.
  template <typename... Pieces>
  absl::Status BadRow(int64_t number, const Pieces&... problem) const {
    return BadInput(name_, ", row ", number, ": ", problem...);
  }
  template <typename... Pieces>
  absl::Status BadLine(const Pieces&... problem) const {
    return BadRow(number_, problem...);
  }

 private:
  absl::Status ReadBlock();

  std::string name_;
  Input::Stream stream_;
  std::string encoding_;
  std::optional<Decoder> decoder_;
  std::string buffer_;
  size_t block_bytes_ = 1024;  // It grows, since many readers want only a header.
  size_t position_ = 0;
  std::optional<char> comment_mark_;
  bool ended_ = false;
  std::string_view line_;
  int64_t number_ = 0;
};

}  // namespace cleave
