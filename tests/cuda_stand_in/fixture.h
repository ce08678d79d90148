#pragma once

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ostream>
#include <string>

#include "common/device/cuda_kind.h"
#include "common/device/processor.h"
#include "tests/cuda_stand_in/stand_in.h"

namespace cleave {
namespace stand_in {

inline void PrintTo(const Resources& held, std::ostream* out) {
  *out << held.device_bytes << " bytes, " << held.streams << " streams, " << held.events
       << " events, " << held.cublas_objects << " cuBLAS objects, " << held.communicators
       << " communicators";
}

}  // namespace stand_in

// Gives a test four healthy GPUs, and fails it if it misuses them.
class StandInTest : public testing::Test {
 protected:
  StandInTest() {
    // Only a hang should reach this. It ends the program, since a stuck thread cannot be joined.
    constexpr unsigned kHangSeconds = 40;
    alarm(kHangSeconds);
    static const Folder folder;
    stand_in::Reset("8.0 8.0 8.0 8.0");
    cudaGetLastError();  // Clears an earlier test's.
  }

  ~StandInTest() override {
    EXPECT_THAT(stand_in::CurrentReport().misuses, testing::IsEmpty());
    for (const char* fault : {"sticky-error", "out-of-memory", "one-node", "slow-queries"}) {
      Heal(fault);
    }
    alarm(0);
  }

  static Processor Gpu(int index) { return {&CudaKind(), index}; }
  static void Inject(const std::string& fault) { std::ofstream(stand_in::FaultFile(fault)) << ""; }
  static void Heal(const std::string& fault) {
    std::filesystem::remove(stand_in::FaultFile(fault));
  }

 private:
  struct Folder {
    Folder() { setenv("CLEAVE_STAND_IN_FOLDER", mkdtemp(path.data()), /*overwrite=*/1); }
    ~Folder() { std::filesystem::remove_all(path); }

    std::string path = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
  };
};

}  // namespace cleave
