#include "tests/engine/simulated/sealed_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace cleave {
namespace {

size_t BlockSize(size_t bytes) {
  constexpr size_t kAlignment = 256;  // As cudaMalloc's.
  return std::bit_ceil(std::max(bytes, kAlignment));
}

}  // namespace

SealedMemory::Unsealed::Unsealed(SealedMemory& memory) : memory_(memory) {
  if (memory_.unsealers_++ == 0) memory_.Protect(PROT_READ | PROT_WRITE);
}

SealedMemory::Unsealed::~Unsealed() {
  if (--memory_.unsealers_ == 0) memory_.Protect(PROT_NONE);
}

SealedMemory::SealedMemory()
    : begin_(static_cast<std::byte*>(
          mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  // Protecting a few huge pages is much quicker than protecting many small ones.
  madvise(begin_, kBytes, MADV_HUGEPAGE);
}

void* SealedMemory::Allocate(size_t bytes) {
  const size_t size = BlockSize(bytes);
  std::vector<void*>& blocks = free_[size];
  if (blocks.empty()) {
    if (size > kBytes - used_) throw std::runtime_error("the simulated GPU is out of memory");
    blocks.push_back(begin_ + used_);
    used_ += size;
  }
  void* data = blocks.back();
  blocks.pop_back();
  Poison(data, bytes);
  return data;
}

void SealedMemory::Free(void* data, size_t bytes) {
  Poison(data, bytes);
  free_[BlockSize(bytes)].push_back(data);
}

bool SealedMemory::Holds(const void* data) const { return data >= begin_ && data < begin_ + used_; }

void SealedMemory::Poison(void* data, size_t bytes) {
  const Unsealed unsealed(*this);
  std::memset(data, 0xff, bytes);
}

void SealedMemory::Protect(int protection) {
  if (mprotect(begin_, kBytes, protection) != 0) std::abort();
}

}  // namespace cleave
