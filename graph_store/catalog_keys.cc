#include "graph_store/catalog_keys.h"

#include <algorithm>

#include "cleave/v1/shard.pb.h"
#include "graph_store/names.h"
#include "graph_store/rocks.h"

namespace cleave::store {

std::string EncodeRecord(const Record& record) {
  std::string value = KeyNumber(std::ssize(record.objects));
  for (const int64_t object : record.objects) value += KeyNumber(object);
  return value.append(record.payload);
}

absl::StatusOr<Record> DecodeRecord(std::string_view key, std::string_view value) {
  const auto number = [&](size_t index) {
    return TrailingKeyNumber(value.substr(kKeyNumberBytes * index, kKeyNumberBytes));
  };
  if (value.size() < kKeyNumberBytes || number(0) < 1 ||
      number(0) >= std::ssize(value) / kKeyNumberBytes) {
    return absl::DataLossError("the store's record " + Quoted(key) + " is damaged");
  }
  Record record;
  record.key = key;
  for (int64_t i = 1; i <= number(0); ++i) record.objects.push_back(number(i));
  record.payload = value.substr(kKeyNumberBytes * (record.objects.size() + 1));
  return record;
}

absl::StatusOr<std::vector<int64_t>> ObjectsUnder(rocksdb::DB& db, std::string_view prefix) {
  std::vector<int64_t> objects;
  CLEAVE_RETURN_IF_ERROR(ForEachEntry(db, prefix, [&](const rocksdb::Iterator& entry) {
    objects.push_back(TrailingKeyNumber(entry.key().ToStringView()));
    return absl::OkStatus();
  }));
  return objects;
}

void ForEachIndexedBlock(const v1::ObjectIndex& index,
                         absl::FunctionRef<void(const std::string&, int)> visit) {
  for (const v1::ArrayIndex& array : index.arrays()) {
    int64_t end = 0;
    for (int block = 0; block < std::min(array.sizes_size(), array.shards_size()); ++block) {
      end += array.sizes(block);
      visit(ObjectPrefix(index.object()) + array.array() + KeyNumber(end), array.shards(block));
    }
  }
}

}  // namespace cleave::store
