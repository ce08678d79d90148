#include "worker/models/row_shuffle.h"

namespace cleave {
namespace {

int64_t SizeInBytes(Matrix matrix) { return matrix.rows * matrix.columns * int64_t{sizeof(float)}; }

}  // namespace

int64_t RowShuffle::Receive(const Fragment& fragment, SourceRows local, Matrix remote) {
  const Matrix sent = Shape(staged_, fragment.send_rows.size(), local.width);
  device_.Run(GatherRows{local, fragment.send_rows.data(), 0, sent});
  collectives_.AllToAll(sent, fragment.send_counts, remote, fragment.receive_counts);
  return SizeInBytes(sent);
}

int64_t RowShuffle::Return(const Fragment& fragment, Matrix gradient) {
  const Matrix sent = gradient.Rows(fragment.local_sources, fragment.remote_sources);
  const Matrix received = Shape(staged_, fragment.send_rows.size(), gradient.columns);
  collectives_.AllToAll(sent, fragment.receive_counts, received, fragment.send_counts);
  // Two peers may return the same row, so they are added one peer at a time.
  int64_t first = 0;
  for (const int64_t count : fragment.send_counts) {
    if (count == 0) continue;
    device_.Run(AddRows{received.Rows(first, count), fragment.send_rows.data() + first, gradient});
    first += count;
  }
  return SizeInBytes(sent);
}

}  // namespace cleave
