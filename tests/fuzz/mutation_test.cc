// The fuzzers' targets under seeded mutations, which need no Clang.

#include <array>
#include <random>

#include "tests/client/scratch_folder.h"
#include "tests/fuzz/targets.h"

namespace cleave {
namespace {

std::string Mutated(std::string text, std::mt19937& random) {
  static constexpr std::array kPieces = {
      "\n", ",", ";", " ", "\"", "-1", "0",    "1e99",       "nan",
      "[",  "]", "{", ":", "%",  "#",  "\xff", "2147483647", "99999999999999999999"};
  for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
    const size_t place = random() % (text.size() + 1);
    const std::string piece = random() % 2 == 0
                                  ? kPieces[random() % kPieces.size()]
                                  : text.substr(random() % (text.size() + 1), random() % 9);
    text.replace(place, random() % 4, piece);
  }
  return text;
}

TEST(Readers, ReadOrRefuseWhateverTheyAreGiven) {
  for (const FuzzTarget& target : FuzzTargets()) {
    SCOPED_TRACE(target.name);
    const ScratchFolder folder;
    ASSERT_EQ(target.Read(folder.path(), target.sample), absl::OkStatus());
    std::mt19937 random(8);
    int refused = 0;
    for (int trial = 0; trial < 300; ++trial) {
      const std::string bytes = Mutated(target.sample, random);
      const absl::Status status = target.Read(folder.path(), bytes);
      ASSERT_FALSE(absl::IsInternal(status)) << status << "\nfor " << testing::PrintToString(bytes);
      refused += status.ok() ? 0 : 1;
    }
    EXPECT_GT(refused, 30);
  }
}

}  // namespace
}  // namespace cleave
