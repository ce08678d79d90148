#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "common/job/job_plan.h"
#include "common/rpc/graph_reader.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/sampler_options.h"

namespace cleave {

// All that a loaded GraphPart depends on, besides the dataset, the layout and the part. Attempts
// with equal variants share one.
struct GraphPartVariant {
  bool operator==(const GraphPartVariant&) const = default;

  bool replaces_self_loops;
  bool degree_normalized;
  bool edge_weights;
  EdgeColumnSet columns;
  int target_type;
  std::string memory_plan;  // Serialized, like `link_config`, since messages have no operator==.
  // These decide which edges link prediction leaves out.
  bool has_edge_split;
  bool has_encoders;
  int64_t trained_before;
  std::string link_config;
  int labelled_edge_type;
  bool temporal;
  bool shares_history;
};

// Translates an assignment into the sampler's terms, reading what it needs from the store. It is
// used while an attempt starts, by one thread. Failures throw.
class JobSampling {
 public:
  // `job` is the assignment's plan. Both must outlive this.
  JobSampling(const v1::Assignment& assignment, const JobPlan& job, const std::stop_token& stop);

  GraphPartVariant Variant() const;
  GraphPart LoadPart(const Processor& device);
  SamplerOptions Options();

 private:
  PartOptions OptionsOfPart() const;
  // Corrects the store's degrees where they count edges that the job leaves out, and sums their
  // weights if the model needs that.
  void RecountDegrees(VertexTable& vertices);
  void ReadEdges(const VertexTable& vertices, const PartOptions& options, const TakeTopology& take);
  LinkOptions ReadLinkOptions();
  TimeOptions ReadTimeOptions();

  const v1::Assignment& assignment_;
  const JobPlan& job_;
  const v1::Dataset& dataset_;
  StoreClient store_;
  GraphReader graph_;
  std::optional<EdgeSplit> split_;  // Absent if every stored edge may carry messages.
};

}  // namespace cleave
