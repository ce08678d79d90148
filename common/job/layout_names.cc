#include "common/job/layout_names.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cleave {

std::vector<std::string_view> EdgePartitioners() { return {"edge-hash", "dbh", "hdrf", "hep"}; }

std::vector<std::string_view> Partitioners() {
  std::vector<std::string_view> names = {"presample", "multilevel", "metis",   "hash",
                                         "ldg",       "spinner",    "bytegnn", kEmbedPart};
  std::ranges::copy(EdgePartitioners(), std::back_inserter(names));
  return names;
}

std::vector<std::string_view> Orders() {
  return {kNativeOrder, "random", "degree",      "hubsort", "hubcluster", "bfs",
          "dfs",        "rcm",    "slashburn",   "gorder",  "rabbit",     "ldg",
          "metis",      "minla",  "propagation", kEmbedPart};
}

std::vector<std::string_view> Balances() { return {"vertices", "train", "edges"}; }

bool NamesStoredLayout(std::string_view method) {
  constexpr size_t kMaxIdBytes = 64;
  return absl::ConsumePrefix(&method, kEmbedPart) && absl::ConsumePrefix(&method, ":") &&
         !method.empty() && method.size() <= kMaxIdBytes &&
         std::ranges::all_of(method,
                             [](char byte) { return absl::ascii_isalnum(byte) || byte == '-'; });
}

bool NeedsEmbeddings(const v1::JobConfig& config) {
  return config.parallel().partitioner() == kEmbedPart || config.parallel().order() == kEmbedPart;
}

v1::JobConfig WithEmbedPart(v1::JobConfig config) {
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  parallel.set_partitioner(kEmbedPart);
  if (NamesStoredLayout(parallel.order())) parallel.set_order(kEmbedPart);
  return config;
}

v1::JobConfig WithLayoutOfJob(v1::JobConfig config, const std::string& job_id) {
  v1::ParallelConfig& parallel = *config.mutable_parallel();
  for (std::string* method : {parallel.mutable_partitioner(), parallel.mutable_order()}) {
    if (*method == kEmbedPart) absl::StrAppend(method, ":", job_id);
  }
  return config;
}

v1::LayoutKey StoredKey(v1::LayoutKey key) {
  if (!key.slices().empty())
    key.set_parts(std::accumulate(key.slices().begin(), key.slices().end(), 0));
  key.clear_slices();
  return key;
}

}  // namespace cleave
