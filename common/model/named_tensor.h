#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cleave {

// A weight under PyG's name and shape, on the host.
struct NamedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
  std::string note = {};  // A digest of the ids or types that its rows stand for, or empty.
};

}  // namespace cleave
