#pragma once

// Embeds text columns during an import, if the manifest names a `text_model`.

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace cleave {

// A pretrained sentence model. It runs in a child process, $CLEAVE_PYTHON or else python3, which
// needs the Python client and sentence-transformers; client/python/cleave/_embed.py is that side.
// Not thread-safe. After an error, the object can only be destroyed.
class TextModel {
 public:
  // Loads the model, which its first use downloads. `name` is Hugging Face's, or a folder.
  static absl::StatusOr<std::unique_ptr<TextModel>> Start(const std::string& name);
  TextModel(const TextModel&) = delete;
  TextModel& operator=(const TextModel&) = delete;
  // Kills and reaps the child.
  ~TextModel();

  int64_t width() const { return width_; }

  // Replaces `rows` with width() floats for each text, which are NaN for empty text.
  absl::Status Embed(std::span<const std::string_view> texts, std::vector<float>& rows);

 private:
  TextModel(std::string name, pid_t pid, int socket)
      : name_(std::move(name)), pid_(pid), socket_(socket) {}

  absl::Status Send(std::string_view bytes);
  absl::Status Receive(std::span<std::byte> bytes);
  // Reads a reply of exactly that size, or the child's error.
  absl::Status ReceiveReply(std::span<std::byte> bytes);
  // Explains a send or a receive that moved no bytes.
  absl::Status Failure(int error);

  std::string name_;
  pid_t pid_;  // 0 once it has been reaped.
  int socket_;
  int64_t width_ = 0;
};

}  // namespace cleave
