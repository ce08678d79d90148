#pragma once

// Checks a closed RocksDB folder for lost or damaged data, without changing it. DurableDb calls
// this before it opens a database, since RocksDB's own recovery would delete the evidence.
// durable_db.h explains the count of writes on which the check rests.

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace rocksdb {
struct Options;
}

namespace cleave {

// Where the count of durable writes is kept: as a uint64 under this key in the database, and with
// its complement, as a checksum, in this file beside it.
inline constexpr std::string_view kCountKey = "acknowledged";
inline constexpr std::string_view kCountFile = "ACKNOWLEDGED";

struct Inspection {
  // The durable writes that the database has.
  uint64_t count = 0;
  bool has_count_file = false;
};

// DATA_LOSS names the file at fault. A folder without a database passes.
absl::StatusOr<Inspection> Inspect(const std::filesystem::path& folder, rocksdb::Options options);

}  // namespace cleave
