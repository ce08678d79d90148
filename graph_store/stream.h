#pragma once

// Streams of messages as callbacks, so that the store's logic needs no gRPC. Both types only refer
// to a callable, so pass them down as arguments, and keep none beyond the call that was given it.

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace cleave::store {

// Fills in the next message. False at the stream's end, and an error if it was cut off.
template <typename Message>
using Source = absl::FunctionRef<absl::StatusOr<bool>(Message&)>;

// Takes the next message. An error ends the stream.
template <typename Message>
using Sink = absl::FunctionRef<absl::Status(const Message&)>;

}  // namespace cleave::store
