#pragma once

#include <cstddef>
#include <map>
#include <vector>

namespace cleave {

// Memory that can be read and written only while an Unsealed exists. It is one mapping, so that one
// system call opens it all. Not thread-safe.
class SealedMemory {
 public:
  class Unsealed {
   public:
    explicit Unsealed(SealedMemory& memory);
    ~Unsealed();

   private:
    SealedMemory& memory_;
  };

  SealedMemory();

  // Both fill the block with ones, which are a NaN or -1. Throws std::runtime_error if it is full.
  void* Allocate(size_t bytes);
  void Free(void* data, size_t bytes);
  bool Holds(const void* data) const;

  static constexpr size_t kBytes = size_t{1} << 32;

 private:
  void Poison(void* data, size_t bytes);
  void Protect(int protection);

  std::byte* const begin_;
  size_t used_ = 0;
  int unsealers_ = 0;
  std::map<size_t, std::vector<void*>> free_;  // By size, which is a power of two.
};

}  // namespace cleave
