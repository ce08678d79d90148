#pragma once

#include <string>
#include <vector>

#include "common/rpc/bytes.h"

namespace cleave {

// A .npy file of int64, whose header says `shape` whatever it holds.
inline std::string NpyOf(const std::string& shape, const std::vector<int64_t>& values) {
  const std::string header =
      "{'descr': '<i8', 'fortran_order': False, 'shape': (" + shape + "), }\n";
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(AsBytes(values));
}

}  // namespace cleave
