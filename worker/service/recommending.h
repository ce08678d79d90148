#pragma once

// Sets up a Recommender from the store and a trained model, for a job that recommends and for
// online answers.

#include <functional>
#include <vector>

#include "common/rpc/graph_reader.h"
#include "worker/service/attempt_context.h"
#include "worker/service/trained_model.h"
#include "worker/tasks/recommender.h"

namespace cleave {

// Has the model compute this worker's vertices, and hands over their embeddings.
using ComputeEmbeddings = std::function<void(const TakeRows&)>;

// `types` lists the removed vertices, whose embeddings it drops. The references must outlive it.
Recommender MakeRecommender(Device& device, Collectives& collectives, Model& model,
                            const GraphTypes& types, const ComputeEmbeddings& compute);

// The edges of one type into the vertices of `own`, held out or not.
KnownLinks ReadKnownLinks(GraphReader& graph, int edge_type, const VertexEmbeddings& own);

// One rank's share of a job with `infer.recommend`. On rank 0, `take` gets the row of results of
// each source that no earlier attempt has stored.
void RecommendForAll(const AttemptContext& attempt, TrainedModel& model, StoreClient& store,
                     const TakeRows& take);

}  // namespace cleave
