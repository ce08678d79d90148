#pragma once

// Lets commands on one machine take turns with the local store, or find the server that has it
// open.

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace cleave {

// The right to run a store on HOME/store, which only one process can have open. It is a flock on
// HOME/store.lock, held until this object is destroyed. Child processes that start meanwhile
// inherit it, so it is not free again before the store's daemon has exited.
class StoreLock {
 public:
  // Creates `home` if need be. Null if another process holds the store.
  static absl::StatusOr<std::unique_ptr<StoreLock>> TryAcquire(const std::filesystem::path& home);
  StoreLock(const StoreLock&) = delete;
  ~StoreLock();

  // Records the address of the server through which others can reach the store.
  void Announce(const std::string& address) const;
  // What the present holder has announced; empty if nothing.
  static std::string AnnouncedServer(const std::filesystem::path& home);

 private:
  explicit StoreLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace cleave
