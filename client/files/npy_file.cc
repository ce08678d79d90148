#include "client/files/npy_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "arrow/io/file.h"
#include "arrow/util/float16.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr uint32_t kMaxHeaderBytes = 1 << 16;

template <typename Stored>
void Convert(const char* stored, int64_t count, int64_t stride, double* values) {
  for (int64_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, stored + i * sizeof(Stored), sizeof(Stored));
    values[i * stride] = static_cast<double>(value);
  }
}

constexpr std::array<std::pair<std::string_view, NpyFile::Converter>, 12> kTypes = {{
    {"<f2", Convert<arrow::util::Float16>},
    {"<f4", Convert<float>},
    {"<f8", Convert<double>},
    {"|b1", Convert<uint8_t>},
    {"|i1", Convert<int8_t>},
    {"<i2", Convert<int16_t>},
    {"<i4", Convert<int32_t>},
    {"<i8", Convert<int64_t>},
    {"|u1", Convert<uint8_t>},
    {"<u2", Convert<uint16_t>},
    {"<u4", Convert<uint32_t>},
    {"<u8", Convert<uint64_t>},
}};

// The header is a Python dictionary. Returns what lies between `key` and the next `end`.
std::string_view After(std::string_view header, std::string_view key, char end) {
  const size_t start = header.find(key);
  if (start == std::string_view::npos) return {};
  header.remove_prefix(start + key.size());
  return header.substr(0, header.find(end));
}

}  // namespace

absl::StatusOr<NpyFile> NpyFile::Open(const Input& input) {
  NpyFile npy;
  npy.name_ = input.name();
  CLEAVE_ASSIGN_OR_RETURN(npy.file_, input.Seekable());
  CLEAVE_RETURN_IF_ERROR(Annotate(npy.ReadHeader(), npy.name_));
  return npy;
}

absl::Status NpyFile::ReadHeader() {
  constexpr int kMagicBytes = 8;
  uint32_t length = 0;
  const bool is_array =
      ReadBytes(0, kMagicBytes + sizeof(length)) && stored_.starts_with("\x93NUMPY");
  const int length_bytes = stored_[6] == 1 ? 2 : 4;
  std::memcpy(&length, &stored_[kMagicBytes], length_bytes);
  if (!is_array || length > kMaxHeaderBytes || !ReadBytes(kMagicBytes + length_bytes, length)) {
    return BadInput("is not a NumPy array; write it with numpy.save");
  }
  data_offset_ = int64_t{kMagicBytes} + length_bytes + length;
  std::string header = stored_;
  std::erase(header, ' ');

  const std::string_view type = After(header, "'descr':'", '\'');
  for (const auto& [name, converter] : kTypes) {
    if (name == type) convert_ = converter;
  }
  if (type == "|O") {
    return BadInput(
        "holds pickled objects, which Cleave never loads; if you trust it, convert it: "
        "numpy.save(NEW, numpy.stack(numpy.load(OLD, allow_pickle=True)))");
  }
  if (convert_ == nullptr) {
    return BadInput("has the dtype ", Quoted(type), "; save it as float32");
  }
  item_bytes_ = type.back() - '0';
  column_major_ = After(header, "'fortran_order':", ',').starts_with("True");

  const std::string_view shape = After(header, "'shape':(", ')');
  const std::vector<std::string_view> sizes = absl::StrSplit(shape, ',', absl::SkipEmpty());
  if (sizes.empty() || sizes.size() > 2 || !absl::SimpleAtoi(sizes[0], &rows_) || rows_ < 0 ||
      (sizes.size() == 2 && !absl::SimpleAtoi(sizes[1], &width_)) || width_ < 0) {
    return BadInput("has the shape (", Printable(shape), "); it must be (vertices, features)");
  }
  const int64_t data_bytes = file_->GetSize().ValueOr(0) - data_offset_;
  if (width_ > 0 && data_bytes / item_bytes_ / width_ < rows_) {
    return BadInput("is cut short: its shape is (", Printable(shape), ") but it has only ",
                    data_bytes, " bytes of values");
  }
  return absl::OkStatus();
}

void NpyFile::Transpose() {
  std::swap(rows_, width_);
  column_major_ = !column_major_;
}

bool NpyFile::ReadBytes(int64_t offset, int64_t count) {
  stored_.resize(count);
  return file_->ReadAt(offset, count, stored_.data()).ValueOr(-1) == count;
}

bool NpyFile::ReadRun(int64_t first, int64_t count, int64_t stride, double* values) {
  if (!ReadBytes(data_offset_ + first * item_bytes_, count * item_bytes_)) return false;
  convert_(stored_.data(), count, stride, values);
  return true;
}

absl::Status NpyFile::Read(int64_t count, std::vector<double>& values) {
  values.resize(count * width_);
  if (count == 0) return absl::OkStatus();
  bool whole = column_major_ || ReadRun(rows_read_ * width_, count * width_, 1, values.data());
  for (int64_t column = 0; column_major_ && whole && column < width_; ++column) {
    whole = ReadRun(column * rows_ + rows_read_, count, width_, values.data() + column);
  }
  if (!whole) return BadInput(name_, ": cannot be read past row ", rows_read_);
  rows_read_ += count;
  return absl::OkStatus();
}

absl::Status NpyFile::Read(int64_t count, std::vector<float>& values) {
  CLEAVE_RETURN_IF_ERROR(Read(count, exact_));
  values.assign(exact_.begin(), exact_.end());
  const auto bad = std::ranges::find_if(values, [](float value) { return std::isinf(value); });
  if (bad == values.end()) return absl::OkStatus();
  const int64_t index = bad - values.begin();
  return BadInput(name_, ", row ", rows_read_ - count + index / width_ + 1, ", column ",
                  index % width_ + 1, ": ", *bad, " is not a finite float32");
}

}  // namespace cleave
