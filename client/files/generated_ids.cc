#include "client/files/generated_ids.h"

#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/columns/columns.h"
#include "common/graph/keyed_random.h"
#include "common/graph/text_hash.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

KeyedRandom ColumnHasher(const std::string& name) {
  return KeyedRandom().With(static_cast<int64_t>(HashText(absl::AsciiStrToLower(name))));
}

// The columns' hashes are summed, so that their order does not matter. A gap adds nothing.
void AddCellHashes(const std::string& name, const v1::ValueColumn& cells,
                   std::span<uint64_t> hashes) {
  const KeyedRandom hasher = ColumnHasher(name);
  for (size_t row = 0; row < hashes.size(); ++row) {
    if (!cells.missing().empty() && cells.missing()[row] != 0) continue;
    uint64_t hash = 0;
    if (cells.kind() == v1::ValueColumn::KIND_INTEGER) {
      hash = HashId(ValuesIn<int64_t>(cells.data())[row]);
    } else {
      const std::span ends = ValuesIn<uint32_t>(cells.ends());
      const uint32_t start = row == 0 ? 0 : ends[row - 1];
      if (start == ends[row]) continue;
      hash = HashText(std::string_view(cells.data()).substr(start, ends[row] - start));
    }
    hashes[row] += hasher.With(static_cast<int64_t>(hash)).key();
  }
}

void AddNumberHashes(const v1::VertexChunk& chunk, const ColumnIndex::Place& place,
                     std::span<uint64_t> hashes) {
  const KeyedRandom hasher = ColumnHasher(place.column->name());
  const std::span features = ValuesIn<float>(chunk.features());
  for (size_t row = 0; row < hashes.size(); ++row) {
    for (int64_t item = 0; item < place.column->width(); ++item) {
      const float value = features[row * chunk.feature_width() + place.offset + item];
      if (std::isnan(value)) continue;
      hashes[row] += hasher.With(item).With(std::bit_cast<int32_t>(value)).key();
    }
  }
}

}  // namespace

void GeneratedIds::Add(v1::VertexChunk& chunk) {
  std::vector<uint64_t> ids(chunk.rows());
  const Columns columns = ColumnsOf(chunk);
  const ColumnIndex index(columns);
  for (const ColumnIndex::Place& place : index.places()) {
    if (IsNumeric(*place.column)) {
      AddNumberHashes(chunk, place, ids);
    } else {
      AddCellHashes(place.column->name(), chunk.cells(static_cast<int>(place.offset)), ids);
    }
  }
  for (const v1::Reference& reference : chunk.references()) {
    AddCellHashes(reference.column(), reference.keys(), ids);
  }
  for (uint64_t& id : ids) {
    const int64_t earlier = seen_[id]++;
    // Without its top bit, it is a positive int64.
    id = KeyedRandom().With(static_cast<int64_t>(id)).With(earlier).key() >> 1;
  }
  chunk.mutable_ids()->set_kind(v1::ValueColumn::KIND_INTEGER);
  chunk.mutable_ids()->set_data(AsBytes(ids));
}

}  // namespace cleave
