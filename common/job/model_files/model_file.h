#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/rpc/bytes.h"
#include "common/status.h"

namespace cleave {

// The bytes of a model.safetensors, wherever they lie. Learned embeddings can make it larger than
// any process's memory, so it is read a range at a time.
class ModelFile {
 public:
  using TakePiece = absl::FunctionRef<absl::Status(std::string_view)>;

  virtual ~ModelFile() = default;

  // 0 stands for no model.
  virtual int64_t size() const = 0;
  bool empty() const { return size() == 0; }

  // Hands over a range, which must lie within the file, in pieces of at most kChunkBytes. Stops at
  // the first error of `take`.
  virtual absl::Status Stream(int64_t offset, int64_t bytes, TakePiece take) const = 0;

  absl::StatusOr<std::string> Read(int64_t offset, int64_t bytes) const {
    std::string range;
    range.reserve(bytes);
    CLEAVE_RETURN_IF_ERROR(Stream(offset, bytes, [&](std::string_view piece) {
      range += piece;
      return absl::OkStatus();
    }));
    return range;
  }

 protected:
  static absl::Status InPieces(std::string_view bytes, TakePiece take) {
    for (size_t index = 0; index < ChunkCount(bytes); ++index) {
      CLEAVE_RETURN_IF_ERROR(take(ChunkOf(bytes, index)));
    }
    return absl::OkStatus();
  }
};

// A view of `bytes`, which must outlive it.
class ModelInMemory final : public ModelFile {
 public:
  explicit ModelInMemory(std::string_view bytes) : bytes_(bytes) {}

  int64_t size() const override { return std::ssize(bytes_); }
  absl::Status Stream(int64_t offset, int64_t bytes, TakePiece take) const override {
    return InPieces(bytes_.substr(offset, bytes), take);
  }

 private:
  std::string_view bytes_;
};

// Predictions outside a job hold their model in memory, so they take only a model of this size.
inline absl::Status CheckServable(int64_t model_bytes) {
  if (std::cmp_less_equal(model_bytes, kMaxModelBytes)) return absl::OkStatus();
  return BadInput("the model is over ", kMaxModelBytes >> 20,
                  " MiB, which is too large to serve; use 'cleave infer'");
}

}  // namespace cleave
