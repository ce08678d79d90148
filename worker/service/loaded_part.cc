#include "worker/service/loaded_part.h"

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/job/model_file.h"
#include "common/rpc/store_client.h"

namespace cleave {
namespace {

int64_t FeatureBytes(const v1::Assignment& assignment) {
  return assignment.has_memory() ? assignment.memory().feature_bytes() : Room::kUnlimited;
}

bool RanksRows(const v1::Assignment& assignment) {
  return assignment.memory().activation_bytes() > 0;
}

}  // namespace

LoadedPart LoadPart(const v1::Assignment& assignment, const Processor& processor,
                    const std::stop_token& stop) {
  const v1::LayoutKey& layout = assignment.layout();
  StoreClient store(assignment.store(), stop);
  const int own = assignment.rank() % layout.parts();
  const v1::VertexType& type = assignment.dataset().vertex_types(0);
  const RowFormat format{type.feature_width(), static_cast<Precision>(type.feature_precision())};
  const VertexTable vertices = store.ReadVertices(layout, type.count());
  // In-degree stands in for how often a vertex is drawn, which it matches in an undirected graph.
  std::vector<int32_t> heat = vertices.ByRow(vertices.degrees, own);
  LoadedPart part{Labels(processor, vertices, own),
                  RowStore(processor, std::ssize(heat), format,
                           Room::On(processor, FeatureBytes(assignment)), heat)};
  part.features.Rank(RanksRows(assignment) ? std::move(heat) : std::vector<int32_t>());
  store.ReadFeatures(layout, own, vertices, format.bytes(),
                     std::bind_front(&RowStore::Write, &part.features));
  return part;
}

std::string PartVariant(const v1::Assignment& assignment) {
  return absl::StrCat(FeatureBytes(assignment), " ", RanksRows(assignment));
}

std::optional<int64_t> SweepRoom(const v1::Assignment& assignment) {
  if (assignment.memory().sweep_size() == 0) return std::nullopt;
  return assignment.memory().activation_bytes();
}

std::vector<NamedTensor> WeightsIn(const std::string& model) {
  if (model.empty()) return {};
  absl::StatusOr<std::vector<NamedTensor>> tensors = DecodeSafetensors(model);
  ThrowIfFailed(tensors.status());
  return *std::move(tensors);
}

}  // namespace cleave
