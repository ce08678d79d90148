#pragma once

// A sampler is one function that picks among a vertex's in-edges, as in NextDoor (Jangda et al.,
// EuroSys 2021). The CPU and GPU builders do the rest. To add one, write a struct with
//
//   kName          its sampler.type
//   kReadsWeights  whether it needs edge weights; it then never gets to pick an edge of weight 0
//   Pick(neighbors, layer, count, picks, warp)
//                  writes the indices of `count` distinct edges that `neighbors` allows, where
//                  `count` is at least one and fewer than it allows
//
// and list it below. Pick must depend on its arguments alone, and avoid arithmetic that a CPU and
// a GPU might round differently. `layer` is keyed by the seed, the step and the layer.
//
// On a GPU, all lanes of a warp run Pick together (common/device/warp.h). A sampler need only pass
// `warp` on: to PickSmallest with a key for each edge, or to Once with any serial code.

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "common/samplers/labor.h"
#include "common/samplers/uniform.h"
#include "common/samplers/weighted.h"

namespace cleave {

using SamplerType = std::variant<UniformSampler, WeightedSampler, LaborSampler>;

// Whether Pick takes time in proportion to the degree, if no edge is excluded. If so, a CPU
// prefetches more of each row, and a GPU gives each row a warp and not just a thread.
template <typename Sampler>
inline constexpr bool kReadsEveryEdge = !std::is_same_v<Sampler, UniformSampler>;

template <typename... Samplers>
std::vector<SamplerType> EachOf(const std::variant<Samplers...>& /*any*/) {
  return {Samplers{}...};
}

inline std::vector<SamplerType> AllSamplers() { return EachOf(SamplerType()); }

inline std::string_view NameOf(const SamplerType& type) {
  return std::visit([](auto sampler) { return decltype(sampler)::kName; }, type);
}

inline bool ReadsWeights(const SamplerType& type) {
  return std::visit([](auto sampler) { return decltype(sampler)::kReadsWeights; }, type);
}

inline SamplerType SamplerNamed(const std::string& name) {
  for (const SamplerType& type : AllSamplers()) {
    if (NameOf(type) == name) return type;
  }
  throw std::invalid_argument("sampler.type '" + name + "' is unknown");
}

}  // namespace cleave
