#pragma once

#include "worker/devices/device.h"

namespace cleave {

struct ComputeRates {
  double operations_per_second;  // In matrix products.
  double bytes_per_second;       // Of neighbours' rows summed.
};

// From trials of a few hundredths of a second, at a typical layer's shapes.
ComputeRates MeasureRates(Device& device);

}  // namespace cleave
