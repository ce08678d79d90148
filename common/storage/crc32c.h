#pragma once

#include <cstdint>
#include <string_view>

namespace cleave {

// The CRC-32C of the bytes whose checksum is `crc`, followed by `bytes`. Unlike portable builds of
// RocksDB and Abseil, it looks at run time for the CPU's instruction, which is ten times as fast.
uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes);

}  // namespace cleave
