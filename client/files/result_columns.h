#pragma once

#include "cleave/v1/catalog.pb.h"
#include "client/files/arrow_columns.h"

namespace cleave {

// A chunk's rows of predictions.parquet and embeddings.parquet. Either may have no columns.
struct ResultColumns {
  static arrow::Result<ResultColumns> Of(const v1::PredictionChunk& chunk,
                                         const v1::Dataset& dataset);

  NamedArrays predictions;
  NamedArrays embeddings;
  // How many floats a row of each has, over all its columns.
  int64_t prediction_width = 0;
  int64_t embedding_width = 0;
};

}  // namespace cleave
