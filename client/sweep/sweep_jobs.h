#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/job_calls.h"
#include "client/sweep/sweep.h"

namespace cleave {

// The jobs of a sweep. Runs are numbered from 0: by setting, then by averaged point, then by seed.
class SweepJobs {
 public:
  // Reads and checks every combination, as far as that needs no server.
  static absl::StatusOr<SweepJobs> Read(const Arguments& arguments, const Stop& stop);

  // Imports each dataset once, and has the server check every combination against its own.
  // Returns the sweep, in the order of its runs and without scores.
  absl::StatusOr<Sweep> Prepare(const Client& client);
  // After Prepare.
  v1::SubmitJobRequest Request(int64_t run) const;
  // To submit with that request. Null unless the run starts from a file.
  const ModelFile* WeightsOf(int64_t run) const;

  int64_t runs() const { return std::ssize(combinations_) * grid_.seeds; }
  // The most workers that one job asks for.
  int most_workers() const;
  // One that is a name, if any is, since a temporary store would lack it.
  const DatasetSource& dataset() const;
  // Those of every dataset, and the job file.
  const Paths& files() const { return files_; }
  // Those of every combination.
  const JobModules& modules() const { return modules_; }

 private:
  // Combinations that agree in these share a Job, which holds the dataset and the weights. The
  // split is among them because an import applies one that is a column of the edges.
  struct SourceKey {
    auto operator<=>(const SourceKey&) const = default;

    std::string dataset;
    std::string split;
    std::string init_from;
  };

  // A setting at one averaged point.
  struct Combination {
    std::string label;
    SourceKey source;
    v1::JobConfig stated;
  };

  explicit SweepJobs(SweepGrid grid) : grid_(std::move(grid)) {}

  absl::Status Add(Arguments arguments, const GridPoint& point);
  absl::Status CheckDistinct() const;
  absl::Status Check(const Client& client, int64_t combination, Sweep& sweep) const;
  v1::JobConfig ConfigOf(int64_t run) const;

  SweepGrid grid_;
  std::string name_;
  Paths files_;
  JobModules modules_;
  Paths module_folders_;  // For job.yaml.
  std::map<SourceKey, Job> sources_;
  std::vector<Combination> combinations_;
};

}  // namespace cleave
