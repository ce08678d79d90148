#pragma once

// What `cleave study` measured, and what follows from it. A study times a few steps of one job in
// several trials, each with its own workers, sampler, partitioner and vertex order.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/layout.pb.h"

namespace cleave {

// Steps that a trial runs before and after those that it times. The first allocate their buffers,
// and the last have no sampler running beside them.
inline constexpr int kUntimedSteps = 2;

struct Choice {
  // For people, such as "4 workers, metis, rabbit, labor".
  std::string Name() const;
  bool operator==(const Choice&) const = default;

  int workers = 1;
  std::string sampler;
  std::string partitioner;  // "hash" for one worker, which has nothing to partition.
  std::string order;
};

struct Trial {
  // Takes the figures of its job's report.json.
  absl::Status ReadReport(const std::string& text);
  double layout_seconds() const { return layout.seconds() + embedding_seconds; }

  Choice choice;
  v1::LayoutReport layout = {};
  double embedding_seconds = 0;
  double bytes_exchanged = 0;  // In a step.
  // The median and the quartiles.
  double step_seconds = 0;
  double fast_step_seconds = 0;
  double slow_step_seconds = 0;
};

struct Study {
  // The whole job with this trial's layout, leaving out loading and evaluation.
  double JobSeconds(const Trial& trial) const;
  // After how many epochs its layout has cost no more than `hash` in native order, on the same
  // workers and sampler. Nothing if its steps are no faster.
  std::optional<double> EpochsToAmortise(const Trial& trial) const;
  // The trial with the shortest whole job. There must be a trial.
  const Trial& Best() const;
  std::string Recommendation() const;

  std::string dataset;
  v1::JobConfig job;
  int64_t steps_per_epoch = 1;
  int64_t total_steps = 0;
  int timed_steps = 0;
  std::vector<Trial> trials = {};
};

// One figure of each trial, as the table, the page and the JSON show it.
struct StudyColumn {
  const char* key;
  const char* title;
  std::optional<double> (*value)(const Study&, const Trial&);
  std::string (*format)(double);
  bool charted;
};

const std::vector<StudyColumn>& StudyColumns();

// A row of titles, and then a row for each trial.
std::vector<std::vector<std::string>> StudyTable(const Study& study);
std::string StudyJson(const Study& study);
// An HTML page that refers to no other file, and has no script.
std::string StudyPage(const Study& study);

}  // namespace cleave
