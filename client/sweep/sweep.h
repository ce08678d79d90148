#pragma once

// What a sweep has measured, and how it is shown. A setting is one combination of the varied keys'
// values, and a run is one job of a setting.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "cleave/v1/job.pb.h"
#include "client/sweep/grid.h"

namespace cleave {

struct SweepRun {
  // Takes the outcome of the run's job, which has ended.
  void Record(const v1::Job& job);
  bool has_score() const { return val_score.has_value(); }

  std::string name;
  GridPoint averaged = {};
  int64_t seed = 0;
  std::string id = {};  // Empty if it was never queued.
  v1::JobState state = v1::JOB_STATE_CANCELLED;
  std::string error = {};  // Why it has no score, unless the sweep was interrupted.
  std::optional<double> val_score = {};
  std::optional<double> test_score = {};
};

struct ScoreSpread {
  std::optional<double> mean;
  std::optional<double> deviation;  // The sample standard deviation, which needs two scores.
};

struct SweepSetting {
  // Of the runs that have a score.
  ScoreSpread Validation() const;
  ScoreSpread Test() const;
  int64_t scored() const;

  GridPoint varied;
  std::vector<SweepRun> runs = {};
  // The job file of its first run, with every key settled.
  std::string job_yaml = {};
};

struct Sweep {
  // Puts the best mean validation score first; ties keep their order. A setting that lacks some
  // scores follows all that have theirs, since the runs that failed may have been its hardest.
  void Rank();
  // Once ranked. Null if no run has a score.
  const SweepSetting* Best() const;

  std::string name;
  std::string metric = {};
  std::vector<SweepSetting> settings = {};
};

// These take a ranked sweep.

// A row of headings, and then one for each setting.
std::vector<std::vector<std::string>> SweepTable(const Sweep& sweep);
// A sentence for each run that has an error.
std::vector<std::string> SweepFailures(const Sweep& sweep);
nlohmann::ordered_json SweepJson(const Sweep& sweep);
std::string SweepPage(const Sweep& sweep);

}  // namespace cleave
