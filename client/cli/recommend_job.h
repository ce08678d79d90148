#pragma once

// `cleave recommend --all`, which is an inference job, and the saving of its results.

#include <filesystem>
#include <string>

#include "client/cli/job_calls.h"

namespace cleave {

// The target for a table at --out. It replaces neither the model's files nor `inputs`.
absl::StatusOr<TableTarget> LinksTable(const Arguments& arguments, Paths inputs);

absl::Status RecommendForAllSources(const Invocation& call);

// How that command ends: it saves the job's results as the table at --out, and says so.
absl::Status SaveRecommendationsAtOut(const Invocation& call, const Client& client,
                                      const v1::Job& job, const Paths& inputs);
// For every other command: saves them in a results folder, and returns the report.
absl::StatusOr<std::string> SaveRecommendationsIn(const std::filesystem::path& folder,
                                                  const Client& client, const v1::Job& job,
                                                  const Paths& inputs);

}  // namespace cleave
