#include "common/storage/damage.h"

#include <rocksdb/db.h>
#include <rocksdb/experimental.h>
#include <rocksdb/file_checksum.h>
#include <rocksdb/sst_file_reader.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// Blob files are most of a store, and a start cannot wait to read them all. The rest are checked
// block by block as they are read.
constexpr uint64_t kBlobBytesChecked = uint64_t{64} << 20;

constexpr char kNoLog[] = "the write-ahead log (NUMBER.log) is missing";

absl::Status Damaged(std::string_view problem) {
  return absl::DataLossError(absl::StrCat(
      problem, ". Nothing has been changed; put the file back, or use 'cleave restore'"));
}

bool Exists(const fs::path& file) {
  std::error_code unreadable;
  return fs::exists(file, unreadable);
}

std::string Contents(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return std::move(text).str();
}

// RocksDB's files of one kind, which are named by number.
std::vector<std::string> FilesOfKind(const fs::path& folder, std::string_view extension) {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, unreadable)) {
    if (file.path().extension() == extension &&
        std::ranges::all_of(file.path().stem().string(), absl::ascii_isdigit)) {
      names.push_back(file.path().filename());
    }
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::optional<uint64_t>> ReadCountFile(const fs::path& folder) {
  const std::string bytes = Contents(folder / kCountFile);
  if (bytes.empty()) return std::nullopt;
  const std::span numbers = ValuesIn<uint64_t>(bytes);
  if (bytes.size() == 2 * sizeof(uint64_t) && numbers[0] == ~numbers[1]) return numbers[0];
  return absl::DataLossError(absl::StrCat(
      kCountFile, " is damaged. It only serves to check the other files, and can be removed"));
}

absl::StatusOr<std::string> ManifestName(const fs::path& folder) {
  const std::string current = Contents(folder / "CURRENT");
  std::string name(absl::StripTrailingAsciiWhitespace(current));
  constexpr std::string_view kPrefix = "MANIFEST-";
  if (current != name + "\n" || !name.starts_with(kPrefix) ||
      !std::ranges::all_of(name.substr(kPrefix.size()), absl::ascii_isdigit)) {
    return Damaged("CURRENT is damaged");
  }
  if (!Exists(folder / name)) return Damaged(name + " is missing, or CURRENT is damaged");
  return name;
}

// A log is 32 KiB pages of records. Each starts with its masked CRC-32C (4 bytes) and its length
// (2), and the CRC covers what follows: its type (1) and its contents.
constexpr size_t kPageBytes = 32 << 10;
constexpr size_t kTypeOffset = 6;
constexpr size_t kHeaderBytes = 7;

// The record that goes past the end of a log, as far as it is there.
std::string_view UnfinishedRecord(std::string_view log) {
  std::string_view rest = log.substr(log.size() - log.size() % kPageBytes);
  while (rest.size() >= kHeaderBytes) {
    uint16_t length = 0;
    std::memcpy(&length, &rest[sizeof(uint32_t)], sizeof(length));
    if (kHeaderBytes + length > rest.size()) break;
    rest.remove_prefix(kHeaderBytes + length);
  }
  return rest;
}

// A record that only seems cut short, because its length is damaged, has a start that fits its CRC.
bool HasDamagedLength(std::string_view record) {
  constexpr uint32_t kMask = 0xa282ead8;
  constexpr int kRotation = 15;
  if (record.size() < kHeaderBytes) return false;
  uint32_t stored = 0;
  std::memcpy(&stored, record.data(), sizeof(stored));
  absl::crc32c_t crc{0};
  for (const char& byte : record.substr(kTypeOffset)) {
    crc = absl::ExtendCrc32c(crc, {&byte, 1});
    if (std::rotr(static_cast<uint32_t>(crc), kRotation) + kMask == stored) return true;
  }
  return false;
}

struct UnlistedTables {
  bool any = false;
  // One seems to have writes that no listed table has, as if a flush had made it.
  bool flushed = false;
  // That one is also newer than every listed table. An older one may be the input of a compaction,
  // whose output has lost its sequence numbers.
  bool surely_flushed = false;
};

UnlistedTables FindUnlistedTables(rocksdb::DB& db, const rocksdb::Options& options) {
  std::vector<rocksdb::LiveFileMetaData> listed;
  db.GetLiveFilesMetaData(&listed);
  const fs::path folder = db.GetName();
  UnlistedTables unlisted;
  for (const std::string& name : FilesOfKind(folder, ".sst")) {
    if (std::ranges::count(listed, name, &rocksdb::LiveFileMetaData::relative_filename) > 0)
      continue;
    unlisted.any = true;
    rocksdb::SstFileReader table(options);
    if (!table.Open(folder / name).ok()) continue;
    const uint64_t latest = table.GetTableProperties()->key_largest_seqno;
    if (std::ranges::any_of(listed, [&](const auto& own) { return own.largest_seqno >= latest; }))
      continue;
    unlisted.flushed = true;
    unlisted.surely_flushed |= std::ranges::all_of(
        listed, [&](const auto& own) { return own.file_number < std::stoull(name); });
  }
  return unlisted;
}

// For a folder of version 0.2.0, whose writes nobody counted.
absl::Status CheckUncounted(const fs::path& folder, const std::string& manifest,
                            const std::vector<std::string>& logs, UnlistedTables unlisted) {
  // Had a crash come before a flush was recorded, the log that it replaces would still be there.
  if (unlisted.any && logs.size() <= 1 &&
      (unlisted.flushed || !UnfinishedRecord(Contents(folder / manifest)).empty())) {
    return Damaged(manifest + " is cut short");
  }
  for (const std::string& log : logs) {
    if (HasDamagedLength(UnfinishedRecord(Contents(folder / log)))) {
      return Damaged("the write-ahead log " + log + " is damaged");
    }
  }
  // RocksDB writes that file once it has opened a log.
  const auto is_options = [](const fs::directory_entry& file) {
    return file.path().filename().string().starts_with("OPTIONS-");
  };
  std::error_code unreadable;
  if (logs.empty() && std::ranges::any_of(fs::directory_iterator(folder, unreadable), is_options)) {
    return Damaged(kNoLog);
  }
  return absl::OkStatus();
}

std::string Checksum(const fs::path& path, rocksdb::FileChecksumGenFactory& factory) {
  const auto checksum = factory.CreateFileChecksumGenerator({});
  std::string piece(kChunkBytes, '\0');
  for (std::ifstream file(path, std::ios::binary); file;) {
    file.read(piece.data(), std::ssize(piece));
    checksum->Update(piece.data(), file.gcount());
  }
  checksum->Finalize();
  return checksum->GetChecksum();
}

// Every file's size, and the contents of the smallest and of any changed since the last write.
absl::Status CheckBlobFiles(rocksdb::DB& db, rocksdb::FileChecksumGenFactory& factory) {
  const fs::path folder = db.GetName();
  std::error_code error;
  const fs::file_time_type last_write = fs::last_write_time(folder / kCountFile, error);
  rocksdb::ColumnFamilyMetaData listed;
  db.GetColumnFamilyMetaData(&listed);
  std::ranges::sort(listed.blob_files, {}, &rocksdb::BlobMetaData::blob_file_size);
  for (uint64_t bytes = 0; const rocksdb::BlobMetaData& blob : listed.blob_files) {
    const std::string name = fs::path(blob.blob_file_name).filename();
    if (fs::file_size(folder / name, error) != blob.blob_file_size) {
      return Damaged(name + (error ? " is missing" : " has the wrong size"));
    }
    bytes += blob.blob_file_size;
    const bool due =
        bytes <= kBlobBytesChecked || fs::last_write_time(folder / name, error) > last_write;
    if (due && !blob.checksum_value.empty() &&
        Checksum(folder / name, factory) != blob.checksum_value) {
      return Damaged(name + " is damaged");
    }
  }
  return absl::OkStatus();
}

// The tables that the manifest lists, or none if it cannot be read. Any other is left over from a
// flush or a compaction that a crash interrupted, and does no harm even if it is unfinished.
std::vector<std::string> ListedTables(const fs::path& folder, rocksdb::Env& env) {
  const std::unique_ptr<rocksdb::FileChecksumList> listed(rocksdb::NewFileChecksumList());
  std::vector<uint64_t> numbers;
  std::vector<std::string> checksums, functions, names;
  rocksdb::Status status = rocksdb::experimental::GetFileChecksumsFromCurrentManifest(
      env.GetFileSystem().get(), folder, listed.get());
  if (status.ok()) status = listed->GetAllFileChecksums(&numbers, &checksums, &functions);
  for (const uint64_t number : numbers) {
    std::string name = absl::StrFormat("%06d.sst", number);
    if (Exists(folder / name)) names.push_back(std::move(name));  // The others are blob files.
  }
  return names;
}

// RocksDB's message may name no log, and may blame the manifest for a damaged table.
absl::Status Unreadable(const rocksdb::Status& status, const fs::path& folder,
                        const rocksdb::Options& options, const std::string& logs) {
  const std::string said = status.ToString();
  if (said.find(".sst") != std::string::npos) return Damaged(said);
  for (const std::string& name : ListedTables(folder, *options.env)) {
    rocksdb::SstFileReader table(options);
    if (table.Open(folder / name).ok() && table.VerifyChecksum().ok()) continue;
    return Damaged(absl::StrCat(name, " is damaged (", said, ")"));
  }
  if (said.find("MANIFEST") != std::string::npos) return Damaged(said);
  return Damaged(absl::StrCat(logs, " is damaged (", said, ")"));
}

}  // namespace

absl::StatusOr<Inspection> Inspect(const fs::path& folder, rocksdb::Options options) {
  const std::vector<std::string> logs = FilesOfKind(folder, ".log");
  if (!Exists(folder / "CURRENT")) {
    const bool unused = logs.empty() && FilesOfKind(folder, ".sst").empty() &&
                        FilesOfKind(folder, ".blob").empty() && !Exists(folder / kCountFile);
    if (unused) return Inspection();
    return Damaged("CURRENT is missing");
  }
  CLEAVE_ASSIGN_OR_RETURN(const std::string manifest, ManifestName(folder));
  CLEAVE_ASSIGN_OR_RETURN(const std::optional<uint64_t> acknowledged, ReadCountFile(folder));
  const std::string any_log = "the write-ahead log " + absl::StrJoin(logs, " or ");

  // With a count to go by, any tail may be dropped. Without, only a record that was cut short.
  options.wal_recovery_mode = acknowledged
                                  ? rocksdb::WALRecoveryMode::kPointInTimeRecovery
                                  : rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.create_if_missing = false;
  std::unique_ptr<rocksdb::DB> db;
  rocksdb::Status status = rocksdb::DB::OpenForReadOnly(options, folder, &db);
  if (status.ok()) status = db->VerifyChecksum();
  std::string value;
  if (status.ok()) status = db->Get({}, kCountKey, &value);
  if (!status.ok() && !(db != nullptr && status.IsNotFound())) {
    return Unreadable(status, folder, options, absl::StrCat(any_log, " or ", manifest));
  }
  const uint64_t count = value.size() == sizeof(uint64_t) ? ValuesIn<uint64_t>(value)[0] : 0;

  const UnlistedTables unlisted = FindUnlistedTables(*db, options);
  if (count < acknowledged.value_or(0)) {
    std::string cause = logs.empty() ? kNoLog : any_log + " is damaged or cut short";
    if (unlisted.any) {
      // A crash during a compaction leaves such a table too, so the log may still be at fault.
      const bool log_is_cleared = unlisted.surely_flushed && logs.size() <= 1;
      cause = manifest + " is damaged or cut short" + (log_is_cleared ? "" : ", or " + cause);
    }
    return Damaged(absl::StrCat(cause, ": only ", count, " of ", *acknowledged,
                                " acknowledged writes can be read"));
  }
  // A restored backup has its count, but not yet the file, and perhaps no log.
  if (!acknowledged && (count == 0 || !logs.empty())) {
    CLEAVE_RETURN_IF_ERROR(CheckUncounted(folder, manifest, logs, unlisted));
  }
  CLEAVE_RETURN_IF_ERROR(CheckBlobFiles(*db, *options.file_checksum_gen_factory));
  return Inspection{count, acknowledged.has_value()};
}

}  // namespace cleave
