#include "client/files/paths.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "arrow/util/uri.h"
#include "client/files/refusals.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// As in a shell, a wildcard does not match the dot that starts a hidden file's name.
std::vector<FileEntry> Matching(const fs::path& folder, const std::string& pattern) {
  std::vector<FileEntry> entries = ListFolder(folder);
  std::erase_if(entries, [&](const FileEntry& entry) {
    return fnmatch(pattern.c_str(), entry.path.filename().c_str(), FNM_PERIOD) != 0;
  });
  return entries;
}

std::vector<fs::path> Glob(const fs::path& folder, const fs::path& pattern,
                           bool FileEntry::* wanted = &FileEntry::is_file) {
  std::vector<FileEntry> matches = {{.path = folder, .is_folder = true}};
  for (const fs::path& step : pattern) {
    const bool literal = step.native().find_first_of("*?[\\") == std::string::npos;
    for (const FileEntry& parent : std::exchange(matches, {})) {
      if (!parent.is_folder) continue;
      if (literal) {
        matches.push_back(LookUp(parent.path / step));
      } else {
        std::ranges::move(Matching(parent.path, step), std::back_inserter(matches));
      }
    }
  }
  std::vector<fs::path> paths;
  for (const FileEntry& match : matches) {
    if (match.*wanted) paths.push_back(match.path);
  }
  return paths;
}

void AddParts(const fs::path& folder, std::vector<fs::path>& parts) {
  const std::vector<FileEntry> entries = Matching(folder, "[!_]*");
  for (const FileEntry& entry : entries) {
    // Spark writes a partition without rows as a file without bytes.
    if (entry.is_file && (entry.bytes > 0 || entry.path.extension() == ".parquet")) {
      parts.push_back(entry.path);
    }
  }
  for (const FileEntry& entry : entries) {
    if (entry.is_folder && IsPartition(entry.path)) AddParts(entry.path, parts);
  }
}

bool ConsumeCompression(std::string_view& name) {
  static constexpr std::array kEndings = {".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4"};
  return std::ranges::any_of(kEndings,
                             [&](const char* end) { return absl::ConsumeSuffix(&name, end); });
}

// Takes the ending of a table's file off `name`, and says whether it had one.
bool ConsumeEnding(std::string_view& name) {
  const bool zipped = ConsumeCompression(name);
  static constexpr std::array kEndings = {".csv", ".tsv", ".txt", ".parquet", ".pq"};
  return std::ranges::any_of(kEndings,
                             [&](const char* end) { return absl::ConsumeSuffix(&name, end); }) ||
         zipped;
}

// As in "-0", "_part2" and "-00001-of-00004".
std::optional<int64_t> PartNumber(std::string_view text) {
  const std::string digits = absl::StrReplaceAll(text.substr(0, text.find("-of-")),
                                                 {{"part", ""}, {"-", ""}, {"_", ""}, {".", ""}});
  return std::ranges::all_of(digits, absl::ascii_isdigit) ? ParseWholeNumber(digits) : std::nullopt;
}

}  // namespace

fs::path PlainName(const fs::path& file) {
  const std::string lower = absl::AsciiStrToLower(file.filename().string());
  std::string_view name = lower;
  ConsumeCompression(name);
  return name;
}

bool IsPartition(const fs::path& folder) {
  return absl::StrContains(folder.filename().string(), '=');
}

std::vector<fs::path> Expand(const fs::path& folder, const std::string& pattern) {
  const fs::path path = folder / pattern;
  if (IsFile(path)) return {path};
  if (!IsFolder(path)) return Glob(folder, pattern);
  std::vector<fs::path> parts;
  AddParts(path, parts);
  return parts;
}

std::vector<fs::path> Expand(const fs::path& pattern) {
  const std::string& text = pattern.native();
  const size_t slash = text.rfind('/', text.find_first_of("*?["));
  if (IsFolder(pattern)) return Expand(pattern, "");
  return Expand(text.substr(0, slash + 1), text.substr(slash + 1));
}

std::map<std::string, std::string> PartitionValues(const fs::path& folder, const fs::path& part) {
  std::map<std::string, std::string> values;
  for (const fs::path& step : part.parent_path().lexically_relative(folder)) {
    const std::vector<std::string> sides = absl::StrSplit(step.string(), absl::MaxSplits('=', 1));
    if (sides.size() != 2) return {};
    const bool null = sides[1] == "__HIVE_DEFAULT_PARTITION__";
    values[Printable(sides[0])] = null ? "" : Printable(arrow::util::UriUnescape(sides[1]));
  }
  return values;
}

std::vector<fs::path> PlainSubfolders(const fs::path& folder) {
  std::vector<fs::path> found = Glob(folder, "[!_]*", &FileEntry::is_folder);
  std::erase_if(found, IsPartition);
  return found;
}

absl::StatusOr<TableFiles> FindTableFiles(const fs::path& folder, std::string_view stem) {
  std::vector<fs::path> whole;
  std::vector<fs::path> folders;
  std::vector<fs::path> parts;
  bool has_first_part = false;
  for (const FileEntry& entry : ListFolder(folder)) {
    const std::string lower = absl::AsciiStrToLower(entry.path.filename().string());
    std::string_view name = lower;
    if (!absl::ConsumePrefix(&name, stem)) continue;
    if (name.empty() && entry.is_folder) folders.push_back(entry.path);
    if (!ConsumeEnding(name)) continue;
    if (name.empty()) whole.push_back(entry.path);
    if (const std::optional<int64_t> number = PartNumber(name)) {
      parts.push_back(entry.path);
      has_first_part |= *number <= 1;
    }
  }
  if (whole.size() > 1) {
    return BadInput("has both ", whole[0].filename().string(), " and ",
                    whole[1].filename().string(), "; remove one, or choose in a dataset.yaml");
  }
  if (!whole.empty()) return TableFiles{whole, /*in_parts=*/false, parts};
  if (has_first_part) return TableFiles{parts, /*in_parts=*/true, folders};
  const std::vector<fs::path> others = Glob(folder, absl::StrCat(stem, ".*"));
  if (others.empty()) return TableFiles{folders, /*in_parts=*/!folders.empty(), parts};
  CLEAVE_RETURN_IF_ERROR(CheckNotMarkup(others[0]));
  return BadInput(Printable(others[0].filename().string()),
                  " is not named as a Parquet, CSV or TSV file, plain or compressed with gzip, "
                  "bzip2, zstd or LZ4");
}

}  // namespace cleave
