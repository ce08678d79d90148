#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/graph/keyed_random.h"

namespace cleave {

// 64 bits for a user's id, category or word. Splits and saved encoders depend on them, so unlike a
// library's hash this one never changes: it is FNV-1a, mixed once more.
inline uint64_t HashText(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325ULL;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3ULL;
  return KeyedRandom().With(static_cast<int64_t>(hash)).key();
}

// An integer id hashes as its digits do, since one new id can turn a whole column into text.
inline uint64_t HashId(int64_t id) { return HashText(std::to_string(id)); }

}  // namespace cleave
