// Leaving the zeros out of rows, with each instruction set.

#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "tests/worker/kernel_fixture.h"
#include "worker/kernels/simd_packing.h"

namespace cleave {
namespace {

using Words = std::vector<uint32_t>;

Words PlainlyPacked(const Words& values) {
  Words packed;
  size_t bitmap = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % 32 == 0) {
      bitmap = packed.size();
      packed.push_back(0);
    }
    if (values[i] << 1 == 0) continue;
    packed[bitmap] |= 1U << i % 32;
    packed.push_back(values[i]);
  }
  return packed;
}

class PackingTest : public KernelTest {};

TEST_P(PackingTest, EveryCpuHasThePlainFormAndGivesBackEveryBit) {
  constexpr uint32_t kNegativeZero = 0x80000000;
  constexpr float kSentinel = 7;
  std::mt19937 random(1);
  for (int64_t count = 0; count < 200; ++count) {
    const uint32_t percent_kept = random() % 120;
    // Any bits, and so NaNs and denormals too.
    Words bits(count);
    std::vector<float> values;
    for (uint32_t& own : bits) {
      own = random() % 100 < percent_kept ? random() >> random() % 32 : random() & kNegativeZero;
      values.push_back(std::bit_cast<float>(own));
    }
    Words packed(PackingCapacity(count));
    const int64_t words = PackNonzeros(values, packed.data());
    ASSERT_EQ(Words(packed.begin(), packed.begin() + words), PlainlyPacked(bits)) << count;

    std::vector<float> unpacked(count + 1, kSentinel);
    UnpackNonzeros(packed.data(), std::span(unpacked).first(count));
    EXPECT_EQ(unpacked.back(), kSentinel);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(unpacked[i]), bits[i] == kNegativeZero ? 0 : bits[i]);
    }
  }
}

TEST(PaysToPack, JudgesByAllColumns) {
  for (const int64_t width : {4, 100, 256}) {
    std::vector<float> few(1024 * width);
    std::vector<float> most(few.size(), 1);
    for (size_t i = 0; i < few.size(); i += width) std::swap(few[i], most[i]);
    EXPECT_TRUE(PaysToPack(few));
    EXPECT_FALSE(PaysToPack(most));
  }
}

INSTANTIATE_TEST_SUITE_P(, PackingTest, testing::Values("widest", "avx2", "sse2"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cleave
