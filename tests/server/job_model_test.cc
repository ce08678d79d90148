// A job's model, whose blocks lie in the job database.

#include "server/job_model.h"

#include <filesystem>
#include <random>

#include "server/job_store.h"
#include "tests/server/fixtures.h"

namespace cleave {
namespace {

class JobModelTest : public testing::Test {
 protected:
  JobModelTest() {
    for (char& byte : bytes) byte = static_cast<char>(random());
  }

  void Reopen() {
    store.reset();
    store = JobStore::Open(folder.path()).value();
  }

  // In pieces of any size.
  JobModel Upload(std::string_view rest) {
    JobModel model(*store);
    while (!rest.empty()) {
      const std::string_view piece = rest.substr(0, random() % (12 << 20));
      EXPECT_TRUE(model.Append(piece).ok());
      rest.remove_prefix(piece.size());
    }
    return model;
  }

  int64_t BlocksOnDisk() const {
    int64_t total = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
      std::error_code gone;
      const auto size = entry.file_size(gone);
      if (!gone) total += static_cast<int64_t>(size);
    }
    return total / JobModel::kBlockBytes;
  }

  std::minstd_rand random{1};
  std::string bytes = std::string(2 * JobModel::kBlockBytes + 1000, '\0');
  TemporaryFolder folder;
  std::unique_ptr<JobStore> store = JobStore::Open(folder.path()).value();
};

TEST_F(JobModelTest, AnyRangeReadsBackAfterARestartUntilTheJobIsErased) {
  ASSERT_TRUE(store->Put(1, {}, {Upload(bytes)}).ok());
  Reopen();
  const JobModel model = store->Inputs(1).value().model;
  ASSERT_EQ(model.size(), std::ssize(bytes));
  EXPECT_EQ(model.tail().size(), 1000);
  EXPECT_TRUE(model.Read(0, model.size()).value() == bytes);
  for (int round = 0; round < 10; ++round) {
    const auto offset = static_cast<int64_t>(random() % bytes.size());
    const auto size = static_cast<int64_t>(random() % (bytes.size() - offset + 1));
    EXPECT_TRUE(model.Read(offset, size).value() == bytes.substr(offset, size));
  }
  EXPECT_TRUE(model.SameBytesAs(Upload(bytes)));
  bytes[5] ^= 1;
  EXPECT_FALSE(model.SameBytesAs(Upload(bytes)));

  EXPECT_GE(BlocksOnDisk(), 2);
  ASSERT_TRUE(store->Erase(1).ok());
  ASSERT_TRUE(store->Reclaim(1).ok());
  EXPECT_TRUE(absl::IsNotFound(model.Read(0, 1).status()));
  Reopen();
  EXPECT_EQ(BlocksOnDisk(), 0);
}

TEST_F(JobModelTest, TheBlocksOfAnInterruptedSubmissionGoAtTheNextStart) {
  ASSERT_TRUE(store->PutBlock(7, 0, bytes.substr(0, JobModel::kBlockBytes)).ok());
  EXPECT_EQ(BlocksOnDisk(), 1);
  Reopen();
  std::string block;
  EXPECT_TRUE(absl::IsNotFound(store->GetBlock(7, 0, block)));
  Reopen();
  EXPECT_EQ(BlocksOnDisk(), 0);
}

}  // namespace
}  // namespace cleave
