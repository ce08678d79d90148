#include "worker/row_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/engine/test_devices.h"
#include "tests/engine/test_graph.h"

namespace cleave {
namespace {

// The parameter is where rows overflow to: a `file`, `memory`, or the pinned memory of an
// accelerator that test_devices.h names.
class RowStoreTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    NeedDevice(GetParam());
    if (!IsSkipped() && !HasFailure()) device_ = MakeDevice(processor_);
  }

  DeviceBudget BudgetOf(int64_t bytes) const { return {bytes, GetParam() == "file"}; }

  // As the input rows of a batch. The result lasts until the next call.
  SourceRows Load(const RowStore& store, const std::vector<int32_t>& rows) {
    batch_.emplace(device_->stream(), 1).input_rows.Assign(rows);
    return loader_.emplace(*device_).Load(store, *batch_);
  }

  std::vector<float> Read(const RowStore& store, const std::vector<int32_t>& rows) {
    Array<float> out(device_->stream());
    device_->Run(
        GatherRows{Load(store, rows), nullptr, 0, Shape(out, std::ssize(rows), store.width())});
    return out.ToHost();
  }

  const Processor processor_ = TestedProcessor(GetParam(), 2);
  std::unique_ptr<Device> device_;
  std::optional<Batch> batch_;
  std::optional<RowLoader> loader_;
};

TEST_P(RowStoreTest, GivesBackWhatWasWrittenWithAnyCache) {
  constexpr int64_t kRows = 50;
  constexpr int64_t kWidth = 7;
  std::mt19937 random(1);
  const std::vector<float> values = RandomValues(kRows * kWidth, 2);
  std::vector<int32_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<int32_t> hotness(kRows);
  for (const int64_t cached : {0L, 1L, 17L, kRows - 1, kRows, 2 * kRows}) {
    std::ranges::shuffle(rows, random);
    for (int32_t& own : hotness) own = static_cast<int32_t>(random() % 5);
    RowStore store(processor_, kRows, {kWidth}, BudgetOf(cached * kWidth * 4), hotness);
    store.Write(std::span(rows).first(20), values.data());
    store.Write(std::span(rows).subspan(20), &values[20 * kWidth]);
    EXPECT_EQ(Read(store, rows), values) << cached << " rows cached";
    EXPECT_EQ(store.InPlace() != nullptr, cached >= kRows);
  }
}

// A GPU loads these as float4s, from both of its tiers.
TEST_P(RowStoreTest, GivesBackRowsOfFourValues) {
  const std::vector<float> values = RandomValues(20, 1);
  RowStore store(processor_, 5, {4}, BudgetOf(8 * sizeof(float)), std::vector{1, 5, 2, 9, 3});
  store.Write(std::vector{4, 0, 3, 1, 2}, values.data());
  EXPECT_EQ(Read(store, {4, 0, 3, 1, 2}), values);
}

TEST_P(RowStoreTest, WritesTheStartsOfRows) {
  RowStore store(processor_, 3, {3}, {});
  store.Write(std::vector{0, 1, 2}, std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8, 9}.data());
  store.WriteStarts(std::vector{2, 1}, std::vector<float>{-1, -2, -3, -4}.data(), 2);
  EXPECT_THAT(Read(store, {0, 1, 2}), testing::ElementsAre(1, 2, 3, -3, -4, 6, -1, -2, 9));
}

TEST(SimulatedRowStoreTest, ScatteredRowsTakeAFewCopiesAndNotOneEach) {
  constexpr int32_t kRows = 3000;
  constexpr int64_t kWidth = 200;
  std::vector<int32_t> every_other(kRows);
  for (int32_t i = 0; i < kRows; ++i) every_other[i] = 2 * i;
  const std::vector<float> values = RandomValues(kRows * kWidth, 1);
  const Processor processor = TestedProcessor("simulated", 1);
  RowStore store(processor, int64_t{2} * kRows, {kWidth}, {});
  const int64_t earlier = CountSimulatedStalls().copies_in;
  store.Write(every_other, values.data());
  // The rows and their slots, for each of three MiB.
  EXPECT_EQ(CountSimulatedStalls().copies_in - earlier, 6);

  const auto device = MakeDevice(processor);
  const Array<int32_t> rows(device->stream(), every_other);
  Array<float> out(device->stream());
  device->Run(store.Load(rows.data(), Shape(out, kRows, kWidth)));
  EXPECT_EQ(out.ToHost(), values);
}

TEST_P(RowStoreTest, CachesTheHottestRows) {
  RowStore store(processor_, 5, {1}, BudgetOf(2 * sizeof(float)), std::vector{3, 1, 9, 2, 4});
  store.Write(std::vector{0, 1, 2, 3, 4}, std::vector<float>{10, 11, 12, 13, 14}.data());
  std::vector<float> cached(2);
  device_->stream()->CopyOut(cached.data(), store.Load(nullptr, {}).stored.near, 2 * sizeof(float));
  EXPECT_THAT(cached, testing::UnorderedElementsAre(12, 14));
}

TEST_P(RowStoreTest, WidensEveryFiniteHalf) {
  for (const auto& [precision, fraction_bits] :
       {std::pair(Precision::kFp16, 10), {Precision::kBf16, 7}}) {
    const int top_exponent = 0x7fff >> fraction_bits;
    std::vector<uint16_t> halves;
    std::vector<float> expected;
    for (int bits = 0; bits < 0x10000; ++bits) {
      const int exponent = (bits & 0x7fff) >> fraction_bits;
      if (exponent == top_exponent) continue;
      const int significand = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
      halves.push_back(bits);
      expected.push_back(std::ldexp(bits >= 0x8000 ? -significand : significand,
                                    std::max(exponent, 1) - top_exponent / 2 - fraction_bits));
    }
    RowStore store(processor_, 2, {std::ssize(halves) / 2, precision},
                   BudgetOf(std::ssize(halves)));
    store.Write(std::vector{0, 1}, halves.data());
    EXPECT_EQ(Read(store, {0, 1}), expected);
  }
}

// In fp16 itself, the sum would stop at 2,048.
TEST_P(RowStoreTest, AStarOfTenThousandFp16OnesSumsToTenThousand) {
  constexpr int64_t kLeaves = 10000;
  std::vector<int32_t> leaves(kLeaves);
  std::iota(leaves.begin(), leaves.end(), 0);
  RowStore store(processor_, kLeaves, {3, Precision::kFp16}, BudgetOf(3 * kLeaves));
  store.Write(leaves, std::vector<uint16_t>(3 * kLeaves, 0x3c00).data());
  Fragment star(device_->stream());
  star.offsets.Assign(std::vector<int64_t>{0, kLeaves});
  star.sources.Assign(leaves);
  star.weights.Assign(std::vector<float>(kLeaves, 1));
  Array<float> sum(device_->stream());
  device_->Run(
      Aggregate{Edges::Of(star), {star.weights.data()}, Load(store, leaves), Shape(sum, 1, 3)});
  EXPECT_THAT(sum.ToHost(), testing::Each(10000));
}

INSTANTIATE_TEST_SUITE_P(, RowStoreTest,
                         testing::Values("file", "memory", "simulated", "gpu", "sycl"),
                         [](const auto& instance) { return instance.param; });

using FileOverflowTest = RowStoreTest;

TEST_P(FileOverflowTest, RowsTimesWidthMayPassTwoToThe32) {
  constexpr int32_t kRows = 5'000'000;
  const std::vector<float> values = RandomValues(2000, 1);
  RowStore store(processor_, kRows, {1000}, BudgetOf(0));
  store.Write(std::vector{kRows - 1, 3}, values.data());
  EXPECT_EQ(Read(store, {kRows - 1, 3}), values);
}

INSTANTIATE_TEST_SUITE_P(, FileOverflowTest, testing::Values("file"));

}  // namespace
}  // namespace cleave
