#include "server/rendezvous.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "common/status.h"

namespace cleave {
namespace {

// Keeps a deadline within the clock's range.
constexpr std::chrono::years kLongestWait{1};

}  // namespace

void Rendezvous::Open(const v1::Attempt& attempt) {
  const std::lock_guard lock(mutex_);
  attempts_.try_emplace({attempt.job_id(), attempt.number()});
}

void Rendezvous::Close(const v1::Attempt& attempt) {
  const std::lock_guard lock(mutex_);
  attempts_.erase({attempt.job_id(), attempt.number()});
  changed_.notify_all();
}

absl::Status Rendezvous::Set(const v1::Attempt& attempt, const std::string& key,
                             std::string value) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(Keys* const keys, Find(attempt));
  (*keys)[key] = std::move(value);
  changed_.notify_all();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> Rendezvous::Get(const v1::Attempt& attempt,
                                                           const std::string& key,
                                                           std::chrono::milliseconds wait,
                                                           const Abandoned& abandoned) {
  const auto deadline =
      Clock::now() + std::clamp<std::chrono::milliseconds>(wait, {}, kLongestWait);
  std::unique_lock lock(mutex_);
  absl::StatusOr<Keys*> keys;
  const bool answered = WaitUntil(changed_, lock, deadline, abandoned, [&] {
    keys = Find(attempt);
    return !keys.ok() || (*keys)->contains(key);
  });
  if (!answered) return std::nullopt;
  if (!keys.ok()) return keys.status();
  return (*keys)->at(key);
}

absl::StatusOr<int64_t> Rendezvous::Add(const v1::Attempt& attempt, const std::string& key,
                                        int64_t amount) {
  const std::lock_guard lock(mutex_);
  CLEAVE_ASSIGN_OR_RETURN(Keys* const keys, Find(attempt));
  std::string& text = keys->try_emplace(key, "0").first->second;
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || __builtin_add_overflow(value, amount, &value)) {
    return BadInput("cannot add ", amount, " to key '", absl::CHexEscape(key), "', which holds '",
                    absl::CHexEscape(text), "'");
  }
  text = absl::StrCat(value);
  changed_.notify_all();
  return value;
}

absl::StatusOr<Rendezvous::Keys*> Rendezvous::Find(const v1::Attempt& attempt) {
  const auto found = attempts_.find({attempt.job_id(), attempt.number()});
  if (found != attempts_.end()) return &found->second;
  return absl::AbortedError(
      absl::StrCat("attempt ", attempt.number(), " of ", attempt.job_id(), " is not running"));
}

}  // namespace cleave
