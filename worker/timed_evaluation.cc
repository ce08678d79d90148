#include "worker/timed_evaluation.h"

#include <algorithm>
#include <numeric>

namespace cleave {

void TimedEvaluation::ForEachBatch(std::span<const TimedVertex> wanted, bool hides_held_out,
                                   const TakeBatch& take) {
  const ProcessGroupOptions& group = collectives_.options();
  const int64_t replicas = group.workers / group.parts;
  const int64_t replica = group.rank / group.parts;
  // In the order of time, so that targets with one cut-off share their rows.
  std::vector<int32_t> order(wanted.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t index) { return wanted[index]; });
  std::vector<int32_t> indices;
  std::vector<TimedVertex> own;
  for (std::span<const int32_t> left = order; !left.empty();) {
    const int64_t count = std::min(targets_at_once_, std::ssize(left));
    indices.clear();
    own.clear();
    for (int64_t i = count * replica / replicas; i < count * (replica + 1) / replicas; ++i) {
      if (timeline_.owners.at(wanted[left[i]].vertex) != group.rank % group.parts) continue;
      indices.push_back(left[i]);
      own.push_back(wanted[left[i]]);
    }
    left = left.subspan(count);
    batches_.BuildAtTimes(own, hides_held_out, batch_);
    take(batch_, indices);
    AdaptToBatch(count);
  }
}

void TimedEvaluation::AdaptToBatch(int64_t targets) {
  // They travel to the sampler in one message.
  constexpr int64_t kMostTargets = 1 << 20;
  int64_t size = 0;
  for (const Fragment& fragment : batch_.fragments) {
    size += fragment.sources.size() + fragment.source_count();
  }
  collectives_.AllReduce({&size, 1});
  size /= collectives_.options().workers;
  if (size > timeline_.chunk_size) {
    targets_at_once_ = std::max<int64_t>(1, targets * timeline_.chunk_size / size);
  } else if (targets == targets_at_once_ && 2 * size <= timeline_.chunk_size) {
    targets_at_once_ = std::min(2 * targets, kMostTargets);
  }
}

}  // namespace cleave
