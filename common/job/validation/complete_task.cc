#include <algorithm>
#include <string_view>
#include <vector>

#include "common/graph/limits.h"
#include "common/graph/metric_names.h"
#include "common/job/job_config.h"
#include "common/job/tasks.h"
#include "common/job/validation/checks.h"
#include "common/job/validation/sections.h"

namespace cleave {
namespace {

constexpr int64_t kUsualScoredEdges = 50'000;
constexpr int64_t kMaxScoredEdges = 10'000'000;

// The choices for eval.metric. The first is the default.
std::vector<std::string_view> MetricsOf(const v1::JobConfig& config) {
  std::vector<std::string_view> metrics = TraitsOf(TaskOf(config)).metrics;
  // Any other K may be given too.
  if (PredictsLinks(config)) metrics.insert(metrics.end(), {"recall_at_10", "ndcg_at_10"});
  if (config.link().negatives() == kAllNegatives) {
    // A softmax over every vertex trains for the answer's rank among them, so MRR goes first.
    std::ranges::rotate(metrics, std::ranges::find(metrics, metric::kMrr));
  }
  return metrics;
}

absl::Status CompleteLinkLoss(v1::LinkConfig& link) {
  if (link.has_loss()) {
    CLEAVE_RETURN_IF_ERROR(CheckChoice("link.loss", link.loss(), {"logistic", "softmax", "bpr"}));
  }
  const bool shared = link.has_loss() && link.loss() != "logistic";
  if (!link.has_negatives()) link.set_negatives(shared ? kUsualSharedNegatives : 1);
  if (link.negatives() == kAllNegatives) {
    if (!link.has_loss() || link.loss() == "softmax") return absl::OkStatus();
    return BadInput("link.negatives is -1, which is for the loss softmax, and link.loss is ",
                    link.loss());
  }
  const int most = shared ? kMaxSharedNegatives : kMaxFanout;
  if (link.negatives() >= 1 && link.negatives() <= most) return absl::OkStatus();
  return BadInput("link.negatives is ", link.negatives(), "; it must be from 1 to ", most,
                  ", or -1 for every vertex");
}

absl::Status CompleteLinks(v1::JobConfig& config) {
  if (config.has_target()) {
    return BadInput("target is for vertex and edge tasks; link prediction has link.edge_types");
  }
  v1::LinkConfig& link = *config.mutable_link();
  if (!link.has_decoder()) link.set_decoder("dot");
  if (!config.eval().has_max_edges()) config.mutable_eval()->set_max_edges(kUsualScoredEdges);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("link.decoder", link.decoder(), {"dot", "distmult"}));
  CLEAVE_RETURN_IF_ERROR(CompleteLinkLoss(link));
  if (config.sampler().has_temporal()) {
    return BadInput("sampler.temporal is for vertex and edge tasks; links have link.temporal");
  }
  return CheckRange("eval.max_edges", config.eval().max_edges(), 1, kMaxScoredEdges);
}

absl::Status CheckClassWeights(const v1::JobConfig& config) {
  const v1::TrainConfig& train = config.train();
  if (train.class_weights().empty() && !train.balanced()) return absl::OkStatus();
  if (!TraitsOf(TaskOf(config)).takes_class_weights) {
    return BadInput("train.class_weights and train.balanced are for classes, and the task is ",
                    config.task());
  }
  if (!train.class_weights().empty() && train.balanced()) {
    return BadInput("train.class_weights and train.balanced are both given; keep one");
  }
  if (!train.balanced() &&
      std::ranges::count(train.class_weights(), 0) == train.class_weights_size()) {
    return BadInput("train.class_weights are all 0");
  }
  for (const double weight : train.class_weights()) {
    CLEAVE_RETURN_IF_ERROR(CheckRate("one of train.class_weights", weight));
  }
  return absl::OkStatus();
}

absl::Status CheckRegressionLoss(const v1::JobConfig& config) {
  if (!config.train().has_loss()) return absl::OkStatus();
  if (TraitsOf(TaskOf(config)).outputs != OutputKind::kQuantities) {
    return BadInput("train.loss is for regression, and the task is ", config.task(),
                    PredictsLinks(config) ? ", which has link.loss" : "");
  }
  return CheckChoice("train.loss", config.train().loss(), {"squared", "absolute"});
}

}  // namespace

absl::Status CompleteTask(v1::JobConfig& config) {
  std::vector<std::string_view> tasks;
  for (const TaskTraits& task : AllTasks()) tasks.push_back(task.name);
  if (!config.has_task()) config.set_task(tasks.front());
  CLEAVE_RETURN_IF_ERROR(CheckChoice("task", config.task(), tasks));
  if (PredictsLinks(config)) {
    CLEAVE_RETURN_IF_ERROR(CompleteLinks(config));
  } else if (config.has_link() || config.eval().has_max_edges()) {
    return BadInput(config.has_link() ? "link" : "eval.max_edges",
                    " is for the task link_prediction, and the task is ", config.task());
  }
  if (PredictsEdgeLabels(config)) {
    if (!config.model().has_edge_labels()) config.mutable_model()->set_edge_labels(true);
  } else if (config.model().edge_labels()) {
    return BadInput("model.edge_labels is for edge tasks, and the task is ", config.task());
  }
  v1::EvalConfig& eval = *config.mutable_eval();
  if (!eval.has_every()) eval.set_every(1);
  const std::vector<std::string_view> metrics = MetricsOf(config);
  if (!eval.has_metric()) eval.set_metric(metrics.front());
  CLEAVE_RETURN_IF_ERROR(CheckRange("eval.every", eval.every(), 0));
  if (!PredictsLinks(config) || metric::TopCountOf(eval.metric()) == 0) {
    CLEAVE_RETURN_IF_ERROR(CheckChoice("eval.metric", eval.metric(), metrics));
  }
  CLEAVE_RETURN_IF_ERROR(CheckRegressionLoss(config));
  return CheckClassWeights(config);
}

}  // namespace cleave
