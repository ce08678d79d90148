#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace cleave {

// A cache that drops the least recently used values once their costs add up to more than its
// budget. It always keeps the latest. Thread-safe.
template <typename Key, typename Value>
class RecentlyUsed {
 public:
  explicit RecentlyUsed(size_t budget) : budget_(budget) {}

  // Null if there is none.
  std::shared_ptr<const Value> Find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Replaces any value of this key.
  void Add(const Key& key, std::shared_ptr<const Value> value, size_t cost = 1) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = places_.find(key); found != places_.end()) Drop(found->second);
    entries_.push_front({key, std::move(value), cost});
    places_.emplace(key, entries_.begin());
    spent_ += cost;
    while (spent_ > budget_ && entries_.size() > 1) Drop(std::prev(entries_.end()));
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
    size_t cost;
  };
  using Place = std::list<Entry>::iterator;

  void Drop(Place place) {
    spent_ -= place->cost;
    places_.erase(place->key);
    entries_.erase(place);
  }

  const size_t budget_;
  std::mutex mutex_;
  size_t spent_ = 0;
  std::list<Entry> entries_;  // The most recently used first.
  std::map<Key, Place> places_;
};

}  // namespace cleave
