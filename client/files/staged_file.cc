#include "client/files/staged_file.h"

#include <fcntl.h>

namespace cleave {

arrow::Result<std::shared_ptr<StagedFile>> StagedFile::Create(const std::filesystem::path& path) {
  ARROW_ASSIGN_OR_RAISE(auto file, arrow::io::FileOutputStream::Open(path.string()));
  return std::make_shared<StagedFile>(std::move(file));
}

arrow::Status StagedFile::Write(const void* data, int64_t bytes) {
  constexpr int64_t kWritebackBytes = 8 << 20;
  ARROW_RETURN_NOT_OK(file_->Write(data, bytes));
  digest_.Add({static_cast<const char*>(data), static_cast<size_t>(bytes)});
  if (digest_.bytes - sent_to_disk_ >= kWritebackBytes) {
    // Only a hint: it does not wait, and any error shows in the final sync.
    const int64_t end = digest_.bytes / kWritebackBytes * kWritebackBytes;
    sync_file_range(file_->file_descriptor(), sent_to_disk_, end - sent_to_disk_,
                    SYNC_FILE_RANGE_WRITE);
    sent_to_disk_ = end;
  }
  return arrow::Status::OK();
}

}  // namespace cleave
