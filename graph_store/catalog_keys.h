#pragma once

// The keys that the storage engine keeps for itself, and the form of a record. schema.h has the
// keys that its users choose. These are part of the stored format too.

#include <array>
#include <string>
#include <string_view>

#include "graph_store/database.h"
#include "graph_store/schema.h"

namespace cleave::store {

inline constexpr std::string_view kIdentityKey = "identity";
inline constexpr std::string_view kLastObjectKey = "last-object";
inline constexpr std::string_view kShardsKey = "shards";
inline constexpr std::string_view kRevisionKey = "revision";
inline constexpr std::string_view kRunsKey = "runs";
inline constexpr std::string_view kCatalogHeadKey = "catalog";

inline constexpr std::string_view kBlockPrefix = "block/";
inline constexpr std::string_view kHeldPrefix = "held/";
inline constexpr std::string_view kDraftPrefix = "draft/";
inline constexpr std::string_view kSpreadPrefix = "spread/";
inline constexpr std::string_view kFreedPrefix = "freed/";
inline constexpr std::string_view kCatalogPrefix = "catalog/";
// Any other key that has a slash is a record's.
inline constexpr std::array kEnginePrefixes = {kBlockPrefix,  kHeldPrefix,  kDraftPrefix,
                                               kSpreadPrefix, kFreedPrefix, kCatalogPrefix};

inline constexpr size_t kObjectPrefixBytes = kBlockPrefix.size() + kKeyNumberBytes;
inline constexpr size_t kBlockKeyBytes = kObjectPrefixBytes + kBlockKeySuffixBytes;

inline std::string DraftKey(int64_t object) {
  return absl::StrCat(kDraftPrefix, KeyNumber(object));
}
inline std::string SpreadKey(int64_t object) {
  return absl::StrCat(kSpreadPrefix, KeyNumber(object));
}
inline std::string FreedKey(int64_t object) {
  return absl::StrCat(kFreedPrefix, KeyNumber(object));
}

std::string EncodeRecord(const Record& record);
absl::StatusOr<Record> DecodeRecord(std::string_view key, std::string_view value);

// The objects' numbers with which the keys under a prefix end.
absl::StatusOr<std::vector<int64_t>> ObjectsUnder(rocksdb::DB& db, std::string_view prefix);

// Calls `visit(key, shard)` for each block of an object, with the shard of its first copy.
void ForEachIndexedBlock(const v1::ObjectIndex& index,
                         absl::FunctionRef<void(const std::string&, int)> visit);

}  // namespace cleave::store
