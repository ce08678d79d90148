#pragma once

#include <optional>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// One line with a job's figures and activity. It fits kLineColumns, or a narrower terminal, by
// leaving out the figures that matter least; only a very long activity can overflow. A progress bar
// takes any columns that the terminal has left. `terminal_columns` is 0 for a log.
std::string ProgressLine(const v1::Job& job, std::optional<absl::Duration> time_left,
                         int terminal_columns);

// Shows a job on standard error: in one live line on a terminal, and otherwise in occasional lines.
// Says each of its warnings and decisions once.
class ProgressDisplay {
 public:
  // Erases the live line of a job that has not reached its end.
  ~ProgressDisplay();

  void Update(const v1::Job& job);

 private:
  void SayNews(const v1::Job& job);
  std::optional<absl::Duration> TimeLeft(const v1::Progress& progress, absl::Time now);

  absl::Time last_shown_ = absl::InfinitePast();
  std::string last_fault_;
  std::string last_phase_;
  std::set<std::string> phases_shown_;
  std::set<std::string> sentences_said_;
  // Speed is measured from the first step seen, so that the time for loading does not count.
  int64_t first_step_ = 0;
  absl::Time first_step_time_;
};

}  // namespace cleave
