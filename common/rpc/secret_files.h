#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cleave {

// A certificate, a key or a token, and where it came from.
struct SecretFile {
  bool operator==(const SecretFile&) const = default;

  std::string flag;  // What errors call it.
  std::string path;
  std::string text = {};
};

// Files that belong together and may be renewed while the process runs, such as a certificate and
// its key. They are opened by name each time, so a rewrite, a rename and Kubernetes' swap of a
// symbolic link all count. Thread-safe.
class SecretFiles {
 public:
  using Files = std::vector<SecretFile>;
  using Check = std::function<absl::Status(const Files&)>;

  // Fails if a file cannot be read, or if `check` does.
  static absl::StatusOr<std::unique_ptr<SecretFiles>> Open(Files files, Check check);

  // What the files hold now. While they are missing or fail the check, as in the middle of a
  // renewal, it is what they last held that passed, and the log says why.
  Files Read();

  // Whether the last Read returned what is on disk. Always false for a pipe, which is read only
  // once.
  bool IsCurrent();

 private:
  SecretFiles(Files files, Check check);

  const Check check_;
  const bool renewable_;
  std::mutex mutex_;
  Files accepted_;
  absl::Status problem_;
};

// Checks for Open. The first takes the file of --tls-ca, and the second those of --tls-cert and
// --tls-key, in that order.
absl::Status CheckAuthority(const SecretFiles::Files& files);
absl::Status CheckIdentity(const SecretFiles::Files& files);

}  // namespace cleave
