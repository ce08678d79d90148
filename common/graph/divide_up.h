#pragma once

#include <cstdint>

namespace cleave {

// The quotient, rounded up. `count` is not negative, and `by` is positive.
constexpr int64_t DivideUp(int64_t count, int64_t by) { return (count + by - 1) / by; }

}  // namespace cleave
