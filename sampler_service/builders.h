#pragma once

// Which FragmentBuilder serves which kind of device.

#include <functional>
#include <memory>

#include "common/device/processor.h"
#include "sampler_service/fragment_builder.h"

namespace cleave {

// Makes a builder that queues its work on `stream`. `graph` must outlive the builder.
using BuilderFactory = std::function<std::unique_ptr<FragmentBuilder>(
    const GraphPart& graph, const std::shared_ptr<Stream>& stream)>;

// Whether this build can sample into that kind's memory. A worker on any other kind still trains:
// its sampler runs on the CPU, and batches are copied to the device as from another process.
bool CanSampleOn(const DeviceKind& kind);

// `processor` itself if it can sample, and otherwise the CPU with as many threads.
Processor SamplingProcessorFor(const Processor& processor);

// Throws std::invalid_argument unless CanSampleOn the processor's kind.
BuilderFactory BuildersFor(const Processor& processor);

// How many edges one of those builders samples in a second, from a trial of some milliseconds on a
// small random graph. The coordinator plans with it.
double MeasureEdgesPerSecond(const Processor& processor);

}  // namespace cleave
