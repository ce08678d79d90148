#include "graph_store/import/import_budget.h"

#include "common/job/byte_size.h"
#include "common/status.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {
namespace {

// Messages in flight, and the block of each array and spool that is being filled.
constexpr int64_t kFixedBytes = 24 << 20;
// An id, a place in an index, a label and a split. Ids are there twice while their array grows.
constexpr int64_t kVertexBytes = 28;

}  // namespace

absl::Status ImportBudget::Check(const ImportSize& size) const {
  const int64_t held = kVertexBytes * size.vertices + size.target_bytes +
                       2 * (size.text_bytes + size.further_split_bytes + size.time_bytes);
  const int64_t needed =
      std::max(kFixedBytes + held, kFeatureDivisor * BucketPlan::LeastMemory(size.feature_bytes));
  if (limit_ == 0 || needed <= limit_) return absl::OkStatus();
  return BadInput(
      "the import needs at least ", FormatByteSize(needed), " of memory",
      size.vertices == 0 ? "" : absl::StrCat(" for ", size.vertices, " vertices"),
      ", but its budget is ",
      limit_ % (1 << 20) == 0 ? absl::StrCat(limit_ >> 20, "MiB") : absl::StrCat(limit_, " bytes"),
      "; raise --memory or resources.memory");
}

}  // namespace cleave::store
