#pragma once

// Which layout a job uses. Everything here that takes a job takes a complete one.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cleave/v1/layout.pb.h"

namespace cleave {

inline constexpr char kDefaultPartitioner[] = "presample";
inline constexpr char kNativeOrder[] = "native";
// As a partitioner and as an order, it needs a model's embeddings. Followed by a colon and the id
// of the job that gave them, it names the layout that they led to.
inline constexpr char kEmbedPart[] = "embedpart";

// Vertex partitioners, and then the edge partitioners.
std::vector<std::string_view> Partitioners();
std::vector<std::string_view> EdgePartitioners();
std::vector<std::string_view> Orders();
std::vector<std::string_view> Balances();

// Whether `method` is kEmbedPart with a job's id.
bool NamesStoredLayout(std::string_view method);
bool NeedsEmbeddings(const v1::JobConfig& config);
// The job whose layout this one considers moving to.
v1::JobConfig WithEmbedPart(v1::JobConfig config);
// Replaces kEmbedPart by the name of the layout that this job's embeddings lead to.
void NameAfter(const std::string& job_id, v1::JobConfig& config);

v1::LayoutKey LayoutKeyOf(const v1::JobConfig& config, const v1::Dataset& dataset);
// The layout that one with slices is made of, and any other as it is.
v1::LayoutKey StoredKey(v1::LayoutKey key);
// One part in stable-id order, which is neither computed nor stored.
inline bool IsImplied(const v1::LayoutKey& key) { return key.parts() == 1 && key.order().empty(); }

// Replaces methods that a sampler could not run within the job's budget, and says so for people.
std::vector<std::string> FitLayoutToBudget(v1::JobConfig& config, const v1::Dataset& dataset);

// What a sampler takes to compute any layout with the graph in memory.
int64_t LayoutBytes(const v1::JobConfig& config, const v1::Dataset& dataset);

// For a job that has been fitted: the bytes of edges that a sampler may hold while it pages the
// rest, or 0 if it need not page.
int64_t LayoutRoom(const v1::JobConfig& config, const v1::Dataset& dataset);

// Whether the steps after `step` would save more by moving from one layout to another than the move
// costs. It rests on sizes alone, so a job that is run again decides the same.
v1::Repartition WeighMove(const v1::JobConfig& config, const v1::Dataset& dataset, int64_t step,
                          const v1::Traffic& from, const v1::Traffic& to);

}  // namespace cleave
