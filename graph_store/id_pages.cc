#include "graph_store/id_pages.h"

#include <algorithm>
#include <memory>

namespace cleave::store {
namespace {

constexpr int64_t kIdPageBytes = kChunkBytes;
// What an entry of the cache takes beside its bytes, roughly.
constexpr size_t kIdPageOverhead = 256;

// It is shorter at the array's end.
absl::StatusOr<std::shared_ptr<const std::string>> LoadIdPage(ArrayReader& reader, int64_t number) {
  std::string page;
  while (std::ssize(page) < kIdPageBytes) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest,
                            reader.RestOfBlock(number * kIdPageBytes + std::ssize(page)));
    if (rest.empty()) break;
    page.append(rest.substr(0, kIdPageBytes - page.size()));
  }
  page.shrink_to_fit();
  return std::make_shared<const std::string>(std::move(page));
}

}  // namespace

absl::Status IdPages::Read(int64_t object, ArrayId id, ArrayReader& reader, int64_t offset,
                           int64_t size, std::string& out) {
  for (const int64_t end = offset + size; offset < end;) {
    const int64_t number = offset / kIdPageBytes;
    const std::tuple key(object, id.array, id.vertex_type, number);
    std::shared_ptr<const std::string> page = pages_.Find(key);
    if (page == nullptr) {
      CLEAVE_ASSIGN_OR_RETURN(page, LoadIdPage(reader, number));
      pages_.Add(key, page, page->size() + kIdPageOverhead);
    }
    const int64_t start = offset % kIdPageBytes;
    const int64_t count = std::min(end - offset, std::ssize(*page) - start);
    if (start < 0 || count <= 0) {
      return absl::DataLossError(absl::StrCat("a stored array has no block at byte ", offset));
    }
    out.append(*page, start, count);
    offset += count;
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
