#include "worker/collectives/gloo_exchange.h"

#include <algorithm>
#include <utility>

#include "common/graph/waiting.h"
#include "worker/kernels/simd_packing.h"

namespace cleave {
namespace {

// Below this, packing would save less time than announcing its size takes.
constexpr size_t kLeastPackedBytes = 64 << 10;

template <typename T>
bool MayBePacked(std::span<T> values) {
  return values.size_bytes() >= kLeastPackedBytes;
}

uint32_t* PackingBuffer(at::Tensor& buffer, size_t values) {
  const int64_t capacity = PackingCapacity(static_cast<int64_t>(values));
  return static_cast<uint32_t*>(GrowToFloats(buffer, capacity).data_ptr());
}

std::span<const std::byte> BytesOfWords(const at::Tensor& buffer, int64_t words) {
  return std::as_bytes(std::span(static_cast<const uint32_t*>(buffer.data_ptr()), words));
}

}  // namespace

// Sends and receives in flight. Once they are destroyed, Gloo no longer touches their memory.
class GlooExchange::Messages {
 public:
  explicit Messages(GlooExchange& exchange) : exchange_(exchange) {}

  void Receive(int peer, std::span<const std::byte> bytes) { Post(&Backend::recv, peer, bytes); }
  void Send(int peer, std::span<const std::byte> bytes) { Post(&Backend::send, peer, bytes); }

  void Wait() {
    const std::stop_callback interrupt(exchange_.stop_, [this] {
      for (const auto& work : works_) work->abort();
    });
    try {
      for (const auto& work : works_) work->wait();
    } catch (const std::exception& error) {
      ThrowLostPeer(error);
    }
    ThrowIfStopped(exchange_.stop_);
  }

 private:
  using Backend = c10d::Backend;

  template <typename Method>
  void Post(Method method, int peer, std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    std::vector<at::Tensor> tensors = {HostView(bytes)};
    try {
      works_.push_back((exchange_.backend_.*method)(tensors, peer, exchange_.tag_));
    } catch (const std::exception& error) {
      ThrowLostPeer(error);
    }
  }

  GlooExchange& exchange_;
  std::vector<c10::intrusive_ptr<c10d::Work>> works_;
};

class GlooExchange::Pending final : public PendingExchange {
 public:
  Pending(GlooExchange& exchange, Matrix received)
      : exchange_(exchange), received_(received), messages_(exchange) {
    for (int rank = 0; const Peer& peer : exchange.peers_) {
      messages_.Receive(rank++, peer.incoming_words > 0
                                    ? BytesOfWords(peer.packed_incoming, peer.incoming_words)
                                    : std::as_bytes(peer.incoming));
    }
    // Each member starts with its successor, so that they do not all send to the same one first.
    const int size = exchange.backend_.getSize();
    for (int step = 1; step < size; ++step) {
      const int rank = (exchange.backend_.getRank() + step) % size;
      const Peer& peer = exchange.peers_[rank];
      messages_.Send(rank, peer.outgoing_words > 0
                               ? BytesOfWords(peer.packed_outgoing, peer.outgoing_words)
                               : std::as_bytes(peer.outgoing));
    }
  }

  void Wait() override {
    messages_.Wait();
    exchange_.FinishReceiving(received_);
  }

 private:
  GlooExchange& exchange_;
  const Matrix received_;
  Messages messages_;
};

GlooExchange::GlooExchange(c10d::Backend& backend, int tag, const Device& device,
                           std::stop_token stop)
    : backend_(backend),
      tag_(tag),
      device_(device),
      on_host_(device.processor().capabilities().is_host),
      stop_(std::move(stop)),
      peers_(backend.getSize()) {}

std::unique_ptr<PendingExchange> GlooExchange::Start(Matrix sent,
                                                     std::span<const int64_t> send_counts,
                                                     Matrix received,
                                                     std::span<const int64_t> receive_counts) {
  const float* from = sent.data;
  float* to = received.data;
  if (!on_host_) {
    const at::Tensor staged = GrowToFloats(staged_sent_, sent.rows * sent.columns);
    device_.stream()->CopyOut(staged.data_ptr(), sent.data, staged.nbytes());
    from = staged.data_ptr<float>();
    to = GrowToFloats(staged_received_, received.rows * received.columns).data_ptr<float>();
  }
  for (size_t rank = 0; rank < peers_.size(); ++rank) {
    Peer& peer = peers_[rank];
    peer.outgoing = std::span(from, send_counts[rank] * sent.columns);
    peer.incoming = std::span(to, receive_counts[rank] * received.columns);
    peer.outgoing_words = peer.incoming_words = 0;
    from += peer.outgoing.size();
    to += peer.incoming.size();
  }
  Peer& own = peers_[backend_.getRank()];
  std::ranges::copy(std::exchange(own.outgoing, {}), std::exchange(own.incoming, {}).begin());
  AgreeOnPacking();
  return std::make_unique<Pending>(*this, received);
}

void GlooExchange::AgreeOnPacking() {
  Messages sizes(*this);
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    if (!MayBePacked(peer.incoming)) continue;
    PackingBuffer(peer.packed_incoming, peer.incoming.size());
    sizes.Receive(rank, std::as_bytes(std::span(&peer.incoming_words, 1)));
  }
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    if (!MayBePacked(peer.outgoing)) continue;
    if (PaysToPack(peer.outgoing)) {
      peer.outgoing_words =
          PackNonzeros(peer.outgoing, PackingBuffer(peer.packed_outgoing, peer.outgoing.size()));
    }
    sizes.Send(rank, std::as_bytes(std::span(&peer.outgoing_words, 1)));
  }
  sizes.Wait();
}

void GlooExchange::FinishReceiving(Matrix received) {
  for (const Peer& peer : peers_) {
    if (peer.incoming_words == 0) continue;
    UnpackNonzeros(static_cast<const uint32_t*>(peer.packed_incoming.data_ptr()), peer.incoming);
  }
  if (on_host_) return;
  device_.stream()->CopyIn(received.data, staged_received_.data_ptr(),
                           received.rows * received.columns * sizeof(float));
}

}  // namespace cleave
