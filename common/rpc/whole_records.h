#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/rpc/bytes.h"

namespace cleave {

// Regroups a stream's bytes, which may be cut anywhere, into records of a fixed number of floats.
class WholeRecords {
 public:
  explicit WholeRecords(int64_t record_floats) : record_bytes_(record_floats * sizeof(float)) {}

  // The records that `piece` completes, which may be none. They are valid until the next call.
  std::span<const float> Add(std::string_view piece) {
    held_.erase(0, WholeBytes());
    held_ += piece;
    return ValuesIn<float>(held_).first(WholeBytes() / sizeof(float));
  }

 private:
  size_t WholeBytes() const { return held_.size() / record_bytes_ * record_bytes_; }

  const size_t record_bytes_;
  std::string held_;
};

}  // namespace cleave
