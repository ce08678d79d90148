#pragma once

// Arrays travel, and are stored, as packed little-endian bytes.

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"

namespace cleave {

static_assert(std::endian::native == std::endian::little);

// What a stream aims to put in one message. A multiple of every value's size.
inline constexpr size_t kChunkBytes = size_t{1} << 20;
// How far a stream's sender may run ahead of its reader.
inline constexpr int kStreamWindowBytes = 4 * kChunkBytes;
// The largest message that any channel or server accepts.
inline constexpr int kMaxMessageBytes = 64 << 20;
// The limits on a model that is held in memory, which a job's learned embeddings are not. One that
// is over the second travels in chunks.
inline constexpr size_t kMaxModelBytes = size_t{1} << 30;
inline constexpr size_t kMaxModelBytesInMessage = 60 << 20;

// The bytes of `values`, as a view that is valid for as long as they are.
template <std::ranges::contiguous_range Values>
std::string_view AsBytes(const Values& values) {
  return {reinterpret_cast<const char*>(std::ranges::data(values)),
          std::ranges::size(values) * sizeof(std::ranges::range_value_t<Values>)};
}

// A message's field viewed as values, for as long as it lives. A partial last value is left out.
template <typename T>
std::span<const T> ValuesIn(const std::string& bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

// The chunk of `bytes` that goes in a stream's message number `index`; empty past the end.
inline std::string_view ChunkOf(std::string_view bytes, size_t index) {
  return bytes.substr(std::min(bytes.size(), index * kChunkBytes), kChunkBytes);
}

inline size_t ChunkCount(std::string_view bytes) {
  return (bytes.size() + kChunkBytes - 1) / kChunkBytes;
}

// Appends the values packed in `bytes`. INVALID_ARGUMENT if the last one is partial.
template <typename T>
absl::Status AppendBytes(std::string_view bytes, std::vector<T>& values) {
  if (bytes.size() % sizeof(T) != 0) {
    return BadInput("an array of ", sizeof(T), "-byte values has ", bytes.size(), " bytes");
  }
  if (bytes.empty()) return absl::OkStatus();
  const size_t old_size = values.size();
  values.resize(old_size + bytes.size() / sizeof(T));
  std::memcpy(values.data() + old_size, bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace cleave
