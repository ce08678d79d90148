#pragma once

// Reads arrays that are held as bytes, as the protocol's and the stored arrays are.

#include <cstdint>
#include <cstring>
#include <string_view>

namespace cleave::store {

// Element `index` of an array of T, without a bounds check. It copies the value, since neither
// protobuf nor RocksDB aligns its bytes.
template <typename T>
T ValueAt(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace cleave::store
