#pragma once

// Reads and writes job files: the YAML form of a v1::JobConfig, with the overrides of `--set`.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

struct JobFile {
  // The `dataset` key as it was written: a path to files, or the name of a stored dataset.
  std::string dataset;
  // What a relative path is relative to: the file's folder, or the current one after --set.
  std::filesystem::path base;
  // The job with its defaults filled in, and with `dataset` unset. A path in `train.init_from` is
  // absolute.
  v1::JobConfig config;
  // Only the keys that were given, so that the coordinator can choose the others.
  v1::JobConfig stated = {};
  // Where its modules may lie: the key `module_path`, and then the file's own folder. These are
  // absolute, and are no part of the config, so no server sees them.
  std::vector<std::filesystem::path> module_folders = {};
};

// Whether `model`, such as the value of `train.init_from`, is a job's id, and not a path from
// `base`.
bool NamesJob(const std::string& model, const std::filesystem::path& base = ".");

// Each override is KEY=VALUE: a dotted key and a YAML value. INVALID_ARGUMENT names the file or
// the override, and the key.
absl::StatusOr<JobFile> ReadJobFile(const std::filesystem::path& path,
                                    const std::vector<std::string>& overrides);

// Applies overrides to a job that comes from no file. An inference job stays one.
absl::StatusOr<JobFile> OverrideJob(JobFile job, const std::vector<std::string>& overrides);

// The text of a job file that reads back as the same job. An inference job's has no sections about
// training.
std::string JobToYaml(v1::JobConfig config, const std::string& dataset,
                      const std::vector<std::filesystem::path>& module_folders = {});

}  // namespace cleave
