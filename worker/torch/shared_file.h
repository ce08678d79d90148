#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>
#include <system_error>

namespace cleave {

// Returns what a system call returned, and throws if that is negative.
inline int CheckSystemCall(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

// Memory that another process can map too. It has no name, so it goes when both have closed it, and
// a container's /dev/shm does not limit it. Only the pages that are touched take memory.
class SharedFile {
 public:
  SharedFile()
      : descriptor_(CheckSystemCall(memfd_create("cleave", MFD_CLOEXEC), "memfd_create")) {}
  ~SharedFile() {
    if (data_ != nullptr) munmap(data_, size_);
    close(descriptor_);
  }
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  int descriptor() const { return descriptor_; }

  // The bytes from `offset` on, of which there are then at least `count`. Growing keeps the
  // contents, but earlier pointers dangle.
  std::byte* At(int64_t offset, int64_t count) {
    if (offset + count > size_) Grow(2 * (offset + count));
    return data_ + offset;
  }

 private:
  void Grow(int64_t size) {
    // The other process may have made it longer already.
    size = std::max<int64_t>(size, lseek(descriptor_, 0, SEEK_END));
    CheckSystemCall(ftruncate(descriptor_, size), "ftruncate");
    void* data = data_ == nullptr
                     ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0)
                     : mremap(data_, size_, size, MREMAP_MAYMOVE);
    if (data == MAP_FAILED) throw std::bad_alloc();
    data_ = static_cast<std::byte*>(data);
    size_ = size;
  }

  const int descriptor_;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace cleave
