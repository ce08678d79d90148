#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace cleave::store {

// Neither protobuf nor RocksDB aligns its bytes.
template <typename T>
T ValueAt(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace cleave::store
