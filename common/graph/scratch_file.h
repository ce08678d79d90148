#pragma once

#include <cstdint>
#include <filesystem>

namespace cleave {

// A file without a name, so that its space is freed however the process ends. Any number of
// threads may read it. Failures throw std::system_error, naming the folder.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void Write(int64_t offset, const void* from, int64_t bytes);
  // The bytes must have been written.
  void Read(int64_t offset, void* to, int64_t bytes) const;

 private:
  [[noreturn]] void Throw(int error, const char* verb) const;

  const std::filesystem::path folder_;
  int descriptor_;
};

}  // namespace cleave
