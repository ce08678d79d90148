#pragma once

#include "absl/status/status.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// What a job needs to know before it trains. graph_store.proto has the contract.
absl::Status SurveyDataset(const Database& database, const v1::SurveyDatasetRequest& request,
                           v1::SurveyDatasetResponse& response);

}  // namespace cleave::store
