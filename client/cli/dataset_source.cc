#include "client/cli/dataset_source.h"

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/describe.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/files/text.h"
#include "common/path_copy.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// Such as "cora-5f3a09c1". The hash tells apart folders of one name, and one folder's imports with
// different split columns for its edges.
std::string NameForPath(const fs::path& path, const std::string& edge_split) {
  constexpr size_t kMaxStemBytes = 60;
  const bool is_folder = IsFolder(path);
  const fs::path folder = is_folder ? path : path.parent_path();
  const bool one_file = !is_folder && !path.extension().string().starts_with(".y");
  std::string stem = (one_file ? path.stem() : folder.filename()).string().substr(0, kMaxStemBytes);
  std::ranges::replace_if(stem, [](char byte) { return !absl::ascii_isgraph(byte); }, '_');
  const fs::path& identity = path.filename() == "dataset.yaml" ? folder : path;
  const std::string hashed = identity.string() + (edge_split.empty() ? "" : "\n" + edge_split);
  return absl::StrFormat("%s-%08x", stem, static_cast<uint32_t>(absl::ComputeCrc32c(hashed)));
}

}  // namespace

absl::StatusOr<v1::Dataset> ImportFiles(const Client& client, const DatasetFiles& files,
                                        v1::ImportHeader header, bool* repeated) {
  if (header.fingerprint().empty()) header.set_fingerprint(files.fingerprint());
  if (header.memory_bytes() > 0) header.set_least_vertices(files.LeastVertices());
  header.set_feature_precision(static_cast<v1::Precision>(files.precision()));
  int64_t vertices = 0;
  int64_t edges = 0;
  const auto show = [&](std::string_view doing) {
    ShowLiveLine(absl::StrCat(doing, " ", Grouped(vertices), " vertex rows and ", Grouped(edges),
                              " edge rows"));
  };
  const Client::ChunkSource chunks = [&](const auto& send) {
    absl::Status read = files.Read(
        [&](const v1::ImportDatasetRequest& chunk) {
          vertices += chunk.vertices().rows();
          edges += chunk.edges().rows();
          show("read");
          return send(chunk);
        },
        [](const std::string& note) { Say("note: " + note); });
    show("storing");
    return read;
  };
  bool is_repeat = false;
  auto dataset = client.ImportDataset(header, chunks, &is_repeat);
  if (repeated != nullptr) *repeated = is_repeat;
  ShowLiveLine("");
  if (is_repeat) {
    Say(header.append() ? "these changes have been appended before, so nothing was stored; "
                          "--again appends them once more"
                        : "the dataset has these very rows already, so it keeps its version");
  }
  return dataset;
}

v1::DatasetRef VersionOf(const v1::Dataset& dataset) {
  v1::DatasetRef version = dataset.ref();
  version.set_created_unix_ms(dataset.created_unix_ms());
  return version;
}

absl::StatusOr<DatasetSource> DatasetSource::Find(const std::string& dataset, const fs::path& base,
                                                  const ReadOptions& options) {
  DatasetSource source;
  source.name_ = dataset;
  CLEAVE_ASSIGN_OR_RETURN(source.path_, ResolvePath(dataset, base));
  if (!IsUri(source.path_)) {
    source.path_ = fs::absolute(source.path_);
    std::error_code absent;
    const fs::path found = fs::canonical(source.path_, absent);
    if (absent) return source;
    // A manifest that is a link keeps its place, as its files are relative to that.
    source.path_ = fs::is_directory(found)
                       ? found
                       : fs::canonical(source.path_.parent_path()) / source.path_.filename();
  }
  CLEAVE_ASSIGN_OR_RETURN(source.files_, DatasetFiles::Open(source.path_, options));
  source.name_ = NameForPath(source.path_, EdgeSplitIn(source.files_->fingerprint()));
  return source;
}

DatasetSource DatasetSource::Pinned(const v1::DatasetRef& version) {
  DatasetSource source;
  source.name_ = version.name();
  source.pinned_ = version;
  return source;
}

absl::StatusOr<v1::DatasetRef> DatasetSource::Resolve(const Client& client, int64_t memory_bytes,
                                                      bool to_train) const {
  if (pinned_) return *pinned_;
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset,
                          Import(client, memory_bytes, to_train, /*summarize=*/true));
  return VersionOf(dataset);
}

absl::StatusOr<v1::Dataset> DatasetSource::Import(const Client& client, int64_t memory_bytes,
                                                  bool to_train, bool summarize) const {
  // Text that needs escaping is no dataset's name, and may not even be sendable.
  absl::StatusOr<v1::Dataset> stored =
      Printable(name_) == name_ ? client.GetDataset(name_) : absl::NotFoundError("");
  const bool unknown =
      absl::IsNotFound(stored.status()) || absl::IsInvalidArgument(stored.status());
  if (!stored.ok() && !unknown) return stored.status();
  if (!is_path()) {
    if (stored.ok()) return stored;
    return absl::NotFoundError(absl::StrCat(
        "dataset '", name_, "' is not found: there is no file or folder ",
        path_.lexically_normal().string(), ", and 'cleave datasets' lists no such name"));
  }
  const std::string fingerprint =
      PathCopyFingerprint(Printable(path_.string()), files_->fingerprint());
  if (stored.ok() && stored->fingerprint() == fingerprint) return stored;

  Say("importing " + path_.string());
  v1::ImportHeader header;
  header.set_name(name_);
  header.set_fingerprint(fingerprint);
  header.set_require_trainable(to_train && !files_->LabelsEdges());
  header.set_memory_bytes(memory_bytes);
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset imported, ImportFiles(client, *files_, header));
  const std::string summary = summarize ? DescribeDataset(imported).text : "";
  for (const std::string_view line : absl::StrSplit(summary, '\n', absl::SkipEmpty())) Say(line);
  return imported;
}

}  // namespace cleave
