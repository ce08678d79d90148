#include "worker/collectives/c10d_group.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <utility>

#include "common/graph/waiting.h"

namespace cleave {
namespace {

// The key-value store through which c10d's backends exchange their addresses.
class RendezvousStore final : public c10d::Store {
 public:
  RendezvousStore(std::string prefix, std::shared_ptr<Rendezvous> rendezvous, std::stop_token stop)
      : prefix_(std::move(prefix)), rendezvous_(std::move(rendezvous)), stop_(std::move(stop)) {}

  c10::intrusive_ptr<Store> clone() override {
    return c10::make_intrusive<RendezvousStore>(prefix_, rendezvous_, stop_);
  }
  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    rendezvous_->Set(prefix_ + key, {value.begin(), value.end()});
  }
  std::vector<uint8_t> get(const std::string& key) override {
    const std::string value = AwaitKey(*rendezvous_, prefix_ + key, stop_);
    return {value.begin(), value.end()};
  }
  int64_t add(const std::string& key, int64_t value) override {
    return rendezvous_->Add(prefix_ + key, value);
  }
  bool check(const std::vector<std::string>& keys) override {
    return std::ranges::all_of(keys, [this](const std::string& key) {
      return rendezvous_->Get(prefix_ + key, {}).has_value();
    });
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& /*timeout*/) override {
    wait(keys);
  }
  // Neither backend calls these two. Keys last as long as their attempt.
  bool deleteKey(const std::string& /*key*/) override { return false; }
  int64_t getNumKeys() override { throw std::logic_error("the rendezvous does not count keys"); }

 private:
  const std::string prefix_;
  const std::shared_ptr<Rendezvous> rendezvous_;
  const std::stop_token stop_;
};

}  // namespace

void Completion::Signal() {
  const std::scoped_lock lock(mutex_);
  done_ = true;
  changed_.notify_all();
}

void Completion::Wait(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Await(changed_, lock, stop, "the other workers", [this] { return done_; });
}

std::string LostPeers(const std::exception& error) {
  // libtorch puts a stack trace after the first line.
  const std::string_view message = error.what();
  return "lost the other workers: " + std::string(message.substr(0, message.find('\n')));
}

void ThrowLostPeer(const std::exception& error) { throw Aborted(LostPeers(error)); }

BackendPtr ConnectUnlessStopped(const GroupMember& member, const ConnectBackend& connect) {
  struct Outcome : Completion {
    BackendPtr backend;
    std::exception_ptr failure;
  };
  const auto outcome = std::make_shared<Outcome>();
  std::thread([outcome, member, connect] {
    try {
      outcome->backend = connect(c10::make_intrusive<RendezvousStore>(
          member.group_name + "/", member.rendezvous, member.stop));
    } catch (...) {
      outcome->failure = std::current_exception();
    }
    outcome->Signal();
  }).detach();
  outcome->Wait(member.stop);
  try {
    if (outcome->failure) std::rethrow_exception(outcome->failure);
  } catch (const std::exception& error) {
    ThrowLostPeer(error);
  }
  return std::move(outcome->backend);
}

at::Tensor HostView(std::span<int64_t> values) {
  return at::from_blob(values.data(), {std::ssize(values)}, at::kLong);
}

at::Tensor HostView(std::span<const std::byte> bytes) {
  return at::from_blob(const_cast<std::byte*>(bytes.data()), {std::ssize(bytes)}, at::kByte);
}

at::Tensor GrowToFloats(at::Tensor& buffer, int64_t count) {
  // Sizes vary a little from step to step.
  constexpr int64_t kSlackDivisor = 8;
  constexpr int64_t kLeastSlack = 16;
  if (!buffer.defined() || buffer.numel() < count) {
    buffer = at::empty({count + count / kSlackDivisor + kLeastSlack}, at::kFloat);
  }
  return buffer.narrow(0, 0, count);
}

}  // namespace cleave
