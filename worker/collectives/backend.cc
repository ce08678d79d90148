#include "worker/collectives/backend.h"

#include <algorithm>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <utility>

#ifdef CLEAVE_WITH_CUDA
#include <c10/cuda/CUDAGuard.h>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include "common/graph/waiting.h"

namespace cleave {
namespace {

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

std::string AwaitKey(Rendezvous& rendezvous, const std::string& key, const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + kPeerDeadline;
  while (std::chrono::steady_clock::now() < deadline) {
    ThrowIfStopped(stop);
    if (auto value = rendezvous.Get(key, std::chrono::milliseconds(500))) return *std::move(value);
  }
  throw std::runtime_error("the other workers did not set '" + key + "' in time");
}

c10::intrusive_ptr<c10d::Backend> JoinGroup(const BackendOptions& options,
                                            std::shared_ptr<Rendezvous> rendezvous,
                                            std::stop_token stop) {
  const auto store = c10::make_intrusive<RendezvousStore>(options.name + "/", std::move(rendezvous),
                                                          std::move(stop));
#ifdef CLEAVE_WITH_CUDA
  if (options.use_nccl) {
    const auto nccl = c10d::ProcessGroupNCCL::Options::create();
    nccl->timeout = kPeerDeadline;
    const c10::cuda::CUDAGuard guard(static_cast<c10::DeviceIndex>(options.gpu));
    auto group =
        c10::make_intrusive<c10d::ProcessGroupNCCL>(store, options.rank, options.size, nccl);
    // Otherwise the first collective would connect, on a thread that nothing could free.
    group->eagerConnectSingleDevice(guard.current_device());
    return group;
  }
#endif
  const auto gloo = c10d::ProcessGroupGloo::Options::create(kPeerDeadline);
  gloo->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(options.host));
  gloo->threads = 1;
  return c10::make_intrusive<c10d::ProcessGroupGloo>(store, options.rank, options.size, gloo);
}

}  // namespace cleave
