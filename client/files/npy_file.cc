#include "client/files/npy_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "arrow/util/float16.h"
#include "client/files/text.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

constexpr uint32_t kMaxHeaderBytes = 1 << 16;

template <typename Stored>
void Convert(const char* stored, int64_t count, int64_t stride, float* values) {
  for (int64_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, stored + i * sizeof(Stored), sizeof(Stored));
    values[i * stride] = static_cast<float>(value);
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

absl::StatusOr<NpyFile> NpyFile::Open(const std::filesystem::path& path) {
  NpyFile npy;
  npy.name_ = Printable(path.string());
  npy.file_.open(path, std::ios::binary);
  if (!npy.file_) return BadInput(npy.name_, ": cannot be read: ", std::strerror(errno));
  CLEAVE_RETURN_IF_ERROR(Annotate(npy.ReadHeader(), npy.name_));
  return npy;
}

absl::Status NpyFile::ReadHeader() {
  std::string magic(8, '\0');
  file_.read(magic.data(), std::ssize(magic));
  uint32_t length = 0;
  file_.read(reinterpret_cast<char*>(&length), magic[6] == 1 ? 2 : 4);
  std::string header(std::min(length, kMaxHeaderBytes), '\0');
  if (!magic.starts_with("\x93NUMPY") || length > kMaxHeaderBytes ||
      !file_.read(header.data(), length)) {
    return BadInput("is not a NumPy array; write it with numpy.save");
  }
  data_offset_ = file_.tellg();
  std::erase(header, ' ');

  const std::string_view type = After(header, "'descr':'", '\'');
  for (const auto& [name, converter] : kTypes) {
    if (name == type) convert_ = converter;
  }
  if (convert_ == nullptr) {
    return BadInput("has the dtype ", Quoted(type), "; save it as float32");
  }
  item_bytes_ = type.back() - '0';
  column_major_ = After(header, "'fortran_order':", ',').starts_with("True");

  const std::string_view shape = After(header, "'shape':(", ')');
  const std::vector<std::string_view> sizes = absl::StrSplit(shape, ',', absl::SkipEmpty());
  if (sizes.empty() || sizes.size() > 2 || !absl::SimpleAtoi(sizes[0], &rows_) || rows_ < 0 ||
      (sizes.size() == 2 && !absl::SimpleAtoi(sizes[1], &width_)) || width_ < 1) {
    return BadInput("has the shape (", Printable(shape), "); it must be (vertices, features)");
  }
  const int64_t data_bytes =
      static_cast<int64_t>(file_.seekg(0, std::ios::end).tellg()) - data_offset_;
  if (data_bytes / item_bytes_ / width_ < rows_) {
    return BadInput("is cut short: its shape is (", shape, ") but it has only ", data_bytes,
                    " bytes of values");
  }
  return absl::OkStatus();
}

bool NpyFile::ReadRun(int64_t first, int64_t count, int64_t stride, float* values) {
  stored_.resize(count * item_bytes_);
  file_.seekg(data_offset_ + first * item_bytes_);
  if (!file_.read(stored_.data(), std::ssize(stored_))) return false;
  convert_(stored_.data(), count, stride, values);
  return true;
}

absl::Status NpyFile::Read(int64_t count, std::vector<float>& values) {
  values.resize(count * width_);
  if (count == 0) return absl::OkStatus();
  bool whole = column_major_ || ReadRun(rows_read_ * width_, count * width_, 1, values.data());
  for (int64_t column = 0; column_major_ && whole && column < width_; ++column) {
    whole = ReadRun(column * rows_ + rows_read_, count, width_, values.data() + column);
  }
  if (!whole) return BadInput(name_, ": cannot be read past row ", rows_read_);
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    const int64_t index = bad - values.begin();
    return BadInput(name_, ", row ", rows_read_ + index / width_ + 1, ", column ",
                    index % width_ + 1, ": ", *bad, " is not a finite float32");
  }
  rows_read_ += count;
  return absl::OkStatus();
}

}  // namespace cleave
