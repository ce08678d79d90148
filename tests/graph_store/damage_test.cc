// Damages copies of a store that was not closed, one file at a time.

#include <rocksdb/db.h>
#include <rocksdb/experimental.h>
#include <rocksdb/file_checksum.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "common/storage/durable_db.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

constexpr ArrayId kWrittenArray = {Array::kFeatures};

class DamageTest : public StoreTest {
 protected:
  // Records with blocks in blob files and in tables, and then changes that are only in the log.
  void SetUp() override {
    StoreTest::SetUp();
    for (int i = 0; i < 7; ++i) {
      const auto draft = database->NewDraft().value();
      const std::string key = "record/" + std::to_string(i);
      acknowledged[key] = std::string(i % 2 == 0 ? 5000 : 50, static_cast<char>('a' + i));
      ASSERT_OK(draft->Append(kWrittenArray, acknowledged[key]));
      ASSERT_OK(database->Publish(key, "", {draft.get()}, Database::IfPresent::kKeep));
      if (i == 4) Reopen();
    }
    for (const char* key : {"record/1", "record/3"}) {
      Record moved = Snapshot(*database).Get(key).value();
      moved.key += " moved";
      ASSERT_OK(database->Apply({.put = {moved}, .remove = {key}}));
      acknowledged[moved.key] = acknowledged.extract(key).mapped();
    }
    crashed = ReadFilesAtRest();
    database.reset();
  }

  // A compaction may be under way. This reads the files of one moment, without the tables that it
  // has yet to list or to delete, which have tests of their own.
  Files ReadFilesAtRest() const {
    const std::unique_ptr<rocksdb::FileChecksumList> listed(rocksdb::NewFileChecksumList());
    Files files;
    rocksdb::Status status;
    do {
      files = ReadFiles();
      status = rocksdb::experimental::GetFileChecksumsFromCurrentManifest(
          rocksdb::Env::Default()->GetFileSystem().get(), folder, listed.get());
    } while (files != ReadFiles());
    EXPECT_TRUE(status.ok()) << status.ToString();
    std::erase_if(files, [&](const auto& file) {
      std::string checksum, function;
      return file.first.ends_with(".sst") &&
             !listed->SearchOneFileChecksum(std::stoull(file.first), &checksum, &function).ok();
    });
    return files;
  }

  Files ReadFiles() const {
    Files files;
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
      std::ostringstream bytes;
      bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
      files[file.path().filename()] = bytes.str();
    }
    return files;
  }

  absl::Status Open(const Files& files) {
    database.reset();
    fs::remove_all(folder);
    fs::create_directory(folder);
    for (const auto& [name, bytes] : files) {
      std::ofstream(fs::path(folder) / name, std::ios::binary) << bytes;
    }
    CLEAVE_ASSIGN_OR_RETURN(database, Database::Open(folder));
    return absl::OkStatus();
  }

  Files Stored() const {
    const Snapshot snapshot(*database);
    const std::vector<Record> records = snapshot.Scan("record/").value();
    Files stored;
    for (const Record& record : records) {
      stored[record.key] =
          Packed(snapshot.Open(record.objects[0], kWrittenArray).ReadAll<char>().value());
    }
    return stored;
  }

  std::string Last(std::string_view part) const {
    std::string last;
    for (const auto& [name, bytes] : crashed) {
      if (name.find(part) != std::string::npos) last = name;
    }
    return last;
  }

  Files acknowledged;
  Files crashed;
};

TEST_F(DamageTest, AStartHasEverythingOrNamesTheFileAndChangesNothing) {
  std::mt19937 random(1);
  std::map<std::string, int> refusals;
  for (const auto& [name, whole] : crashed) {
    for (int trial = 0; trial < 9 && !whole.empty(); ++trial) {
      Files files = crashed;
      const size_t place = random() % whole.size();
      SCOPED_TRACE(testing::Message() << name << ", trial " << trial << " at " << place);
      if (trial == 0) {
        files.erase(name);
      } else if (trial % 2 == 0) {
        files[name].resize(place);
      } else {
        files[name][place] = static_cast<char>(whole[place] ^ (1 << random() % 8));
      }
      const absl::Status opened = Open(files);
      if (opened.ok()) {
        EXPECT_TRUE(Stored() == acknowledged);
        continue;
      }
      ++refusals[name];
      const bool log_is_gone = trial == 0 && name.ends_with(".log");
      EXPECT_THAT(opened, Fails(absl::StatusCode::kDataLoss, log_is_gone ? ".log" : name));
      EXPECT_TRUE(ReadFiles() == files);
    }
  }
  for (const char* kind : {".log", ".blob", "MANIFEST", "CURRENT"}) {
    EXPECT_GT(refusals[Last(kind)], 0) << kind;
  }
}

TEST_F(DamageTest, ATailThatACrashToreOpens) {
  for (const char* kind : {".log", "MANIFEST"}) {
    // The start of a record, and what a file system leaves after a power cut.
    for (const std::string& tail : {crashed[Last(kind)].substr(0, 9), std::string(100, '\0')}) {
      Files files = crashed;
      files[Last(kind)] += tail;
      ASSERT_OK(Open(files)) << kind;
      EXPECT_TRUE(Stored() == acknowledged);
    }
  }
}

TEST_F(DamageTest, ATableThatACrashLeftUnfinishedIsNotBlamed) {
  crashed["000001.sst"] = "";
  crashed.erase("ACKNOWLEDGED");  // Without it, RocksDB itself refuses a damaged log.
  ASSERT_OK(Open(crashed));
  for (const std::string& name : {Last(".log"), Last("MANIFEST")}) {
    Files files = crashed;
    files[name][8] ^= 0x20;
    const absl::Status opened = Open(files);
    EXPECT_THAT(opened, Fails(absl::StatusCode::kDataLoss, name));
    EXPECT_THAT(opened.message(), testing::Not(testing::HasSubstr(".sst")));
  }
}

// A compaction zeroes sequence numbers, so its input seems to have writes that its output lacks.
TEST_F(DamageTest, ACompactedTableThatACrashLeftDoesNotClearTheLog) {
  fs::remove_all(folder);
  fs::create_directory(folder);
  auto durable = DurableDb::Open(folder, {}).value();
  for (const char* value : {"old", "new"}) {
    ASSERT_TRUE(durable->Put("key", value).ok() && durable->Flush().ok());
  }
  crashed = ReadFiles();
  const auto input = crashed.extract(Last(".sst"));
  ASSERT_TRUE(durable->db().CompactRange({}, nullptr, nullptr).ok());
  ASSERT_TRUE(durable->db().WaitForCompact({}).ok());
  ASSERT_TRUE(durable->Put("key", "only in the log").ok());
  crashed = ReadFiles();
  durable.reset();

  ASSERT_TRUE(crashed.emplace(input.key(), input.mapped()).second);
  crashed[Last(".log")].clear();
  EXPECT_THAT(Open(crashed), Fails(absl::StatusCode::kDataLoss, Last(".log")));
}

TEST_F(DamageTest, AStoreWithoutItsCountIsStillChecked) {
  crashed.erase("ACKNOWLEDGED");
  Files files;
  // The first record's length, and then its contents.
  for (const int byte : {5, 8}) {
    files = crashed;
    files[Last(".log")][byte] ^= 0x20;
    EXPECT_THAT(Open(files), Fails(absl::StatusCode::kDataLoss, Last(".log")));
  }
  int refusals = 0;
  // Cut after each record, and within the next. Bytes 4 and 5 of a 7-byte header are the length.
  const std::string& manifest = crashed[Last("MANIFEST")];
  for (size_t end = 0; end < manifest.size();
       end += 7 + Unpacked<uint16_t>(manifest.substr(end + 4, 2))[0]) {
    for (const size_t size : {end, end + 3}) {
      files = crashed;
      files[Last("MANIFEST")].resize(size);
      const bool opened = Open(files).ok();
      refusals += opened ? 0 : 1;
      EXPECT_TRUE(opened ? Stored() == acknowledged : ReadFiles() == files) << size;
    }
  }
  EXPECT_GT(refusals, 5);
}

}  // namespace
}  // namespace cleave::store
