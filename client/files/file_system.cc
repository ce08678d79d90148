#include "client/files/file_system.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "arrow/filesystem/localfs.h"
#include "arrow/filesystem/s3fs.h"
#include "arrow/io/interfaces.h"
#include "arrow/util/key_value_metadata.h"
#include "client/files/input.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;
using System = std::shared_ptr<arrow::fs::FileSystem>;

// In lower case. Empty for a local path.
std::string SchemeOf(std::string_view path) {
  const auto in_scheme = [](char c) { return absl::ascii_isalnum(c) || c == '+' || c == '-'; };
  const size_t length = std::ranges::find_if_not(path, in_scheme) - path.begin();
  const std::string scheme = absl::AsciiStrToLower(path.substr(0, length));
  // Python's pathlib turns "s3://" into "s3:/".
  return path.substr(length).starts_with(scheme == "s3" ? ":/" : "://") ? scheme : "";
}

// s3://[CREDENTIALS@]BUCKET/KEY[?OPTIONS]. The key is taken as written, as the AWS CLI takes it.
struct S3Uri {
  explicit S3Uri(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of('/', text.find('/')), text.size()));
    // Without a "NAME=" after it, a question mark is a wildcard.
    const size_t mark = text.find('?');
    const size_t name_end = text.find_first_not_of("?abcdefghijklmnopqrstuvwxyz_", mark);
    if (name_end != std::string_view::npos && text[name_end] == '=') {
      options = text.substr(mark);
      text = text.substr(0, mark);
    }
    // A secret key may have slashes, but a bucket's name has no colon.
    if (const size_t at = text.find('@');
        at != std::string_view::npos && text.find(':') < std::min(at, text.find('/'))) {
      credentials = absl::StrReplaceAll(text.substr(0, at + 1), {{"/", "%2F"}});
      text.remove_prefix(at + 1);
    }
    bucket = text.substr(0, text.find('/'));
    // S3 itself knows neither "." nor "..".
    const fs::path key = fs::path(absl::StrCat("/", text.substr(bucket.size()))).lexically_normal();
    path = absl::StrCat(bucket, absl::StripSuffix(key.string(), "/"));
  }

  std::string Shown() const { return Printable("s3://" + path); }

  std::string credentials;
  std::string bucket;
  std::string path;  // With the bucket.
  std::string options;
};

// One client for each bucket, since making one may ask the network for its region and keys.
class Buckets {
 public:
  static Buckets& Get() {
    static auto* const buckets = new Buckets;
    return *buckets;
  }

  absl::StatusOr<System> Connect(const S3Uri& uri) {
    const auto in_name = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains(".-_", c);
    };
    if (uri.bucket.empty() || !std::ranges::all_of(uri.bucket, in_name)) {
      return BadInput(uri.Shown(), ": names no bucket; write s3://BUCKET/KEY");
    }
    const std::string root = absl::StrCat("s3://", uri.credentials, uri.bucket, uri.options);
    const std::scoped_lock lock(mutex_);
    Client& client = by_name_[uri.bucket];
    const bool plain = uri.credentials.empty() && uri.options.empty();
    if (client.system != nullptr && (plain || client.root == root)) return client.system;
    const arrow::Result<System> system = Start(root);
    if (!system.ok()) {
      const std::string problem = absl::StrReplaceAll(system.status().message(), {{root, "s3://"}});
      return BadInput(uri.Shown(), ": cannot be reached: ", Printable(problem));
    }
    client = {root, *system};
    return client.system;
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    by_name_.clear();
    if (arrow::fs::IsS3Initialized()) ARROW_UNUSED(arrow::fs::FinalizeS3());
  }

 private:
  struct Client {
    std::string root;
    System system;
  };

  static arrow::Result<System> Start(const std::string& root) {
    if (!arrow::fs::IsS3Initialized()) {
      auto options = arrow::fs::S3GlobalOptions::Defaults();
      options.install_sigpipe_handler = true;  // Or a dropped connection would end the process.
      ARROW_RETURN_NOT_OK(arrow::fs::InitializeS3(options));
    }
    // As arrow::fs::FileSystemFromUri does, but that gives up on a server after 3 silent seconds.
    ARROW_ASSIGN_OR_RAISE(auto options, arrow::fs::S3Options::FromUri(root));
    constexpr double kConnectSeconds = 10;
    constexpr double kRequestSeconds = 60;
    options.connect_timeout = kConnectSeconds;
    options.request_timeout = kRequestSeconds;
    return arrow::fs::S3FileSystem::Make(options);
  }

  std::mutex mutex_;
  std::map<std::string, Client> by_name_;
};

struct ListingError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw ListingError(std::string(result.status().message()));
  return *std::move(result);
}

FileEntry EntryOf(const fs::path& path, const arrow::fs::FileInfo& info) {
  return {path, info.IsFile(), info.IsDirectory(), info.IsFile() ? info.size() : 0};
}

std::vector<FileEntry> ListInS3(const fs::path& folder) {
  const Location location = OrThrow(Locate(folder));
  arrow::fs::FileSelector selector;
  selector.base_dir = location.path;
  selector.allow_not_found = true;
  std::vector<FileEntry> entries;
  for (const arrow::fs::FileInfo& info :
       OrThrow(ReadFrom(Printable(folder.string()), location.system->GetFileInfo(selector)))) {
    entries.push_back(EntryOf(folder / info.base_name(), info));
  }
  return entries;
}

std::vector<FileEntry> ListLocally(const fs::path& folder) {
  const fs::path named = folder.empty() ? "." : folder;
  if (!IsFolder(named)) return {};
  std::vector<FileEntry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(named, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(LookUp(folder / entry->path().filename()));
  }
  if (error) throw ListingError(Printable(named.string()) + ": cannot be read: " + error.message());
  return entries;
}

// S3's modification times are whole seconds, so they could miss a write.
arrow::Result<std::string> ETagOf(const Location& location) {
  ARROW_ASSIGN_OR_RAISE(const auto file, location.system->OpenInputFile(location.path));
  ARROW_ASSIGN_OR_RAISE(const auto headers, file->ReadMetadata());
  return headers->Get("ETag");
}

}  // namespace

bool IsUri(const fs::path& path) { return !SchemeOf(path.native()).empty(); }

absl::StatusOr<fs::path> ResolvePath(const fs::path& path, const fs::path& base) {
  const std::string scheme = SchemeOf(path.native());
  if (scheme.empty()) return base / path;
  if (scheme == "s3") {
    const S3Uri uri(path.native());
    CLEAVE_RETURN_IF_ERROR(Buckets::Get().Connect(uri).status());
    return "s3://" + uri.path;
  }
  if (scheme == "file") {
    return ReadFrom(Printable(path.string()), arrow::fs::LocalFileSystem().PathFromUri(path));
  }
  return BadInput(scheme, ":// is not supported; give a local path or s3://BUCKET/KEY");
}

absl::StatusOr<Location> Locate(const fs::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path resolved, ResolvePath(path));
  if (!IsUri(resolved)) {
    return Location{std::make_shared<arrow::fs::LocalFileSystem>(),
                    fs::absolute(resolved.empty() ? "." : resolved)};
  }
  const S3Uri uri(resolved.native());
  CLEAVE_ASSIGN_OR_RETURN(System system, Buckets::Get().Connect(uri));
  return Location{std::move(system), uri.path};
}

void CloseFileSystems() { Buckets::Get().Close(); }

absl::StatusOr<std::string> FileVersion(const fs::path& path) {
  if (IsUri(path)) {
    CLEAVE_ASSIGN_OR_RETURN(const Location location, Locate(path));
    return ReadFrom(Printable(path.string()), ETagOf(location));
  }
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    return BadInput(Printable(path.string()), ": cannot be read: ", std::strerror(errno));
  }
  // The change time moves with every write, even one that restores the modification time.
  return absl::StrCat(file.st_ino, " ", file.st_size, " ", file.st_mtim.tv_sec, ".",
                      file.st_mtim.tv_nsec, " ", file.st_ctim.tv_sec, ".", file.st_ctim.tv_nsec);
}

absl::Status CatchListingErrors(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const ListingError& error) {
    return BadInput(error.what());
  }
}

FileEntry LookUp(const fs::path& path) {
  if (IsUri(path)) {
    const Location location = OrThrow(Locate(path));
    return EntryOf(path, OrThrow(ReadFrom(Printable(path.string()),
                                          location.system->GetFileInfo(location.path))));
  }
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return {path};
  return {path, S_ISREG(file.st_mode), S_ISDIR(file.st_mode), file.st_size};
}

std::vector<FileEntry> ListFolder(const fs::path& folder) {
  std::vector<FileEntry> entries = IsUri(folder) ? ListInS3(folder) : ListLocally(folder);
  std::ranges::sort(entries, {}, &FileEntry::path);
  return entries;
}

}  // namespace cleave
