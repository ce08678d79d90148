#pragma once

// The pass over a dataset that precedes training. It fits the feature encoders, counts the labels,
// and looks for columns that leak the label. It fits nothing on the validation and test vertices of
// the type whose labels the job predicts, nor on the edges that it holds out, nor on anything
// from after the latest training target.

#include "absl/status/status.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// Serves the call of this name in graph_store.proto, which has its contract.
absl::Status SurveyDataset(const Database& database, const v1::SurveyDatasetRequest& request,
                           v1::SurveyDatasetResponse& response);

}  // namespace cleave::store
