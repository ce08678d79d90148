#pragma once

// A job, compiled for one dataset. v1::JobConfig is the job as a user writes it and as it is
// stored: strings, with keys that may be absent. JobPlan is what the engine runs: typed, with
// everything that follows from the job and the dataset worked out once.
//
// A job passes through the folders of common/job in this order:
//
//   validation/    completes the config, and checks it alone and against the dataset
//   CompileJob     makes the plan
//   planning/      chooses what the job left open: defaults, mode, layout and memory
//   model_files/   reads weights and checks them against the plan
//
// A worker or a sampler compiles the plan of an assignment (CompileAssignment) and passes it down
// by const reference. A plan refers to neither the config nor the dataset, and any thread may read
// it. Code that has no dataset yet asks job_config.h.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/edge_columns.h"
#include "common/graph/precision.h"
#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/tasks.h"
#include "common/model/embedding_options.h"
#include "common/model/model_options.h"
#include "common/optimizers/optimizers.h"
#include "common/samplers/samplers.h"

namespace cleave {

// The size of the dataset, over all types.
struct GraphSize {
  int64_t vertices = 0;
  int64_t edges = 0;
  int vertex_types = 0;
  int edge_types = 0;
  int64_t table_targets = 0;  // The rows of its tables of targets.
};

// A vertex's input row is its learned embedding, if it has one, and then its encoded features. The
// rest of the row is zero.
struct InputPlan {
  Precision precision = Precision::kFp32;  // In which workers hold the rows.
  std::vector<int64_t> learned_widths;     // By vertex type; 0 if it learns no embedding.
  EmbeddingOptions embeddings;
  // By vertex type. Where types differ in width and one matrix must read them all, each has columns
  // of its own, which amounts to a matrix for each type.
  std::vector<int64_t> first_feature_columns;
  int64_t width = 0;
};

// What each edge adds to its message: its encoded features, and then in an edge task its label, if
// that is a training edge's. A label takes one input for each class, or a flag and the scaled
// value. An undirected type has two such places, of which added reverses use the second.
struct EdgeInputPlan {
  // An edge task's decoder also gets a summary of the training labels at each end of an edge, for
  // each direction: a count, and the mean of each output.
  static constexpr int64_t kSummaries = 4;

  int64_t width() const { return features + label_places * label_width; }
  int64_t summaries_width() const { return summary_width * kSummaries; }

  int64_t features = 0;
  // These three are 0 unless labels are inputs.
  int64_t label_width = 0;
  int64_t label_places = 0;
  int64_t summary_width = 0;
};

// How neighbourhoods are sampled. Hops count from the targets outward.
struct SamplingPlan {
  // Whether the sampler tells a vertex's edges apart, by type, weight or time. Each edge type then
  // has a fanout of its own.
  bool selective() const { return !fanouts_by_type.empty(); }

  SamplerType sampler;
  std::vector<int32_t> fanouts;                       // By hop.
  std::vector<std::vector<int32_t>> fanouts_by_type;  // By hop, then by edge type; or empty.
  // By hop: the most edges that one vertex samples over all edge types, or kAllNeighbors.
  std::vector<int64_t> total_fanouts;
  // What a sampler must load, for itself or for the model.
  EdgeColumnSet edge_columns;
  // These three are as a sampler's TimeOptions.
  bool temporal = false;
  bool latest = false;
  int64_t window = 0;
};

// The optimiser and its schedule. An inference job has no steps.
struct TrainingPlan {
  int64_t targets = 0;     // Training vertices, or the expected count of training edges.
  int64_t batch_size = 0;  // Targets in a step, over all workers.
  int64_t steps_per_epoch = 0;
  int64_t steps = 0;  // In all, unless the job stops early.
  OptimizerOptions optimizer;
  std::vector<double> class_weights;  // Empty if the job gives none.
  bool balances_classes = false;      // Weights follow from how rare each class is.
  bool absolute_loss = false;         // A regression's loss, in place of the squared error.
  int64_t steps_per_checkpoint = 0;   // Each of these two is 0 for never.
  int64_t seconds_per_checkpoint = 0;
};

struct EvaluationPlan {
  int64_t epochs_per_validation = 0;  // 0 means no evaluation and no predictions.
  std::string metric;                 // The report's key for what picks the best validation.
  std::optional<int64_t> patience;    // Absent if the job never stops early.
};

// Each replica splits the graph into `parts`, one for each of its workers.
struct ParallelPlan {
  int replicas() const { return workers / parts; }

  int workers = 1;
  int parts = 1;
  bool balances_edges = false;     // Parts have even shares of the edges, and not of the vertices.
  bool reorders = false;           // A part's vertices are not in the order of their ids.
  bool random_partition = false;   // Vertices are placed by a hash, without regard for edges.
  int64_t repartition_epochs = 0;  // After which the job considers a new layout; 0 for never.
  bool exchanges_bf16 = false;     // Whether training rounds the rows that it sends.
};

struct JobPlan {
  bool trains() const { return purpose == JobPurpose::kTraining; }
  bool infers() const { return purpose == JobPurpose::kInference; }
  // Whether its batches are of edges: links, or an edge task's.
  bool trains_links() const { return trains() && links.has_value(); }
  bool predicts_links() const { return task == TaskKind::kLinkPrediction; }
  bool labels_edges() const { return TraitsOf(task).labels_edges; }
  // The vertex type or the edge type that has the labels; -1 for links.
  int target() const { return links ? links->labelled_type : target_type; }
  // Whether a step must be computed at once and by one replica.
  bool needs_whole_batches() const { return model.learns_inputs || model.HasBatchNorm(); }

  JobPurpose purpose = JobPurpose::kTraining;
  TaskKind task = TaskKind::kClassification;
  int target_type = -1;           // The type of the vertices to predict; -1 with `links`.
  bool has_target_table = false;  // Whether results have a row for each of the dataset's targets.
  std::optional<LinkPlan> links;  // Present for link prediction and for edge tasks.
  int64_t seed = 0;
  GraphSize graph;
  InputPlan inputs;
  EdgeInputPlan edge_inputs;
  ModelOptions model;
  // Of the embedding in a vertex's results, which follows any named outputs. 0 if there is none.
  int64_t embedding_width = 0;
  SamplingPlan sampling;
  TrainingPlan training;
  EvaluationPlan evaluation;
  ParallelPlan parallel;
  int64_t memory_budget = 0;  // Bytes for each daemon; 0 if the job states no limit.
};

// Whether each target sees only the graph as it was at its own time. `config` may be incomplete.
bool IsTemporal(const v1::JobConfig& config, const v1::Dataset& dataset);

// `config` must be complete, and the pair must pass CheckTargets. For inference, `dataset` has the
// model's outputs. It takes time in proportion to the dataset's types and columns, and reads no
// data.
JobPlan CompileJob(const v1::JobConfig& config, const v1::Dataset& dataset);

}  // namespace cleave
