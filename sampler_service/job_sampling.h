#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "common/rpc/graph_reader.h"
#include "sampler_service/sampler.h"

namespace cleave {

// What a sampler makes of an assignment, which must outlive this. Failures throw.
class JobSampling {
 public:
  JobSampling(const v1::Assignment& assignment, const std::stop_token& stop);

  GraphPart LoadPart(const Processor& processor);
  // All that LoadPart depends on beyond the layout and the part.
  std::string Variant() const;
  SamplerOptions Options();

 private:
  PartOptions OptionsOfPart() const;
  // Where the store's degrees count edges that the job holds out, or leave out their weights.
  void Recount(VertexTable& vertices);

  const v1::Assignment& assignment_;
  const v1::JobConfig& config_;
  const v1::Dataset& dataset_;
  StoreClient store_;
  GraphReader graph_;
  std::optional<EdgeSplit> split_;  // If links are trained.
};

}  // namespace cleave
