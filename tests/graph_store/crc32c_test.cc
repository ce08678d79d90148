#include "common/storage/crc32c.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace cleave {
namespace {

// The definition, a bit at a time.
uint32_t PlainCrc32c(std::string_view bytes) {
  uint32_t state = ~0U;
  for (const unsigned char byte : bytes) {
    state ^= byte;
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state % 2 * 0x82f63b78U);
  }
  return ~state;
}

TEST(Crc32c, FollowsTheDefinitionWhereverTheBytesAreCut) {
  EXPECT_EQ(ExtendCrc32c(0, "123456789"), 0xe3069283U);
  std::mt19937 random(1);
  for (std::string text; text.size() < 100; text += static_cast<char>(random())) {
    const std::string_view bytes = text;
    const size_t cut = random() % (bytes.size() + 1);
    EXPECT_EQ(ExtendCrc32c(ExtendCrc32c(0, bytes.substr(0, cut)), bytes.substr(cut)),
              PlainCrc32c(bytes));
  }
}

}  // namespace
}  // namespace cleave
