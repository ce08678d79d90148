// libFuzzer's entry points. CLEAVE_FUZZ_TARGET names the target, and CLEAVE_FUZZ_FOLDER gets its
// files and its `corpus`. Without them, it lists the targets.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

struct Run {
  const cleave::FuzzTarget* target = nullptr;
  std::filesystem::path folder;
};

Run& Chosen() {
  static Run run;
  return run;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer fixes these names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("CLEAVE_FUZZ_TARGET");
  const char* folder = std::getenv("CLEAVE_FUZZ_FOLDER");
  for (const cleave::FuzzTarget& target : cleave::FuzzTargets()) {
    if (name == nullptr) std::cout << target.name << '\n';
    if (name == nullptr || folder == nullptr || target.name != name) continue;
    const std::filesystem::path root = folder;
    std::filesystem::create_directories(root / "corpus");
    std::ofstream(root / "corpus/sample", std::ios::binary) << target.sample;
    Chosen() = {&target, root / "files"};
    return 0;
  }
  if (name != nullptr) std::cerr << "there is no target " << name << '\n';
  std::exit(name == nullptr ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::Status status = Chosen().target->Read(Chosen().folder, {data, size});
  if (!absl::IsInternal(status)) return 0;
  std::cerr << status.message() << '\n';
  std::abort();
}
// NOLINTEND(readability-identifier-naming)
