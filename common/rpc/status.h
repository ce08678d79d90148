#pragma once

// Conversions at the edge of a service. Libraries use absl::Status alone, from common/status.h.

#include <grpcpp/support/status.h>

#include <string>

#include "common/status.h"

namespace cleave {

inline grpc::Status ToGrpc(const absl::Status& status) {
  // gRPC drops a status whose message overflows the response's metadata.
  constexpr size_t kMaxMessageBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxMessageBytes))};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace cleave
