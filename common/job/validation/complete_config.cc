#include "common/job/validation/complete_config.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "common/graph/limits.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/layout_names.h"
#include "common/job/recommendations.h"
#include "common/job/time_window.h"
#include "common/job/validation/checks.h"
#include "common/job/validation/sections.h"
#include "common/optimizers/optimizers.h"
#include "common/samplers/samplers.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr int64_t kMaxEpochs = 1'000'000'000;
constexpr int kUsualFanout = 10;
constexpr std::array kThreeHopFanouts = {15, 10, 5};

absl::Status CompleteFanouts(const std::string& key,
                             google::protobuf::RepeatedField<int32_t>& fanouts, int layers) {
  if (fanouts.size() == 1) fanouts.Resize(layers, int32_t{fanouts[0]});
  if (fanouts.size() != layers) {
    return BadInput(key, " has ", fanouts.size(), " entries but model.layers is ", layers,
                    "; give one fanout for each layer, or one for all");
  }
  for (const int fanout : fanouts) {
    if (fanout < kAllNeighbors || fanout > kMaxFanout) {
      return BadInput(key, " has ", fanout, "; each must be from 0 to ", kMaxFanout,
                      ", or -1 for every neighbour");
    }
  }
  return absl::OkStatus();
}

absl::Status CompleteSampler(v1::SamplerConfig& sampler, int layers) {
  if (!sampler.has_type()) sampler.set_type("neighbor");
  std::vector<std::string_view> names;
  for (const SamplerType& type : AllSamplers()) names.push_back(NameOf(type));
  names.emplace_back(kLatestSampler);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("sampler.type", sampler.type(), names));
  if (sampler.has_window() && !ParseTimeWindow(sampler.window())) {
    return BadInput(
        "sampler.window is '", sampler.window(),
        "'; it must be a positive whole number, alone or with s, m, h, d or w, as in 30d");
  }
  if (sampler.has_fanout()) {
    if (!sampler.fanouts().empty()) {
      return BadInput("sampler.fanout and sampler.fanouts are both given; keep one");
    }
    sampler.add_fanouts(sampler.fanout());
    sampler.clear_fanout();
  }
  if (sampler.fanouts().empty()) {
    for (int hop = 0; hop < layers; ++hop) {
      sampler.add_fanouts(layers == std::ssize(kThreeHopFanouts) ? kThreeHopFanouts[hop]
                                                                 : kUsualFanout);
    }
  }
  absl::flat_hash_set<std::string_view> given;
  for (v1::TypeFanouts& own : *sampler.mutable_by_type()) {
    const std::string key = "sampler.by_type." + own.type();
    if (!given.insert(own.type()).second) return BadInput(key, " is given twice");
    CLEAVE_RETURN_IF_ERROR(CompleteFanouts(key, *own.mutable_fanouts(), layers));
  }
  return CompleteFanouts("sampler.fanouts", *sampler.mutable_fanouts(), layers);
}

// These keys are left unset, so that the stored form of a job without them does not depend on them.
absl::Status CheckOptimizer(const v1::TrainConfig& train) {
  if (train.has_schedule()) {
    CLEAVE_RETURN_IF_ERROR(CheckChoice("train.schedule", train.schedule(),
                                       {RateSchedule::kNames.begin(), RateSchedule::kNames.end()}));
  }
  CLEAVE_RETURN_IF_ERROR(CheckRange("train.warmup_steps", train.warmup_steps(), 0));
  CLEAVE_RETURN_IF_ERROR(CheckRate("train.clip_norm", train.clip_norm()));
  if (train.has_clip_norm() && train.clip_norm() == 0) {
    return BadInput("train.clip_norm is 0, which would clear every gradient; leave the key out");
  }
  if (!train.has_optimizer()) return absl::OkStatus();
  std::vector<std::string_view> names;
  for (const OptimizerType& type : AllOptimizers()) names.push_back(NameOf(type));
  return CheckChoice("train.optimizer", train.optimizer(), names);
}

absl::Status CompleteTraining(v1::TrainConfig& train) {
  if (!train.has_epochs()) train.set_epochs(10);
  if (!train.has_batch_size()) train.set_batch_size(1024);
  if (!train.has_lr()) train.set_lr(0.003);
  if (!train.has_weight_decay()) train.set_weight_decay(0);
  if (!train.has_seed()) train.set_seed(0);
  CLEAVE_RETURN_IF_ERROR(CheckRange("train.epochs", train.epochs(), 0, kMaxEpochs));
  CLEAVE_RETURN_IF_ERROR(CheckRange("train.batch_size", train.batch_size(), 1));
  CLEAVE_RETURN_IF_ERROR(CheckRate("train.lr", train.lr()));
  CLEAVE_RETURN_IF_ERROR(CheckRate("train.weight_decay", train.weight_decay()));
  CLEAVE_RETURN_IF_ERROR(CheckRange("train.max_steps", train.max_steps(), 0));
  if (train.has_checkpoint_every()) {
    CLEAVE_RETURN_IF_ERROR(CheckRange("train.checkpoint_every", train.checkpoint_every(), 1));
  }
  if (!train.has_checkpoint_seconds()) train.set_checkpoint_seconds(60);
  CLEAVE_RETURN_IF_ERROR(CheckRange("train.checkpoint_seconds", train.checkpoint_seconds(), 0));
  if (!train.has_precision()) train.set_precision("fp32");
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("train.precision", train.precision(), {"fp32", "tf32", "bf16"}));
  CLEAVE_RETURN_IF_ERROR(CheckOptimizer(train));
  return CheckRange("train.patience", train.patience(), 0);
}

absl::Status CompleteLayout(v1::ParallelConfig& parallel) {
  if (!parallel.has_partitioner()) parallel.set_partitioner(kDefaultPartitioner);
  if (!parallel.has_balance()) parallel.set_balance("vertices");
  if (!parallel.has_order()) parallel.set_order(kNativeOrder);
  const bool embeds = parallel.partitioner() == kEmbedPart || parallel.order() == kEmbedPart;
  if (!parallel.has_repartition()) parallel.set_repartition(embeds ? 1 : 0);
  if (!NamesStoredLayout(parallel.partitioner())) {
    CLEAVE_RETURN_IF_ERROR(
        CheckChoice("parallel.partitioner", parallel.partitioner(), Partitioners()));
  }
  if (!NamesStoredLayout(parallel.order())) {
    CLEAVE_RETURN_IF_ERROR(CheckChoice("parallel.order", parallel.order(), Orders()));
  }
  CLEAVE_RETURN_IF_ERROR(CheckChoice("parallel.balance", parallel.balance(), Balances()));
  if (embeds && parallel.repartition() == 0) {
    return BadInput("embedpart needs the job's embeddings, but parallel.repartition is 0");
  }
  return CheckRange("parallel.repartition", parallel.repartition(), 0, kMaxEpochs);
}

absl::Status CompleteParallel(v1::ParallelConfig& parallel) {
  if (!parallel.has_workers()) parallel.set_workers(1);
  CLEAVE_RETURN_IF_ERROR(CheckRange("parallel.workers", parallel.workers(), 1, kMaxWorkers));
  if (!parallel.has_min_workers()) parallel.set_min_workers(1);
  CLEAVE_RETURN_IF_ERROR(
      CheckRange("parallel.min_workers", parallel.min_workers(), 1, parallel.workers()));
  CLEAVE_RETURN_IF_ERROR(CompleteLayout(parallel));
  if (!parallel.has_shares()) parallel.set_shares("auto");
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("parallel.shares", parallel.shares(), {"auto", "even", "adaptive"}));
  if (parallel.has_exchange_precision()) {
    CLEAVE_RETURN_IF_ERROR(CheckChoice("parallel.exchange_precision", parallel.exchange_precision(),
                                       {"fp32", "bf16"}));
  }
  if (!parallel.has_mode() && !parallel.has_replicas()) parallel.set_mode("split");
  if (parallel.has_mode()) {
    CLEAVE_RETURN_IF_ERROR(
        CheckChoice("parallel.mode", parallel.mode(), {"split", "data", "auto"}));
  }
  if (!parallel.has_replicas()) return absl::OkStatus();
  if (parallel.replicas() < 1 || parallel.workers() % parallel.replicas() != 0) {
    return BadInput("parallel.replicas is ", parallel.replicas(),
                    "; it must divide parallel.workers, which is ", parallel.workers());
  }
  // Replicas are the general form, of which the modes are the two ends.
  parallel.clear_mode();
  return absl::OkStatus();
}

absl::Status CompleteInference(v1::JobConfig& config) {
  v1::InferConfig& infer = *config.mutable_infer();
  if (!infer.has_strategy()) infer.set_strategy("auto");
  if (!infer.has_embeddings()) infer.set_embeddings("hidden");
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("infer.strategy", infer.strategy(), {"auto", "halo", "layerwise"}));
  CLEAVE_RETURN_IF_ERROR(CheckChoice("infer.embeddings", infer.embeddings(), {"hidden", "none"}));
  if (infer.strategy() == "halo" && PredictsEdgeLabels(config)) {
    return BadInput("infer.strategy is 'halo', but an edge task goes a layer at a time");
  }
  if (Recommends(config)) CLEAVE_RETURN_IF_ERROR(CompleteRecommend(config));
  if (infer.has_parts())
    CLEAVE_RETURN_IF_ERROR(CheckRange("infer.parts", infer.parts(), 1, kMaxWorkers));
  if (config.train().epochs() != 0) {
    return BadInput("train.epochs is ", config.train().epochs(),
                    ", but a job with 'infer' trains nothing");
  }
  config.mutable_train()->set_epochs(0);
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  // The usual defaults suit training's batches, which touch a little of the graph at a time.
  if (!parallel.has_order()) parallel.set_order("propagation");
  if (!parallel.has_partitioner()) parallel.set_partitioner("multilevel");
  if (NeedsEmbeddings(config) || parallel.repartition() > 0 ||
      NamesStoredLayout(parallel.partitioner()) || NamesStoredLayout(parallel.order())) {
    return BadInput("a job with 'infer' cannot use embedpart or parallel.repartition");
  }
  return absl::OkStatus();
}

absl::Status CheckJobName(std::string_view name) {
  constexpr size_t kMostNameBytes = 200;
  if (name.size() <= kMostNameBytes && std::ranges::none_of(name, absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return BadInput("name must be one line of at most ", kMostNameBytes, " bytes");
}

}  // namespace

absl::StatusOr<v1::JobConfig> CompleteJobConfig(v1::JobConfig config) {
  CLEAVE_RETURN_IF_ERROR(CheckJobName(config.name()));
  CLEAVE_RETURN_IF_ERROR(CompleteTask(config));
  if (IsInference(config)) CLEAVE_RETURN_IF_ERROR(CompleteInference(config));
  if (const int hops = StatedHops(config.sampler()); hops > 0 && !config.model().has_layers()) {
    config.mutable_model()->set_layers(hops);
  }
  CLEAVE_RETURN_IF_ERROR(CompleteModel(*config.mutable_model()));
  CLEAVE_RETURN_IF_ERROR(CompleteSampler(*config.mutable_sampler(), config.model().layers()));
  CLEAVE_RETURN_IF_ERROR(CompleteTraining(*config.mutable_train()));
  if (config.train().has_patience() && config.eval().every() == 0) {
    return BadInput("train.patience needs validation, but eval.every is 0");
  }
  CLEAVE_RETURN_IF_ERROR(CompleteParallel(*config.mutable_parallel()));
  if (config.resources().has_memory()) {
    CLEAVE_RETURN_IF_ERROR(ParseByteSize("resources.memory", config.resources().memory()).status());
  } else {
    config.clear_resources();
  }
  return config;
}

}  // namespace cleave
