#include "common/graph/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

namespace cleave {

ScratchFile::ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::string name = folder_ / "cleave-scratch-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) Throw(errno, "create");
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::Write(int64_t offset, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pwrite(descriptor_, static_cast<const char*>(from) + done, bytes - done, offset + done);
    if (count < 0) Throw(errno, "write");
    done += count;
  }
}

void ScratchFile::Read(int64_t offset, void* to, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
    if (count <= 0) Throw(count < 0 ? errno : ENODATA, "read");
    done += count;
  }
}

void ScratchFile::Throw(int error, const char* verb) const {
  throw std::system_error(error, std::generic_category(),
                          std::string("cannot ") + verb + " a scratch file in " + folder_.string());
}

}  // namespace cleave
