#include "client/cli/progress.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/describe.h"
#include "client/cli/terminal.h"
#include "common/job/task_config.h"

namespace cleave {
namespace {

constexpr absl::Duration kBarInterval = absl::Milliseconds(50);
constexpr absl::Duration kLineInterval = absl::Seconds(5);

std::string Figures(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  if (job.config().has_infer()) {
    return absl::StrCat(Grouped(progress.step()), " of ", Grouped(progress.total_steps()),
                        " vertices");
  }
  std::string text =
      absl::StrFormat("step %d/%d  epoch %d/%d  loss %.4f", progress.step(), progress.total_steps(),
                      progress.epoch(), job.config().train().epochs(), progress.loss());
  if (progress.has_val_score()) {
    absl::StrAppend(&text, "  val ", FormatScore(MetricOf(job.config()), progress.val_score()));
  }
  return text;
}

// Empty where the terminal is too narrow for both the bar and the figures.
std::string Bar(const v1::Progress& progress, int columns) {
  constexpr int kFigureColumns = 66;
  const int width = std::min(30, columns - kFigureColumns);
  if (width < 5 || progress.total_steps() <= 0) return "";
  const double done =
      static_cast<double>(progress.step()) / static_cast<double>(progress.total_steps());
  const int filled = std::clamp(static_cast<int>(done * width), 0, width);
  return absl::StrCat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ");
}

}  // namespace

ProgressDisplay::~ProgressDisplay() { ShowLiveLine(""); }

void ProgressDisplay::Update(const v1::Job& job) {
  const bool faulted = !job.last_fault().empty() && !job.activity().empty();
  if (faulted && std::exchange(last_fault_, job.last_fault()) != job.last_fault()) {
    Say("interrupted: " + job.last_fault());
    first_step_ = 0;
  }
  for (const std::string& decision : job.progress().decisions()) {
    if (decisions_shown_.insert(decision).second) Say(decision);
  }
  const absl::Time now = absl::Now();
  const int columns = LiveLineWidth();
  const bool stepping = job.progress().step() > 0;
  const std::string figures = Bar(job.progress(), columns) + Figures(job);
  if (job.state() != v1::JOB_STATE_QUEUED && job.state() != v1::JOB_STATE_RUNNING) {
    if (stepping) Say(figures);
    return;
  }
  const std::string activity = job.activity().empty() ? StateName(job.state()) : job.activity();
  const std::string line =
      stepping ? absl::StrCat(figures, TimeLeft(job.progress(), now), "  ", activity) : activity;
  // Updates come only on a change, so a new phase that was skipped might never be shown.
  const std::string phase = absl::StrCat(stepping, activity);
  const bool new_phase = columns > 0 ? phase != last_phase_ : phases_shown_.insert(phase).second;
  if (!new_phase && now - last_shown_ < (columns > 0 ? kBarInterval : kLineInterval)) return;
  last_phase_ = phase;
  last_shown_ = now;
  if (columns > 0) {
    ShowLiveLine(line);
  } else {
    Say(line);
  }
}

std::string ProgressDisplay::TimeLeft(const v1::Progress& progress, absl::Time now) {
  if (first_step_ == 0) {
    first_step_ = progress.step();
    first_step_time_ = now;
  }
  if (progress.step() <= first_step_ || progress.step() >= progress.total_steps()) return "";
  const absl::Duration pace = (now - first_step_time_) / (progress.step() - first_step_);
  const absl::Duration left = pace * (progress.total_steps() - progress.step());
  return absl::StrCat("  ", absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))), " left");
}

}  // namespace cleave
