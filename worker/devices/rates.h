#pragma once

// A worker's benchmark of its own device, from which the coordinator estimates how long a step will
// take and divides work among unequal workers.

#include "worker/devices/device.h"

namespace cleave {

struct ComputeRates {
  double operations_per_second;  // Floating-point operations, in matrix multiplications.
  double bytes_per_second;       // Of neighbours' rows, in aggregation.
};

// Times a typical layer's shapes, for a few hundredths of a second.
ComputeRates MeasureRates(Device& device);

}  // namespace cleave
