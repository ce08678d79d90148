#pragma once

// The survey's pass over the edges. It works out the split that the job will use, so that it fits
// nothing on an edge that the job holds out.

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/datasets.h"
#include "graph_store/survey/training_times.h"

namespace cleave::store {

// Fits the encoders of any edge features. For an edge task it also counts the classes or scales
// the target, and looks for revealing columns. It notes the times of the edges that training
// sees, which are none after `times.until`, and a temporal job on edges then sets that. If the
// edges have no features, targets or times, it reads nothing.
absl::Status SurveyEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                         const v1::SurveyDatasetRequest& request, TrainingTimes& times,
                         v1::SurveyDatasetResponse& response);

}  // namespace cleave::store
