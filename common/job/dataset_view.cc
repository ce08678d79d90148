#include "common/job/dataset_view.h"

#include "absl/strings/str_cat.h"
#include "common/job/edge_types.h"

namespace cleave {
namespace {

template <typename Types>
std::string ListNames(const Types& types) {
  constexpr int kMost = 12;
  std::string names;
  for (int i = 0; i < std::min(types.size(), kMost); ++i) {
    absl::StrAppend(&names, i > 0 ? ", '" : "'", types[i].name(), "'");
  }
  return types.size() > kMost ? names + ", ..." : names;
}

}  // namespace

int64_t FirstVertex(const v1::Dataset& dataset, int type) {
  int64_t count = 0;
  for (int earlier = 0; earlier < type; ++earlier) count += dataset.vertex_types(earlier).count();
  return count;
}

GraphTypes TypesOf(const v1::Dataset& dataset) {
  GraphTypes types{{0}};
  for (const v1::VertexType& type : dataset.vertex_types()) {
    types.starts.push_back(static_cast<int32_t>(types.starts.back() + type.count()));
  }
  const std::vector<int> reverses = ReverseTypes(dataset);
  for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
    const int reverse = reverses[type];
    const int own_reverse = edges.from() == edges.to() ? type : -1;
    types.relations.push_back({edges.from(), edges.to(), reverse >= 0 ? reverse : own_reverse,
                               reverse >= 0, IsAddedReverse(dataset, type, reverse), edges.timed(),
                               dataset.vertex_types(edges.from()).timed()});
    ++type;
  }
  return types;
}

std::vector<std::string> IdDigests(const v1::Dataset& dataset, int type) {
  const v1::VertexType& own = dataset.vertex_types(type);
  if (own.id_digests().empty()) return {absl::StrCat(own.count(), ":", dataset.created_unix_ms())};
  return {own.id_digests().begin(), own.id_digests().end()};
}

std::string ListVertexTypes(const v1::Dataset& dataset) {
  return ListNames(dataset.vertex_types());
}

std::string ListEdgeTypes(const v1::Dataset& dataset) { return ListNames(dataset.edge_types()); }

}  // namespace cleave
