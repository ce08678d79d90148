#pragma once

// Leaves the zeros out of floats that are about to cross the network. ReLU and a dropout of 0.5
// leave a quarter of a layer's outputs, and bags of words leave far fewer inputs.
//
// The packed form has, for each 32 values, a word with a bit for each nonzero and then those
// nonzeros. It is the same on every CPU. Values keep their bits, except that -0 becomes 0.

#include <cstdint>
#include <span>

namespace cleave {

// Whether enough of the values are zero. It judges by a sample.
bool PaysToPack(std::span<const float> values);

// How many words a buffer needs in order to be packed into, or unpacked from. Both use whole
// vectors, and so touch a few words beyond the packed ones.
int64_t PackingCapacity(int64_t values);

// Returns the count of words.
int64_t PackNonzeros(std::span<const float> values, uint32_t* words);
void UnpackNonzeros(const uint32_t* words, std::span<float> values);

}  // namespace cleave
