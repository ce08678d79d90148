#include "client/files/paths.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "arrow/util/uri.h"
#include "client/files/text.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> Glob(const fs::path& folder, const std::string& pattern,
                           bool (*wanted)(const fs::path&) = IsFile) {
  const fs::path literal = absl::StrReplaceAll(
      folder.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t matches{};
  std::vector<fs::path> paths;
  if (glob((literal / pattern).c_str(), GLOB_NOSORT, nullptr, &matches) == 0) {
    for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc)) {
      if (wanted(match)) paths.emplace_back(match);
    }
  }
  globfree(&matches);
  std::ranges::sort(paths);
  return paths;
}

void AddParts(const fs::path& folder, std::vector<fs::path>& parts) {
  // Spark writes a partition without rows as a file without bytes.
  std::ranges::copy_if(Glob(folder, "[!_]*"), std::back_inserter(parts), [](const fs::path& part) {
    std::error_code ignored;
    return part.extension() == ".parquet" || !fs::is_empty(part, ignored);
  });
  for (const fs::path& partition : Glob(folder, "[!_]*=*", IsFolder)) AddParts(partition, parts);
}

// Takes the ending of a table's file off `name`, and says whether it had one.
bool ConsumeEnding(std::string_view& name) {
  const bool zipped = absl::ConsumeSuffix(&name, ".gz") || absl::ConsumeSuffix(&name, ".gzip");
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

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<fs::path> Expand(const fs::path& folder, const std::string& pattern) {
  const fs::path path = folder / pattern;
  if (IsFile(path)) return {path};
  if (!IsFolder(path)) return Glob(folder, pattern);
  std::vector<fs::path> parts;
  AddParts(path, parts);
  return parts;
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
  std::vector<fs::path> found = Glob(folder, "[!_]*", IsFolder);
  std::erase_if(
      found, [](const fs::path& path) { return absl::StrContains(path.filename().string(), '='); });
  return found;
}

absl::StatusOr<TableFiles> FindTableFiles(const fs::path& folder, std::string_view stem) {
  std::vector<fs::path> whole;
  std::vector<fs::path> folders;
  std::vector<fs::path> parts;
  bool has_first_part = false;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string lower = absl::AsciiStrToLower(entry.path().filename().string());
    std::string_view name = lower;
    if (!absl::ConsumePrefix(&name, stem)) continue;
    if (name.empty() && IsFolder(entry.path())) folders.push_back(entry.path());
    if (!ConsumeEnding(name)) continue;
    if (name.empty()) whole.push_back(entry.path());
    if (const std::optional<int64_t> number = PartNumber(name)) {
      parts.push_back(entry.path());
      has_first_part |= *number <= 1;
    }
  }
  if (error) return BadInput("cannot be read: ", error.message());
  std::ranges::sort(whole);
  std::ranges::sort(parts);
  if (whole.size() > 1) {
    return BadInput("has both ", whole[0].filename().string(), " and ",
                    whole[1].filename().string(), "; remove one, or choose in a dataset.yaml");
  }
  if (!whole.empty()) return TableFiles{whole, /*in_parts=*/false, parts};
  if (has_first_part) return TableFiles{parts, /*in_parts=*/true, folders};
  const std::vector<fs::path> others = Glob(folder, absl::StrCat(stem, ".*"));
  if (others.empty()) return TableFiles{folders, /*in_parts=*/!folders.empty(), parts};
  return BadInput(Printable(others[0].filename().string()),
                  " is not named as a Parquet, CSV or TSV file, plain or gzipped");
}

}  // namespace cleave
