#pragma once

// Reads NumPy's .npy format.

#include <cstdint>
#include <string>
#include <vector>

#include "client/files/input.h"

namespace cleave {

// A numeric array of one or two dimensions, in C or Fortran order, read from the top some rows at a
// time. An array of one dimension has a width of 1. For one thread at a time.
class NpyFile {
 public:
  static absl::StatusOr<NpyFile> Open(const Input& input);

  // The file, as messages show it.
  const std::string& name() const { return name_; }
  int64_t rows() const { return rows_; }
  int64_t width() const { return width_; }
  int64_t rows_read() const { return rows_read_; }

  // Swaps rows and columns, as for an `edge_index` of shape (2, edges). Call it before any Read.
  void Transpose();

  // These replace `values` with the next `count` rows, which must exist. Floats must be finite.
  absl::Status Read(int64_t count, std::vector<double>& values);
  absl::Status Read(int64_t count, std::vector<float>& values);

  // Converts `count` stored values, and writes them `stride` apart.
  using Converter = void (*)(const char* stored, int64_t count, int64_t stride, double* values);

 private:
  absl::Status ReadHeader();
  bool ReadBytes(int64_t offset, int64_t count);
  bool ReadRun(int64_t first, int64_t count, int64_t stride, double* values);

  std::string name_;
  Input::File file_;
  int64_t data_offset_ = 0;
  int64_t rows_ = 0;
  int64_t width_ = 1;
  int64_t rows_read_ = 0;
  int64_t item_bytes_ = 0;
  bool column_major_ = false;
  Converter convert_ = nullptr;
  std::string stored_;
  std::vector<double> exact_;
};

}  // namespace cleave
