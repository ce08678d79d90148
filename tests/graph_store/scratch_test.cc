// Spools and the sorts that go through them, with so little memory that every path is taken.

#include <gtest/gtest.h>

#include <algorithm>
#include <compare>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "common/rpc/bytes.h"
#include "graph_store/scratch/row_order.h"
#include "graph_store/scratch/spool.h"
#include "graph_store/scratch/spool_sorter.h"

namespace cleave::store {
namespace {

ScratchDisk UnlimitedDisk() {
  return {testing::TempDir(), [](int64_t) { return true; }};
}

std::string RandomBytes(std::mt19937& random, size_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST(Spool, SpoolsThatShareAFileActLikeStrings) {
  std::mt19937 random(1);
  const auto file = std::make_shared<SpoolFile>(UnlimitedDisk());
  std::vector<Spool> spools;
  for (const int64_t block_bytes : {1, 7, 64}) spools.emplace_back(file, block_bytes);
  std::vector<std::string> model(spools.size());
  for (int step = 0; step < 3000; ++step) {
    const size_t i = random() % spools.size();
    if (random() % 100 == 0) {
      spools[i].Clear();
      model[i].clear();
    }
    const std::string bytes = RandomBytes(random, random() % 100);
    spools[i].Append(bytes);
    model[i] += bytes;
    ASSERT_EQ(spools[i].size(), std::ssize(model[i]));
    const size_t offset = random() % (model[i].size() + 1);
    std::string read(random() % (model[i].size() - offset + 1), '\0');
    spools[i].Read(offset, read.data(), std::ssize(read));
    ASSERT_EQ(read, model[i].substr(offset, read.size())) << step;
  }
}

TEST(Spool, ReadsBackFromBeyondFourGibibytesOfItsFile) {
  const auto file = std::make_shared<SpoolFile>(UnlimitedDisk());
  Spool low(file, 2);
  Spool high(file, 2);
  low.Append("abc");
  file->Reserve((int64_t{1} << 32) - 2);
  high.Append("xyz");
  std::string read(6, '\0');
  low.Read(0, read.data(), 3);
  high.Read(0, read.data() + 3, 3);
  EXPECT_EQ(read, "abcxyz");
}

TEST(Spool, FailuresBecomeStatuses) {
  const auto overflow = [](const ScratchDisk& disk) {
    return CatchScratchErrors([&] {
      Spool(disk).Append(std::string(Spool::kDefaultBlockBytes + 1, 'x'));
      return absl::OkStatus();
    });
  };
  EXPECT_TRUE(
      absl::IsResourceExhausted(overflow({testing::TempDir(), [](int64_t) { return false; }})));
  const absl::Status missing = overflow({"/no/such/folder", UnlimitedDisk().has_space});
  EXPECT_NE(missing.message().find("/no/such/folder"), std::string::npos) << missing;
}

struct Pair {
  static constexpr bool kKeyIsWhole = false;
  uint64_t key() const { return first; }
  auto operator<=>(const Pair&) const = default;

  uint64_t first;
  uint64_t second;
};

TEST(SpoolSorter, AgreesWithStdSortInAnyMemory) {
  std::mt19937_64 random(2);
  for (const int64_t memory_bytes : {1, 100, 3200, 1 << 20}) {
    SpoolSorter<Pair> sorter(UnlimitedDisk(), memory_bytes);
    for (const size_t count : {0, 1, 100, 101, 20'000}) {
      for (const int key_bits : {1, 12, 64}) {
        std::vector<Pair> expected(count);
        for (Pair& pair : expected) pair = {random() >> (64 - key_bits), random() % 50};
        Spool spool(UnlimitedDisk());
        spool.Append(AsBytes(expected));
        std::vector<Pair> sorted;
        sorter.Sort(spool, [&](std::span<const Pair> piece) {
          sorted.insert(sorted.end(), piece.begin(), piece.end());
        });
        std::sort(expected.begin(), expected.end());
        EXPECT_TRUE(sorted == expected) << memory_bytes << " " << count << " " << key_bits;
      }
    }
  }
}

TEST(RowOrder, RowsComeOutByKeyInAnyMemory) {
  std::mt19937 random(3);
  for (const auto& [key_count, row_bytes] : {std::pair{5000, 3}, {900, 1000}, {6, 300'000}}) {
    const std::string table = RandomBytes(random, static_cast<size_t>(key_count) * row_bytes);
    const auto rows_of = [&](const std::vector<uint32_t>& keys) {
      std::string rows;
      for (const size_t key : keys) rows.append(table, key * row_bytes, row_bytes);
      return rows;
    };
    for (const int64_t memory_bytes : {1, 64 << 10, 64 << 20}) {
      std::vector<uint32_t> keys(key_count);
      std::iota(keys.begin(), keys.end(), 0);
      std::ranges::shuffle(keys, random);
      keys.resize(key_count * 2 / 3);
      Spool spool(UnlimitedDisk());
      spool.Append(rows_of(keys));
      std::string read;
      const auto keep = [&](std::string_view bytes) {
        read += bytes;
        return absl::OkStatus();
      };
      ASSERT_TRUE(ReadRowsByKey(std::move(spool), keys, UnlimitedDisk(), memory_bytes, keep).ok());
      std::ranges::sort(keys);
      EXPECT_TRUE(read == rows_of(keys)) << row_bytes << " " << memory_bytes;
    }
  }
}

}  // namespace
}  // namespace cleave::store
