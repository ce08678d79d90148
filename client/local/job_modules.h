#pragma once

// The PyTorch modules of the jobs that a command runs, and where on this machine they lie. The
// folders go only to private workers and into the user's own files, never to a server.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "common/python_options.h"

namespace cleave {

class JobModules {
 public:
  // `folders` are absolute, and are searched after those added before.
  void Add(const v1::JobConfig& job, const std::vector<std::filesystem::path>& folders = {});
  void Add(const JobModules& other);

  // Each is "MODULE:NAME".
  const std::vector<std::string>& names() const { return names_; }

  // Has a worker allow just these modules, and look for them in the folders of the user's `flags`,
  // then in the jobs' own, and then in the current one.
  absl::StatusOr<PythonOptions> ForPrivateWorkers(const PythonOptions& flags) const;

  // What a later command must search to find the same code from any folder. It is empty if all of
  // the modules come from Python's own environment.
  std::vector<std::filesystem::path> LastingFolders(const PythonOptions& flags) const;

  // The contents of the files in those folders that the modules name, by which an edit is noticed.
  std::string Source(const PythonOptions& flags) const;

 private:
  bool HasOneIn(const std::filesystem::path& folder) const;
  std::vector<std::filesystem::path> StatedFolders(const PythonOptions& flags) const;

  std::vector<std::string> names_;
  std::vector<std::filesystem::path> folders_;
};

// The folders of a job that ran without a server are kept in CLEAVE_HOME for as long as the job is,
// for the commands that know only its id.
void KeepModuleFolders(const std::string& job_id,
                       const std::vector<std::filesystem::path>& folders);
std::vector<std::filesystem::path> KeptModuleFolders(const std::string& job_id);
void ForgetModuleFolders(const std::string& job_id);

}  // namespace cleave
