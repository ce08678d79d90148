#include "tests/cuda_stand_in/mailbox.h"

#include <filesystem>
#include <fstream>
#include <iterator>

#include "tests/cuda_stand_in/machine.h"

namespace cleave::stand_in {

void Post(const std::string& name, std::string_view bytes) {
  const std::filesystem::path draft = SharedFolder() / (name + ".draft");
  std::ofstream(draft, std::ios::binary) << bytes;
  std::filesystem::rename(draft, SharedFolder() / name);
}

bool IsPosted(const std::string& name) { return std::filesystem::exists(SharedFolder() / name); }

std::optional<std::string> Take(const std::string& name) {
  std::ifstream file(SharedFolder() / name, std::ios::binary);
  if (!file) return std::nullopt;
  std::filesystem::remove(SharedFolder() / name);
  return std::string(std::istreambuf_iterator<char>(file), {});
}

}  // namespace cleave::stand_in
