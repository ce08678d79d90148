#pragma once

// What the GPU's FragmentBuilder needs of a device. Its `Grid` is that of common/device/grid.h, but
// made from a std::shared_ptr<Stream>, and with two algorithms besides. They queue their work and
// return at once, as its launches do.
//
//   ExclusiveScan(values, count)  replaces each int64_t by the sum of those before it
//   StableSortByKey(sort)         does a PairSort, and returns the Pairs that hold the result

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <stdexcept>

#include "common/device/array.h"

namespace cleave {

// Device memory that each step of a builder uses in its own way, and that holds nothing in between.
using BuilderScratch = Array<uint64_t>;

// A radix sort of pairs by their keys, which moves them back and forth between two places.
struct PairSort {
  struct Pairs {
    uint32_t* keys;
    uint32_t* values;
  };

  // Makes room for `size` pairs with keys below `key_count`. The caller then fills in `input`.
  PairSort(int64_t size, int64_t key_count, BuilderScratch& scratch) : count(size) {
    if (std::max(size, key_count) > std::numeric_limits<uint32_t>::max()) {
      throw std::length_error("a layer has too many edges for a GPU; set resources.memory");
    }
    key_bits = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(key_count - 1, 1)));
    auto* words = reinterpret_cast<uint32_t*>(scratch.Resize(2 * size));
    input = {words, words + size};
    spare = {words + 2 * size, words + 3 * size};
  }

  int64_t count;
  int key_bits;  // The higher ones are 0, so no pass need look at them.
  Pairs input;
  Pairs spare;
};

}  // namespace cleave
