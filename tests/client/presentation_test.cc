// What people read: the progress line, the printed results, and report.html.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "client/cli/describe.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"
#include "client/files/probabilities.h"
#include "client/pages/confusion_matrix.h"
#include "client/pages/report_page.h"
#include "tests/client/scratch_folder.h"

namespace cleave {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

v1::Job RunningJob(const std::string& metric, int64_t step, int64_t total_steps) {
  v1::Job job;
  job.set_state(v1::JOB_STATE_RUNNING);
  job.set_activity("training");
  job.mutable_config()->mutable_train()->set_epochs(total_steps / 10);
  job.mutable_config()->mutable_eval()->set_every(1);
  job.mutable_config()->mutable_eval()->set_metric(metric);
  v1::Progress& progress = *job.mutable_progress();
  progress.set_step(step);
  progress.set_total_steps(total_steps);
  progress.set_epoch(step / 10);
  progress.set_loss(0.25);
  progress.set_val_score(1);
  return job;
}

TEST(ProgressLine, FitsAndNamesTheMetricWhateverTheFigures) {
  for (const int64_t total :
       {int64_t{100}, int64_t{1} << 30, std::numeric_limits<int64_t>::max()}) {
    for (const char* metric : {"mrr", "rmse", "average_precision"}) {
      for (const char* activity : {"training", "predicting", "recovering: waiting for a store"}) {
        for (const int terminal : {0, 70, 79, 200}) {
          v1::Job job = RunningJob(metric, total / 2, total);
          job.set_activity(activity);
          job.mutable_progress()->set_loss(total == 100 ? 0.5 : 3e38);
          const std::string line = ProgressLine(job, absl::Seconds(total / 1000), terminal);
          EXPECT_LE(line.size(), terminal > 0 ? terminal : kLineColumns) << line;
          EXPECT_THAT(line, HasSubstr(absl::StrCat("val ", metric, " ")));
        }
      }
    }
  }
}

TEST(ProgressLine, PromisesNoEndToAJobThatMayStopEarly) {
  v1::Job job = RunningJob("accuracy", 50, 100);
  EXPECT_THAT(ProgressLine(job, absl::Seconds(3), 120),
              AllOf(StartsWith("[###"), HasSubstr("step 50/100"), HasSubstr("3s left")));
  job.mutable_config()->mutable_train()->set_patience(5);
  EXPECT_EQ(ProgressLine(job, absl::Seconds(3), 120),
            "step 50/100  epoch 5  loss 0.2500  val accuracy 100.00%  training");
  job.set_state(v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(ProgressLine(job, std::nullopt, 0), HasSubstr("stopped early"));
}

TEST(ProgressDisplay, SaysEachWarningOnceAndWrapsALongActivity) {
  v1::Job job;
  job.set_state(v1::JOB_STATE_QUEUED);
  job.add_warnings("'\x1b' gives the label away");
  job.set_activity("waiting behind " + std::string(70, 'j'));
  testing::internal::CaptureStderr();
  ProgressDisplay display;
  display.Update(job);
  display.Update(job);
  EXPECT_EQ(
      testing::internal::GetCapturedStderr(),
      "warning: '\\x1b' gives the label away\nwaiting behind\n  " + std::string(70, 'j') + "\n");
}

TEST(Wrapped, BreaksALongWordBetweenCharacters) {
  std::string line;
  for (int i = 0; i < kLineColumns; ++i) line += "é";
  EXPECT_THAT(Wrapped(line), ElementsAre(line));
  EXPECT_THAT(Wrapped(line + "é ok"), ElementsAre(line, "  é ok"));
}

TEST(Probabilities, SurviveExtremeLogits) {
  v1::Classes outputs;
  outputs.add_names("a");
  outputs.add_names("b");
  const std::vector<float> logits = {3e38, -3e38, -1000, -1000, 0, INFINITY};
  EXPECT_THAT(Probabilities(outputs, logits), ElementsAre(1, 0, 0.5, 0.5, 0, 1));
  outputs.set_kind(v1::Classes::KIND_LABELS);
  EXPECT_THAT(Probabilities(outputs, logits), ElementsAre(1, 0, 0, 0, FloatEq(0.5), 1));
}

TEST(Report, WithoutBaselinesOrWarningsStillShows) {
  // As Cleave 0.2.0 stored it.
  const std::string report = R"({"metrics": {"test": {"accuracy": 0.812}}, "classes": [0, 1],
    "counters": {}, "stages": {}, "prediction_seconds": 0, "decisions": [], "recoveries": 0,
    "best_step": 1, "validations": [], "steps": [{"loss": null, "seconds": 1}]})";
  const Answer answer = *DescribeResults("id", report, "out");
  EXPECT_THAT(answer.text, StartsWith("test accuracy  81.20%\nresults  "));
  EXPECT_THAT(answer.json, HasSubstr(R"("baselines":{},"warnings":[])"));
  std::istringstream stream(report);
  EXPECT_THAT(*ReportPage(stream, "cora", ""),
              AllOf(HasSubstr("0.8120"), Not(HasSubstr("<h2>Warn"))));
}

TEST(Report, OfAnEdgeTaskHasItsNameAndSpeaksOfEdges) {
  std::istringstream report(R"({"decisions": [], "recoveries": 0, "best_step": 0, "validations": [],
    "steps": [], "inference": {"strategy": "layerwise", "workers": [
      {"name": "w", "vertices": 9, "loading": 1, "computing": 1, "saving": 1}]}})");
  EXPECT_THAT(*ReportPage(report, "films", "name: <i>\ntask: edge_regression\ntarget: rates\n"),
              AllOf(HasSubstr("<h1>&lt;i&gt;: Cleave inference on films"),
                    HasSubstr("edges of type <b>rates</b>"), Not(HasSubstr("vertices"))));
}

TEST(ConfusionMatrixFigure, ShortensLongNamesInTheMiddle) {
  const std::vector<std::string> classes = {"ééééééééééé and so on, ééééééééé1", "<b>"};
  EXPECT_THAT(ConfusionMatrixFigure("Test", classes, std::vector<int64_t>{3, 1, 0, 0}),
              HasSubstr("ééééééééééé…ééééééééé1 predicted as &lt;b&gt;: 1 (25.0%)"));
}

}  // namespace
}  // namespace cleave
