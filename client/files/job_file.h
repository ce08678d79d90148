#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

struct JobFile {
  // As written: a path or a name.
  std::string dataset;
  // What a relative path is relative to: the file's folder, or the current one after --set.
  std::filesystem::path base;
  // Complete, with `dataset` unset. A path in `train.init_from` is absolute.
  v1::JobConfig config;
  // Only the keys that were given, so that the coordinator can choose the others.
  v1::JobConfig stated = {};
};

// Whether a model is named by a job's id, and not by a path from `base`.
bool NamesJob(const std::string& model, const std::filesystem::path& base = ".");

// Each override is KEY=VALUE: a dotted key and a YAML value. INVALID_ARGUMENT names the file or
// the override, and the key.
absl::StatusOr<JobFile> ReadJobFile(const std::filesystem::path& path,
                                    const std::vector<std::string>& overrides);

// The same for a job that comes from no file. It stays an inference job if it is one.
absl::StatusOr<JobFile> OverrideJob(JobFile job, const std::vector<std::string>& overrides);

// A job file that reads back as the same job. That of inference leaves out training's sections.
std::string JobToYaml(v1::JobConfig config, const std::string& dataset);

}  // namespace cleave
