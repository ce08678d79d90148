#pragma once

// What the commands that run jobs have in common.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "client/cli/commands.h"
#include "client/cli/dataset_source.h"
#include "client/cli/services.h"
#include "client/client.h"
#include "client/files/table_target.h"
#include "client/local/job_modules.h"
#include "common/job/model_files/model_file.h"

namespace cleave {

// A job file that has been checked, as far as that needs no server.
struct Job {
  // Stores the dataset if need be, and pins its version. A `split` that names a column of the
  // edges is applied by the import, and then taken out of the job.
  absl::Status ResolveDataset(const Client& client);

  // A training job's request has only the stated keys, so that the server chooses the rest. Submit
  // it together with `weights`.
  v1::SubmitJobRequest Request() const;

  v1::JobConfig config;  // Complete, as far as that needs no dataset.
  DatasetSource dataset;
  v1::JobConfig stated = {};        // Only the keys that the user gave.
  v1::SubmitJobRequest model = {};  // Only the fields that name a model to run or to start from.
  JobModules modules = {};
  std::shared_ptr<const ModelFile> weights = {};  // Null unless that model is a file.
};

// A client of the server that the user named, or else the default one.
Client ServerClient(const Invocation& call);

absl::StatusOr<Job> ReadJob(const Arguments& arguments);

// The target for a table at --out. It shows the user its notes, and never overwrites `inputs`.
TableTarget OutTable(const Arguments& arguments, Paths inputs);

// The server that the user named, or private daemons with this many workers, which allow `modules`.
absl::StatusOr<std::unique_ptr<Services>> OpenServices(const Invocation& call,
                                                       const DatasetSource& dataset, int workers,
                                                       const JobModules& modules);

void SayFlagsThatServersIgnore(const Arguments& arguments);

// What a command does for --list-modules.
absl::Status ListModules(const Invocation& call, const JobModules& modules);

// Repeats `calls` while the server is unavailable, as during its restart.
absl::Status ThroughOutages(const Client& client, const std::function<absl::Status()>& calls);

// What a job that has ended means for the command that waited for it.
absl::Status Outcome(const v1::Job& job);

// A job that a command runs as one of its own steps, such as a study's trial. Destroying it cancels
// and deletes it.
class HelperJob {
 public:
  // Returns once the job has succeeded.
  static absl::StatusOr<std::unique_ptr<HelperJob>> Run(const Client& client, v1::JobConfig config,
                                                        const ModelFile* weights = nullptr);
  ~HelperJob();

  const std::string& id() const { return job_.id(); }
  // From its start to its end.
  double seconds() const { return (job_.finished_unix_ms() - job_.started_unix_ms()) / 1000.0; }
  absl::StatusOr<std::string> ReadReport() const;

 private:
  HelperJob(Client client, v1::Job job) : client_(std::move(client)), job_(std::move(job)) {}

  const Client client_;
  v1::Job job_;
};

}  // namespace cleave
