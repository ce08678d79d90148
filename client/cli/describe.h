#pragma once

// What the commands print: each answer as text for people and as JSON for programs.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "cleave/v1/membership.pb.h"
#include "cleave/v1/prediction.pb.h"
#include "client/cli/commands.h"
#include "client/local/cluster.h"

namespace cleave {

// "queued", "running" and so on.
std::string StateName(v1::JobState state);

// A metric such as accuracy as a percentage, and an error such as RMSE as a plain number.
std::string FormatScore(std::string_view name, double score);

Answer DescribeJob(const v1::Job& job);
Answer DescribeJobs(const std::vector<v1::Job>& jobs);
// Everything that import understood.
Answer DescribeDataset(const v1::Dataset& dataset, bool repeated = false);
Answer DescribeDatasets(const std::vector<v1::Dataset>& datasets);
// `kind` is "dataset" or "job".
Answer DescribeDeletion(const std::string& kind, const std::string& name);
Answer DescribeCluster(const std::string& address, const std::vector<DaemonInfo>& daemons);
Answer DescribeWorkers(const std::vector<v1::Daemon>& daemons);
Answer DescribePredictions(const v1::PredictResponse& response);
// For results that have been saved in `folder`.
absl::StatusOr<Answer> DescribeResults(const std::string& id, const std::string& report_json,
                                       const std::filesystem::path& folder);

}  // namespace cleave
