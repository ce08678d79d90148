#pragma once

// Keeps a reserve of disk space. RocksDB stops all writes once one finds the disk full, even those
// that would free space. So blocks and scratch files are refused a little before that.

#include <cstdint>
#include <filesystem>

#include "absl/status/status.h"

namespace cleave::store {

// Whether `bytes` can be written to the folder's disk without touching the reserve.
inline bool HasFreeSpace(const std::filesystem::path& folder, uint64_t bytes) {
  constexpr uint64_t kReservedBytes = uint64_t{16} << 20;
  std::error_code unknown;
  return std::filesystem::space(folder, unknown).available >= kReservedBytes + bytes;
}

inline absl::Status DiskIsFull() {
  return absl::ResourceExhaustedError(
      "the store's disk is full; make room with 'cleave delete', or give it a larger disk");
}

}  // namespace cleave::store
