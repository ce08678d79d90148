#pragma once

#include <set>
#include <string>

#include "absl/time/time.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// Shows a job on standard error: as a bar on a terminal, and otherwise in occasional lines.
class ProgressDisplay {
 public:
  // Erases a bar that has not reached its end.
  ~ProgressDisplay();

  void Update(const v1::Job& job);

 private:
  std::string TimeLeft(const v1::Progress& progress, absl::Time now);

  absl::Time last_shown_ = absl::InfinitePast();
  std::string last_fault_;
  std::string last_phase_;
  std::set<std::string> phases_shown_;
  std::set<std::string> decisions_shown_;
  // The first step seen, from which the pace is measured: loading says nothing about it.
  int64_t first_step_ = 0;
  absl::Time first_step_time_;
};

}  // namespace cleave
