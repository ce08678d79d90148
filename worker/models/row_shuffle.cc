#include "worker/models/row_shuffle.h"

#include <utility>

namespace cleave {
namespace {

int64_t SizeInBytes(Matrix matrix) { return matrix.rows * matrix.columns * int64_t{sizeof(float)}; }

}  // namespace

int64_t RowShuffle::Receive(const Fragment& fragment, SourceRows local, Pass pass, Matrix remote) {
  const Transfer transfer =
      Gather(local, fragment.send_rows.data(), fragment.send_rows.size(), pass, remote);
  collectives_.AllToAll(transfer.sent, fragment.send_counts, transfer.arrived,
                        fragment.receive_counts);
  Deliver(transfer);
  return SizeInBytes(transfer.sent);
}

int64_t RowShuffle::StartReceiving(const Fragment& fragment, SourceRows local, Matrix remote) {
  started_ =
      Gather(local, fragment.send_rows.data(), fragment.send_rows.size(), Pass::kTraining, remote);
  pending_ = collectives_.StartAllToAll(started_.sent, fragment.send_counts, started_.arrived,
                                        fragment.receive_counts);
  return SizeInBytes(started_.sent);
}

void RowShuffle::FinishReceiving() {
  collectives_.FinishAllToAll(std::move(pending_));
  Deliver(started_);
}

int64_t RowShuffle::Return(const Fragment& fragment, Matrix gradient) {
  const Matrix remote = gradient.Rows(fragment.local_sources, fragment.remote_sources);
  const Matrix received = Shape(staged_, fragment.send_rows.size(), gradient.columns);
  const Transfer transfer =
      collectives_.options().exchanges_bf16
          ? Gather(SourceRows::Of(remote), nullptr, remote.rows, Pass::kTraining, received)
          : Transfer{remote, received, received};
  collectives_.AllToAll(transfer.sent, fragment.receive_counts, transfer.arrived,
                        fragment.send_counts);
  Deliver(transfer);
  // Two peers may return the same row, so they are added one peer at a time.
  int64_t first = 0;
  for (const int64_t count : fragment.send_counts) {
    if (count == 0) continue;
    device_.Run(AddRows{received.Rows(first, count), fragment.send_rows.data() + first, gradient});
    first += count;
  }
  return SizeInBytes(transfer.sent);
}

RowShuffle::Transfer RowShuffle::Gather(SourceRows from, const int32_t* rows, int64_t count,
                                        Pass pass, Matrix received) {
  if (pass != Pass::kTraining || !collectives_.options().exchanges_bf16) {
    const Matrix sent = Shape(staged_, count, from.width);
    device_.Run(GatherRows{from, rows, 0, sent});
    return {sent, received, received};
  }
  const int64_t words = Bf16Words(from.width);
  const Matrix sent = Shape(sent_words_, count, words);
  device_.Run(GatherBf16Rows{from, rows, sent});
  return {sent, Shape(received_words_, received.rows, words), received, /*is_bf16=*/true};
}

void RowShuffle::Deliver(const Transfer& transfer) {
  if (transfer.is_bf16) device_.Run(WidenBf16Rows{transfer.arrived, transfer.received});
}

}  // namespace cleave
