#include "client/cli/progress.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/describe.h"
#include "client/cli/terminal.h"
#include "client/files/text.h"
#include "common/job/job_config.h"

namespace cleave {
namespace {

constexpr absl::Duration kBarInterval = absl::Milliseconds(50);
constexpr absl::Duration kLineInterval = absl::Seconds(5);

// The parts of a line, from the first to be left out to the last.
enum class Priority { kEpoch, kRoutineActivity, kTimeLeft, kLoss, kStep, kScore, kActivity };

struct Segment {
  Priority priority;
  std::string text;
  // Kept for text that changes from moment to moment, so that other fields do not come and go.
  size_t least_columns = 0;
};

constexpr std::string_view kGap = "  ";

bool HasEnded(const v1::Job& job) {
  return job.state() != v1::JOB_STATE_QUEUED && job.state() != v1::JOB_STATE_RUNNING;
}

// If a job may stop early, `total_steps` is only a cap, and says nothing of when it will end.
bool MayStopEarly(const v1::Job& job) {
  const v1::JobConfig& config = job.config();
  return !IsInference(config) && config.train().patience() > 0 && config.eval().every() > 0;
}

std::string ActivityOf(const v1::Job& job) {
  if (!HasEnded(job)) return job.activity().empty() ? StateName(job.state()) : job.activity();
  const bool early = job.state() == v1::JOB_STATE_SUCCEEDED && MayStopEarly(job) &&
                     job.progress().step() < job.progress().total_steps();
  return early ? "stopped early" : "";
}

std::vector<Segment> ProgressFields(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  if (progress.step() == 0) return {};
  if (IsInference(job.config())) {
    return {{Priority::kStep, absl::StrCat(Grouped(progress.step()), " of ",
                                           Grouped(progress.total_steps()), " vertices")}};
  }
  const int64_t epochs = job.config().train().epochs();
  const double loss = progress.loss();
  std::vector<Segment> fields = {
      {Priority::kStep, absl::StrCat("step ", progress.step(), "/", progress.total_steps())},
      {Priority::kEpoch,
       absl::StrCat("epoch ", progress.epoch(),
                    epochs > 0 && !MayStopEarly(job) ? absl::StrCat("/", epochs) : "")},
      {Priority::kLoss, std::abs(loss) < 1000 ? absl::StrFormat("loss %.4f", loss)
                                              : absl::StrFormat("loss %.4g", loss)}};
  if (progress.has_val_score()) {
    const std::string metric = job.config().eval().metric();
    fields.push_back({Priority::kScore, absl::StrCat("val ", metric, " ",
                                                     FormatScore(metric, progress.val_score()))});
  }
  return fields;
}

std::vector<Segment> Fields(const v1::Job& job, std::optional<absl::Duration> time_left) {
  std::vector<Segment> fields = ProgressFields(job);
  const bool timed = time_left && !MayStopEarly(job);
  if (timed) {
    const absl::Duration unit = *time_left > absl::Hours(1) ? absl::Minutes(1) : absl::Seconds(1);
    fields.push_back({Priority::kTimeLeft,
                      absl::FormatDuration(absl::Ceil(*time_left, unit)) + " left",
                      std::string_view("59m59s left").size()});
  }
  if (const std::string activity = ActivityOf(job); !activity.empty()) {
    const bool routine = timed && (activity == "training" || activity == "validating");
    fields.push_back({routine ? Priority::kRoutineActivity : Priority::kActivity,
                      Printable(activity), std::string_view("validating").size()});
  }
  return fields;
}

int WidthOfFields(const std::vector<Segment>& fields) {
  size_t columns = 0;
  for (const Segment& field : fields) {
    columns += (columns > 0 ? kGap.size() : 0) + std::max(field.text.size(), field.least_columns);
  }
  return static_cast<int>(columns);
}

// Empty if `columns` are too few for one.
std::string Bar(const v1::Progress& progress, int columns) {
  const int width = std::min(30, columns - static_cast<int>(std::string_view("[] ").size()));
  if (width < 5 || progress.step() <= 0 || progress.total_steps() <= 0) return "";
  const double done =
      static_cast<double>(progress.step()) / static_cast<double>(progress.total_steps());
  const int filled = std::clamp(static_cast<int>(done * width), 0, width);
  return absl::StrCat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ");
}

}  // namespace

std::string ProgressLine(const v1::Job& job, std::optional<absl::Duration> time_left,
                         int terminal_columns) {
  const int columns =
      terminal_columns > 0 ? std::min(terminal_columns, kLineColumns) : kLineColumns;
  std::vector<Segment> fields = Fields(job, time_left);
  while (fields.size() > 1 && WidthOfFields(fields) > columns) {
    fields.erase(std::ranges::min_element(fields, {}, &Segment::priority));
  }
  std::string line =
      MayStopEarly(job) ? "" : Bar(job.progress(), terminal_columns - WidthOfFields(fields));
  for (const Segment& field : fields) {
    absl::StrAppend(&line, &field == fields.data() ? "" : kGap, field.text);
  }
  return line;
}

ProgressDisplay::~ProgressDisplay() { ShowLiveLine(""); }

void ProgressDisplay::Update(const v1::Job& job) {
  SayNews(job);
  const absl::Time now = absl::Now();
  const int columns = LiveLineWidth();
  const bool stepping = job.progress().step() > 0;
  if (HasEnded(job)) {
    if (stepping) Say(ProgressLine(job, std::nullopt, columns));
    return;
  }
  const std::string line = ProgressLine(job, TimeLeft(job.progress(), now), columns);
  // Updates come only on a change, so a new phase that was skipped might never be shown.
  const std::string phase = absl::StrCat(stepping, ActivityOf(job));
  const bool new_phase = columns > 0 ? phase != last_phase_ : phases_shown_.insert(phase).second;
  if (!new_phase && now - last_shown_ < (columns > 0 ? kBarInterval : kLineInterval)) return;
  last_phase_ = phase;
  last_shown_ = now;
  if (columns > 0) {
    ShowLiveLine(line);
  } else {
    for (const std::string& part : Wrapped(line)) Say(part);
  }
}

void ProgressDisplay::SayNews(const v1::Job& job) {
  const auto say_once = [&](const std::string& sentence) {
    if (sentences_said_.insert(sentence).second) Say(sentence);
  };
  for (const std::string& warning : job.warnings()) say_once("warning: " + warning);
  const bool faulted = !job.last_fault().empty() && !job.activity().empty();
  if (faulted && std::exchange(last_fault_, job.last_fault()) != job.last_fault()) {
    Say("interrupted: " + job.last_fault());
    first_step_ = 0;
  }
  // These include the job's `choices`.
  for (const std::string& decision : job.progress().decisions()) say_once(decision);
}

std::optional<absl::Duration> ProgressDisplay::TimeLeft(const v1::Progress& progress,
                                                        absl::Time now) {
  if (first_step_ == 0) {
    first_step_ = progress.step();
    first_step_time_ = now;
  }
  if (progress.step() <= first_step_ || progress.step() >= progress.total_steps())
    return std::nullopt;
  const absl::Duration per_step = (now - first_step_time_) / (progress.step() - first_step_);
  return per_step * (progress.total_steps() - progress.step());
}

}  // namespace cleave
