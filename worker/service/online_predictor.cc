#include "worker/service/online_predictor.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/job/byte_size.h"
#include "common/job/planning/memory_plan.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

// Whether a batch's halo fits `budget`, of which 0 is no limit. Throws if a single vertex's does
// not, since that cannot be halved.
bool HaloFits(const JobPlan& job, int64_t budget, const Batch& batch) {
  v1::Halo halo;
  halo.add_vertices(batch.targets());
  for (int layer = job.model.layers - 1; layer >= 0; --layer) {
    halo.add_edges(batch.Of(layer).sources.size());
    halo.add_vertices(batch.Of(layer).source_count());
  }
  const int64_t bytes = HaloBytes(job, halo);
  if (budget == 0 || bytes <= budget) return true;
  if (batch.targets() > 1) return false;
  throw std::invalid_argument(absl::StrCat(
      "one of these vertices depends on ", *halo.vertices().rbegin(),
      " others, which need an estimated ", FormatByteSize(bytes), ", and the worker has ",
      FormatByteSize(budget), " for that; use 'cleave infer', which goes a layer at a time"));
}

std::unique_ptr<PythonModules> ModulesOf(const JobPlan& job, const PythonOptions& python,
                                         const Processor& processor, Collectives& alone,
                                         const std::stop_token& stop) {
  if (job.model.Modules().empty()) return nullptr;
  auto modules = std::make_unique<PythonModules>(python, job.model, processor, /*trains=*/false);
  modules->Await(alone, /*has_micro_batches=*/false, stop);
  return modules;
}

}  // namespace

OnlinePredictor::OnlinePredictor(const v1::Assignment& assignment, const JobPlan& job,
                                 const std::string& weights, const Processor& processor,
                                 const PythonOptions& python, std::shared_ptr<BatchSource> batches,
                                 std::shared_ptr<LoadedPart> part, const std::stop_token& stop)
    : job_id_(assignment.attempt().job_id()),
      batches_(std::move(batches)),
      part_(std::move(part)),
      device_(MakeDevice(processor)),
      alone_({}, *device_, nullptr, {}),
      edges_(LoadEdges(assignment, job, processor, stop)),
      modules_(ModulesOf(job, python, processor, alone_, stop)),
      model_(assignment, job, weights, *device_, alone_, *part_, *batches_,
             {edges_.table_or_null(), modules_.get()}, edges_.timeline_or_null()) {}

void OnlinePredictor::Predict(const v1::Assignment& assignment, const JobPlan& job,
                              std::span<const int32_t> vertices, std::string& rows,
                              const std::stop_token& stop) {
  if (modules_ != nullptr) modules_->StopOn(stop);
  const auto append = [&](std::span<const int64_t> /*vertices*/, std::span<const float> values) {
    rows.append(AsBytes(values));
  };
  model_.inference().ComputeWithHalo(
      vertices, [&](const TargetOutputs& outputs) { model_.ToHost(outputs, append); },
      [&](const Batch& batch) { return HaloFits(job, assignment.memory().halo_bytes(), batch); });
}

}  // namespace cleave
