#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "cleave/v1/assignment.pb.h"
#include "common/rpc/metrics.h"

namespace cleave {

// Keeps what a daemon loaded for its latest attempt, for the next one on the same part.
// Thread-safe.
template <typename Loaded>
class LastLoaded {
 public:
  LastLoaded(prometheus::Registry& metrics, const std::string& role)
      : lookups_(AddCounters(metrics, "cleave_" + role + "_cache_lookups_total",
                             "Attempts, by whether their part was loaded already.")),
        hits_(lookups_.Add({{"outcome", "hit"}})),
        misses_(lookups_.Add({{"outcome", "miss"}})) {}

  // `variant` tells apart the ways of loading one part.
  template <typename Load>
  std::shared_ptr<Loaded> Get(const v1::Assignment& assignment, const std::string& variant,
                              const Load& load) {
    const std::string key = KeyOf(assignment, variant);
    const std::scoped_lock lock(mutex_);
    const bool hit = loaded_ != nullptr && key == key_;
    (hit ? hits_ : misses_).Increment();
    if (hit) return loaded_;
    // Two parts may not fit at once.
    loaded_.reset();
    loaded_ = std::make_shared<Loaded>(load());
    key_ = key;
    return loaded_;
  }

  // Frees what Get would replace.
  void DropUnlessFor(const v1::Assignment& assignment, const std::string& variant) {
    const std::scoped_lock lock(mutex_);
    if (KeyOf(assignment, variant) != key_) loaded_.reset();
  }

 private:
  static std::string KeyOf(const v1::Assignment& assignment, const std::string& variant) {
    // A deleted dataset's name and version can come back, but not its time of import.
    return absl::StrCat(assignment.dataset().created_unix_ms(), " ", variant, " ",
                        assignment.rank() % assignment.layout().parts(), " ",
                        assignment.layout().SerializeAsString());
  }

  prometheus::Family<prometheus::Counter>& lookups_;
  prometheus::Counter& hits_;
  prometheus::Counter& misses_;
  std::mutex mutex_;
  std::string key_;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace cleave
