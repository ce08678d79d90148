#include "worker/collectives/collectives.h"

#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"

namespace cleave {
namespace {

// These two concatenate every rank's bytes, given how many each has.

// c10d's all-gather takes as many bytes from every rank, so each pads its own to the longest.
std::vector<std::byte> GatherPadded(HostGroup& group, std::span<const std::byte> own,
                                    std::span<const size_t> sizes) {
  std::vector<std::byte> padded(std::ranges::max(sizes));
  std::ranges::copy(own, padded.begin());
  std::vector<std::byte> all_padded(sizes.size() * padded.size());
  group.AllGather(padded, all_padded);
  std::vector<std::byte> all;
  all.reserve(std::reduce(sizes.begin(), sizes.end()));
  for (size_t rank = 0; rank < sizes.size(); ++rank) {
    const std::span bytes = std::span(all_padded).subspan(rank * padded.size(), sizes[rank]);
    all.insert(all.end(), bytes.begin(), bytes.end());
  }
  return all;
}

std::vector<std::byte> GatherByBroadcasts(HostGroup& group, int own_rank,
                                          std::span<const std::byte> own,
                                          std::span<const size_t> sizes) {
  std::vector<std::byte> all(std::reduce(sizes.begin(), sizes.end()));
  std::span rest(all);
  for (int rank = 0; rank < std::ssize(sizes); ++rank) {
    if (rank == own_rank) std::ranges::copy(own, rest.begin());
    if (sizes[rank] > 0) group.Broadcast(rank, rest.first(sizes[rank]));
    rest = rest.subspan(sizes[rank]);
  }
  return all;
}

}  // namespace

void ConfigureCollectives() {
  // This stops libtorch from starting its watchdog and heartbeat threads, whose job NcclWatchdog
  // does. After an NCCL error they sleep for minutes, and after a CUDA error they end the process.
  // Despite the name nothing blocks, since no NCCL Work is ever waited for.
  setenv("TORCH_NCCL_BLOCKING_WAIT", "1", /*overwrite=*/1);
  // Its cache of CUDA events belongs to a thread, and is not freed when the thread ends.
  setenv("TORCH_NCCL_CUDA_EVENT_CACHE", "0", /*overwrite=*/1);
  // With PXN, a GPU sends through another's network adapter. An abort then waits for that other
  // worker, and for ever if it has frozen.
  setenv("NCCL_PXN_DISABLE", "1", /*overwrite=*/0);
  // The flight recorder keeps an entry for every group ever made, and adds it without a lock.
  setenv("TORCH_FR_BUFFER_SIZE", "0", /*overwrite=*/0);
}

Collectives::Collectives(const ProcessGroupOptions& options, Device& device,
                         std::shared_ptr<Rendezvous> rendezvous, std::stop_token stop)
    : options_(options),
      device_(device),
      rendezvous_(std::move(rendezvous)),
      stop_(std::move(stop)) {
  if (options.workers == 1) return;
  std::vector<GroupMember> members = {
      {"everyone", options.rank, options.workers, rendezvous_, stop_}};
  if (options.parts > 1 && options.parts < options.workers) {
    members.push_back({"replica" + std::to_string(options.rank / options.parts),
                       options.rank % options.parts, options.parts, rendezvous_, stop_});
  }
  host_world_ = JoinGlooGroup(members.front(), device, options.host);
  if (options.parts > 1) {
    host_replica_ =
        members.size() > 1 ? JoinGlooGroup(members.back(), device, options.host) : host_world_;
  }
  world_ = host_world_;
  replica_ = host_replica_;
#ifdef CLEAVE_WITH_CUDA
  if (!options.use_nccl) return;
  for (GroupMember& member : members) member.group_name += "/nccl";
  const ProcessGroups groups = JoinNcclGroups(members, device, options.nccl_deadline);
  world_ = groups.front();
  if (options.parts > 1) replica_ = groups.back();
#endif
}

Collectives::~Collectives() = default;

template <typename Call>
void Collectives::Time(Call call) {
  // Gloo would wait for the device's earlier work anyway, and that time is not communication.
  const bool waits = !options_.use_nccl || options_.times_waits;
  if (waits) device_.stream()->Synchronize();
  const Stopwatch waited;
  call();
  if (waits) device_.stream()->Synchronize();
  seconds_ += waited.seconds();
}

void Collectives::AllReduce(Array<float>& values) {
  ThrowIfStopped(stop_);
  if (world_ == nullptr) return;
  Time([&] { world_->AllReduce(Matrix{values.data(), 1, values.size(), values.size()}); });
}

void Collectives::AllReduce(std::span<int64_t> host_values) {
  ThrowIfStopped(stop_);
  if (host_world_ == nullptr) return;
  world_->Drain();
  host_world_->AllReduceOnHost(host_values);
}

std::vector<std::byte> Collectives::AllGatherBytes(std::span<const std::byte> own) {
  ThrowIfStopped(stop_);
  if (host_world_ == nullptr) return {own.begin(), own.end()};
  world_->Drain();
  const size_t own_size = own.size();
  std::vector<size_t> sizes(options_.workers);
  host_world_->AllGather(std::as_bytes(std::span(&own_size, 1)),
                         std::as_writable_bytes(std::span(sizes)));
  const size_t total = std::reduce(sizes.begin(), sizes.end());
  if (total == 0) return {};
  // Where a few ranks have nearly everything, padding would multiply the bytes by the workers.
  constexpr size_t kMostPaddingFactor = 2;
  return sizes.size() * std::ranges::max(sizes) <= kMostPaddingFactor * total
             ? GatherPadded(*host_world_, own, sizes)
             : GatherByBroadcasts(*host_world_, options_.rank, own, sizes);
}

std::vector<float> Collectives::AllGatherRows(int64_t rows, int64_t width,
                                              std::span<const int32_t> own_rows,
                                              std::span<const float> own_values) {
  // Each row travels behind its index, which saves a second all-gather.
  std::vector<float> own;
  own.reserve(own_rows.size() + own_values.size());
  for (size_t i = 0; i < own_rows.size(); ++i) {
    const std::span values = own_values.subspan(i * width, width);
    own.push_back(std::bit_cast<float>(own_rows[i]));
    own.insert(own.end(), values.begin(), values.end());
  }
  const std::vector<float> all = AllGather(own);
  std::vector<float> table(rows * width);
  for (auto record = all.begin(); record != all.end(); record += 1 + width) {
    std::copy_n(record + 1, width, table.begin() + std::bit_cast<int32_t>(*record) * width);
  }
  return table;
}

void Collectives::AllToAll(Matrix sent, std::span<const int64_t> send_counts, Matrix received,
                           std::span<const int64_t> receive_counts) {
  ThrowIfStopped(stop_);
  if (replica_ == nullptr) return;
  Time([&] {
    replica_->AllToAll(sent, {send_counts.begin(), send_counts.end()}, received,
                       {receive_counts.begin(), receive_counts.end()});
  });
}

std::unique_ptr<PendingExchange> Collectives::StartAllToAll(
    Matrix sent, std::span<const int64_t> send_counts, Matrix received,
    std::span<const int64_t> receive_counts) {
  ThrowIfStopped(stop_);
  std::unique_ptr<PendingExchange> exchange;
  Time([&] {
    exchange = host_replica_->StartAllToAll(sent, send_counts, received, receive_counts);
  });
  return exchange;
}

void Collectives::FinishAllToAll(std::unique_ptr<PendingExchange> exchange) {
  Time([&] { exchange->Wait(); });
}

void Collectives::ConfirmExchanges() {
  if (!options_.use_nccl || host_replica_ == nullptr) return;
  world_->Drain();
  int64_t nothing = 0;
  host_replica_->AllReduceOnHost({&nothing, 1});
}

void Collectives::Finish() {
  if (options_.workers == 1) return;
  world_->Drain();
  AwaitEveryone(*rendezvous_, "finish", options_.workers, stop_);
}

}  // namespace cleave
