#include "graph_store/previews.h"

#include <limits>
#include <utility>

#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "graph_store/names.h"

namespace cleave::store {

int64_t Previews::Add(StoredDataset dataset) {
  absl::BitGen random;
  const int64_t version = -absl::Uniform<int64_t>(random, 1, std::numeric_limits<int64_t>::max());
  dataset.description.mutable_ref()->set_version(version);
  dataset.description.set_created_unix_ms(absl::ToUnixMillis(absl::Now()));
  const std::scoped_lock lock(mutex_);
  datasets_.emplace(version, std::move(dataset));
  return version;
}

void Previews::Remove(int64_t version) {
  const std::scoped_lock lock(mutex_);
  datasets_.erase(version);
}

absl::StatusOr<StoredDataset> Previews::Find(const Snapshot& snapshot, const std::string& name,
                                             int64_t version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = datasets_.find(version);
  if (found == datasets_.end() || found->second.description.ref().name() != name) {
    return absl::NotFoundError(absl::StrCat("dataset ", Quoted(name), " has no version ", version));
  }
  for (const StoredDataset::Layer& layer : found->second.layers) snapshot.Hold(layer.object);
  return found->second;
}

}  // namespace cleave::store
