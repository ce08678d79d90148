#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace cleave {

// The right to run a store on HOME/store, which only one process can open. Children started while
// it is held share it, so it is not free again before that store has gone.
class StoreLock {
 public:
  // Creates `home` if need be. Null if another process holds the store.
  static absl::StatusOr<std::unique_ptr<StoreLock>> TryAcquire(const std::filesystem::path& home);
  StoreLock(const StoreLock&) = delete;
  ~StoreLock();

  // Tells those who find the store held which server reaches it.
  void Announce(const std::string& address) const;
  // What the present holder has announced; empty if nothing.
  static std::string AnnouncedServer(const std::filesystem::path& home);

 private:
  explicit StoreLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace cleave
