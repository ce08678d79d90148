#pragma once

// Finds the files of a table, which may be one file, a wildcard pattern, or a folder of "parts" as
// Spark writes them, perhaps in Hive-style partitions. Paths may be in S3, so these functions may
// throw as file_system.h describes.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file_system.h"

namespace cleave {

// The file's name in lower case, without an ending such as ".gz".
std::filesystem::path PlainName(const std::filesystem::path& file);

// Whether the folder is a Hive-style partition, named KEY=VALUE.
bool IsPartition(const std::filesystem::path& folder);

// The files that match, sorted. Only `pattern` has wildcards, whatever `folder` is called. A folder
// stands for its parts, with those in subfolders named KEY=VALUE, and without markers such as
// Spark's _SUCCESS.
std::vector<std::filesystem::path> Expand(const std::filesystem::path& folder,
                                          const std::string& pattern);
// The same for a whole path, such as s3://BUCKET/edges/*.csv.
std::vector<std::filesystem::path> Expand(const std::filesystem::path& pattern);

// The keys and values of the partitions between `folder` and the file `part`. Empty unless the file
// is below `folder`, with only partitions in between.
std::map<std::string, std::string> PartitionValues(const std::filesystem::path& folder,
                                                   const std::filesystem::path& part);

// The subfolders that are not partitions, which Expand does not look into.
std::vector<std::filesystem::path> PlainSubfolders(const std::filesystem::path& folder);

// Where a folder keeps one table. `found` is a file or folder with an ending such as ".csv". With
// `in_parts`, it is instead a folder of just the table's name, or files numbered from 0 or 1.
struct TableFiles {
  std::vector<std::filesystem::path> found;
  bool in_parts = false;
  std::vector<std::filesystem::path> passed_over;  // Other numbered files.
};
// Looks for the table called `stem`, such as "nodes" or "edges", in a folder without a manifest.
absl::StatusOr<TableFiles> FindTableFiles(const std::filesystem::path& folder,
                                          std::string_view stem);

}  // namespace cleave
