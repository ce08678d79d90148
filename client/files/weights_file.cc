#include "client/files/weights_file.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/crc/crc32c.h"
#include "arrow/filesystem/filesystem.h"
#include "arrow/io/interfaces.h"
#include "client/files/file_system.h"
#include "client/files/input.h"

namespace cleave {
namespace {

class WeightsFile final : public ModelFile {
 public:
  WeightsFile(std::string name, std::shared_ptr<arrow::io::RandomAccessFile> file, int64_t size)
      : name_(std::move(name)), file_(std::move(file)), size_(size) {}

  int64_t size() const override { return size_; }

  absl::Status Stream(int64_t offset, int64_t bytes, TakePiece take) const override {
    constexpr int64_t kBytesPerRead = 8 << 20;  // In S3, each read is a request.
    const bool is_whole = bytes == size_;
    absl::crc32c_t checksum{0};
    std::string buffer;
    for (const int64_t end = offset + bytes; offset < end; offset += std::ssize(buffer)) {
      buffer.resize(std::min(kBytesPerRead, end - offset));
      CLEAVE_ASSIGN_OR_RETURN(
          const int64_t read,
          ReadFrom(name_, file_->ReadAt(offset, std::ssize(buffer), buffer.data())));
      if (read < std::ssize(buffer)) return BadInput(name_, ": was cut short while it was read");
      checksum = absl::ExtendCrc32c(checksum, buffer);
      CLEAVE_RETURN_IF_ERROR(InPieces(buffer, take));
    }
    if (!is_whole) return absl::OkStatus();
    // A sweep reads it again for each run, and all must start from the same weights.
    if (checksum != checksum_.value_or(checksum)) return BadInput(name_, ": changed while in use");
    checksum_ = checksum;
    return absl::OkStatus();
  }

 private:
  const std::string name_;
  const std::shared_ptr<arrow::io::RandomAccessFile> file_;
  const int64_t size_;
  mutable std::optional<absl::crc32c_t> checksum_;  // Once it has been read whole.
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ModelFile>> OpenWeights(const std::filesystem::path& path) {
  const std::string name = Printable(path.string());
  CLEAVE_ASSIGN_OR_RETURN(const Location location, Locate(path));
  CLEAVE_ASSIGN_OR_RETURN(auto file, ReadFrom(name, location.system->OpenInputFile(location.path)));
  CLEAVE_ASSIGN_OR_RETURN(const int64_t size, ReadFrom(name, file->GetSize()));
  return std::make_shared<const WeightsFile>(name, std::move(file), size);
}

}  // namespace cleave
