#include "common/storage/crc32c.h"

#include <cstring>

#include "absl/crc/crc32c.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace cleave {
namespace {

#ifdef __x86_64__
__attribute__((target("sse4.2"))) uint32_t ExtendWithSse42(uint32_t crc, std::string_view bytes) {
  uint64_t state = ~crc;
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    state = _mm_crc32_u64(state, word);
  }
  for (const char byte : bytes) state = _mm_crc32_u8(state, byte);
  return ~static_cast<uint32_t>(state);
}
#endif

}  // namespace

uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return ExtendWithSse42(crc, bytes);
#endif
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{crc}, bytes));
}

}  // namespace cleave
