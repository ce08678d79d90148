#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/rpc/metrics.h"

namespace cleave {

// A cache of one entry: the part of a graph that a daemon loaded for its latest attempt, kept for
// the next attempt on the same part. Thread-safe.
//
// The assignment identifies the dataset, the layout and the part. `Variant` holds every other
// setting that changes what is loaded, as a struct with a defaulted operator==.
template <typename Loaded, std::equality_comparable Variant>
class LastLoaded {
 public:
  LastLoaded(prometheus::Registry& metrics, const std::string& role)
      : lookups_(AddCounters(metrics, "cleave_" + role + "_cache_lookups_total",
                             "Attempts, by whether their part was loaded already.")),
        hits_(lookups_.Add({{"outcome", "hit"}})),
        misses_(lookups_.Add({{"outcome", "miss"}})) {}

  // On a miss it calls `load()`, and other callers wait meanwhile. If that throws, nothing is kept.
  template <typename Load>
  std::shared_ptr<Loaded> Get(const v1::Assignment& assignment, const Variant& variant,
                              const Load& load) {
    const Key key = KeyOf(assignment, variant);
    const std::scoped_lock lock(mutex_);
    const bool hit = loaded_ != nullptr && key_ == key;
    (hit ? hits_ : misses_).Increment();
    if (hit) return loaded_;
    // Two parts may not fit at once.
    loaded_.reset();
    loaded_ = std::make_shared<Loaded>(load());
    key_.emplace(key);
    return loaded_;
  }

  // Frees the entry now if Get would replace it. It does not wait for a Get that is loading, which
  // has freed the earlier entry itself.
  void DropUnlessFor(const v1::Assignment& assignment, const Variant& variant) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && key_ != KeyOf(assignment, variant)) loaded_.reset();
  }

  // The same before the variant is known: only an entry of another part is freed.
  void DropUnlessFor(const v1::Assignment& assignment) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && key_ && key_ != KeyOf(assignment, key_->variant)) loaded_.reset();
  }

 private:
  struct Key {
    bool operator==(const Key&) const = default;

    // A deleted dataset's name and version can come back, but not its time of import.
    int64_t dataset_created_unix_ms;
    std::string layout;  // A serialized LayoutKey, since messages have no operator==.
    int part;
    Variant variant;
  };

  static Key KeyOf(const v1::Assignment& assignment, const Variant& variant) {
    return {assignment.dataset().created_unix_ms(), assignment.layout().SerializeAsString(),
            assignment.rank() % assignment.layout().parts(), variant};
  }

  prometheus::Family<prometheus::Counter>& lookups_;
  prometheus::Counter& hits_;
  prometheus::Counter& misses_;
  std::mutex mutex_;
  std::optional<Key> key_;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace cleave
