#pragma once

// Lays out downloaded predictions as the columns that users get.

#include "cleave/v1/catalog.pb.h"
#include "client/files/arrow_columns.h"

namespace cleave {

// One chunk's rows of predictions.parquet and of embeddings.parquet. A table has no columns if the
// job does not produce it.
struct ResultColumns {
  // `dataset` is the one that came with the results, whose `outputs` say what the logits mean.
  static arrow::Result<ResultColumns> Of(const v1::PredictionChunk& chunk,
                                         const v1::Dataset& dataset);

  NamedArrays predictions;
  NamedArrays embeddings;
  // How many floats a row of each has, over all its columns.
  int64_t prediction_width = 0;
  int64_t embedding_width = 0;
};

}  // namespace cleave
