#pragma once

#include <memory>

#include "graph_store/database.h"

namespace grpc {
class Service;
}

namespace cleave::store {

// The PreviewService of prediction.proto. `database` must outlive it.
std::unique_ptr<grpc::Service> MakePreviewService(Database& database);

}  // namespace cleave::store
