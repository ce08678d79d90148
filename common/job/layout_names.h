#pragma once

// The names of partitioners and vertex orders, and of the layouts that they give. A layout is an
// owner for each vertex and an order within each part. planning/layout_choice.h chooses a job's.

#include <string>
#include <string_view>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

inline constexpr char kDefaultPartitioner[] = "presample";
inline constexpr char kNativeOrder[] = "native";
// As a partitioner and as an order, it needs a model's embeddings. Followed by a colon and the id
// of the job that gave them, it names the stored layout that they led to.
inline constexpr char kEmbedPart[] = "embedpart";

// The values of parallel.partitioner: the vertex partitioners, and then the edge partitioners.
std::vector<std::string_view> Partitioners();
std::vector<std::string_view> EdgePartitioners();
std::vector<std::string_view> Orders();
std::vector<std::string_view> Balances();

// Whether `method` is kEmbedPart with a job's id.
bool NamesStoredLayout(std::string_view method);
// Whether the partitioner or the order is kEmbedPart itself, which has yet to be computed.
bool NeedsEmbeddings(const v1::JobConfig& config);
// The job whose layout this one considers moving to when it repartitions.
v1::JobConfig WithEmbedPart(v1::JobConfig config);
// The job with kEmbedPart replaced by the name of the layout that `job_id`'s embeddings lead to.
v1::JobConfig WithLayoutOfJob(v1::JobConfig config, const std::string& job_id);

// For a key with slices, the stored layout whose parts those slices are. Any other is unchanged.
v1::LayoutKey StoredKey(v1::LayoutKey key);
// Whether it is one part in stable-id order, which is neither computed nor stored.
inline bool IsImplied(const v1::LayoutKey& key) { return key.parts() == 1 && key.order().empty(); }

}  // namespace cleave
