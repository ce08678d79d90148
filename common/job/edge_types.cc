#include "common/job/edge_types.h"

#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"

namespace cleave {

std::vector<int> ReverseTypes(const v1::Dataset& dataset) {
  using NameAndEnds = std::tuple<std::string_view, int32_t, int32_t>;
  absl::flat_hash_map<NameAndEnds, int> types;
  for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
    types.emplace(NameAndEnds(edges.name(), edges.from(), edges.to()), type++);
  }
  std::vector<int> reverses(dataset.edge_types_size(), -1);
  // "rev_a" may lie between "a" and "rev_rev_a", and then takes the one that is listed first.
  const auto note = [&](int type, int reverse) {
    if (reverses[type] < 0 || reverse < reverses[type]) reverses[type] = reverse;
  };
  for (int type = 0; type < dataset.edge_types_size(); ++type) {
    const v1::EdgeType& given = dataset.edge_types(type);
    if (!given.undirected()) continue;
    const std::string name = given.name().empty() ? "" : "rev_" + given.name();
    const auto added = types.find(NameAndEnds(name, given.to(), given.from()));
    if (added == types.end()) continue;
    note(type, added->second);
    note(added->second, type);
  }
  return reverses;
}

bool IsAddedReverse(const v1::Dataset& dataset, int type, int reverse) {
  if (reverse < 0 || reverse == type) return false;
  const v1::EdgeType& own = dataset.edge_types(type);
  const v1::EdgeType& other = dataset.edge_types(reverse);
  return own.name().empty() ? !own.undirected() : own.name() == "rev_" + other.name();
}

std::vector<int32_t> FanoutsAt(const v1::SamplerConfig& sampler, const v1::Dataset& dataset,
                               int hop) {
  absl::flat_hash_map<std::string_view, int32_t> stated;
  for (const v1::TypeFanouts& own : sampler.by_type()) stated.emplace(own.type(), own.fanouts(hop));
  std::vector<int32_t> fanouts;
  for (const v1::EdgeType& edges : dataset.edge_types()) {
    const auto own = stated.find(edges.name());
    fanouts.push_back(own == stated.end() ? sampler.fanouts(hop) : own->second);
  }
  return fanouts;
}

absl::flat_hash_set<std::string_view> EdgeTypeNames(const v1::Dataset& dataset) {
  absl::flat_hash_set<std::string_view> names;
  for (const v1::EdgeType& edges : dataset.edge_types()) names.insert(edges.name());
  return names;
}

}  // namespace cleave
