#include "worker/models/row_shuffle.h"

#include <numeric>

namespace cleave {
namespace {

int64_t SizeInBytes(Matrix matrix) { return matrix.rows * matrix.columns * int64_t{sizeof(float)}; }

}  // namespace

int64_t RowShuffle::Receive(const Fragment& fragment, SourceRows local, Pass pass, Matrix remote) {
  if (pass == Pass::kTraining && collectives_.options().exchanges_bf16) {
    return ExchangeBf16(local, fragment.send_rows.data(), fragment.send_counts, remote,
                        fragment.receive_counts);
  }
  const Matrix sent = Shape(staged_, fragment.send_rows.size(), local.width);
  device_.Run(GatherRows{local, fragment.send_rows.data(), 0, sent});
  collectives_.AllToAll(sent, fragment.send_counts, remote, fragment.receive_counts);
  return SizeInBytes(sent);
}

int64_t RowShuffle::Return(const Fragment& fragment, Matrix gradient) {
  const Matrix sent = gradient.Rows(fragment.local_sources, fragment.remote_sources);
  const Matrix received = Shape(staged_, fragment.send_rows.size(), gradient.columns);
  int64_t bytes = SizeInBytes(sent);
  if (collectives_.options().exchanges_bf16) {
    bytes = ExchangeBf16(SourceRows::Of(sent), nullptr, fragment.receive_counts, received,
                         fragment.send_counts);
  } else {
    collectives_.AllToAll(sent, fragment.receive_counts, received, fragment.send_counts);
  }
  // Two peers may return the same row, so they are added one peer at a time.
  int64_t first = 0;
  for (const int64_t count : fragment.send_counts) {
    if (count == 0) continue;
    device_.Run(AddRows{received.Rows(first, count), fragment.send_rows.data() + first, gradient});
    first += count;
  }
  return bytes;
}

int64_t RowShuffle::ExchangeBf16(SourceRows from, const int32_t* rows,
                                 std::span<const int64_t> send_counts, Matrix received,
                                 std::span<const int64_t> receive_counts) {
  const int64_t words = Bf16Words(from.width);
  const Matrix sent =
      Shape(sent_words_, std::reduce(send_counts.begin(), send_counts.end()), words);
  const Matrix arrived = Shape(received_words_, received.rows, words);
  device_.Run(GatherBf16Rows{from, rows, sent});
  collectives_.AllToAll(sent, send_counts, arrived, receive_counts);
  device_.Run(WidenBf16Rows{arrived, received});
  return SizeInBytes(sent);
}

}  // namespace cleave
