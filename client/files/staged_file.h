#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "arrow/io/file.h"
#include "client/files/file_digest.h"

namespace cleave {

// A new file for an OutputFolder, which checksums and syncs a file before it moves it in. This does
// most of both while the bytes are being written, so that a large file need not be read again, and
// the disk works meanwhile. For one thread at a time.
class StagedFile final : public arrow::io::OutputStream {
 public:
  static arrow::Result<std::shared_ptr<StagedFile>> Create(const std::filesystem::path& path);
  explicit StagedFile(std::shared_ptr<arrow::io::FileOutputStream> file) : file_(std::move(file)) {}

  // Of what has been written so far.
  FileDigest digest() const { return digest_; }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t bytes) override;
  arrow::Result<int64_t> Tell() const override { return digest_.bytes; }
  arrow::Status Close() override { return file_->Close(); }
  bool closed() const override { return file_->closed(); }

 private:
  const std::shared_ptr<arrow::io::FileOutputStream> file_;
  FileDigest digest_;
  int64_t sent_to_disk_ = 0;
};

}  // namespace cleave
