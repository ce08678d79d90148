#pragma once

#include <cstring>
#include <string>

namespace cleave {

// Orders names as people do: "gpu-2" comes before "gpu-10".
inline bool NaturalLess(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

}  // namespace cleave
