#include "client/files/result_columns.h"

#include <algorithm>
#include <span>

#include "absl/strings/numbers.h"
#include "arrow/array/builder_nested.h"
#include "arrow/array/builder_primitive.h"
#include "client/files/id_types.h"
#include "client/files/probabilities.h"
#include "client/files/text.h"

namespace cleave {
namespace {

// For each row, the class with the greatest logit; the first of equals.
ArrayResult ClassArray(const v1::Classes& classes, std::span<const float> logits) {
  arrow::StringBuilder text;
  arrow::Int64Builder integers;
  for (; !logits.empty(); logits = logits.subspan(classes.names_size())) {
    const std::span<const float> row = logits.first(classes.names_size());
    const std::string& label =
        classes.names(static_cast<int>(std::ranges::max_element(row) - row.begin()));
    if (classes.text()) {
      ARROW_RETURN_NOT_OK(text.Append(label));
    } else if (int64_t integer = 0; absl::SimpleAtoi(label, &integer)) {
      ARROW_RETURN_NOT_OK(integers.Append(integer));
    } else {
      return arrow::Status::Invalid("the server sent ", Quoted(label), " as an integer class");
    }
  }
  return classes.text() ? text.Finish() : integers.Finish();
}

ArrayResult ListArray(std::vector<float> values, int64_t rows, int64_t width) {
  std::vector<int32_t> offsets(rows + 1);
  for (int64_t row = 0; row <= rows; ++row) offsets[row] = static_cast<int32_t>(row * width);
  return std::make_shared<arrow::ListArray>(
      arrow::list(arrow::float32()), rows, arrow::Buffer::FromVector(std::move(offsets)),
      std::make_shared<arrow::FloatArray>(rows * width,
                                          arrow::Buffer::FromVector(std::move(values))));
}

// For each row, the labels whose logits are positive.
ArrayResult LabelsArray(const v1::Classes& labels, std::span<const float> logits) {
  const auto names = std::make_shared<arrow::StringBuilder>();
  arrow::ListBuilder lists(arrow::system_memory_pool(), names);
  for (size_t i = 0; i < logits.size(); ++i) {
    const auto label = static_cast<int>(i % labels.names_size());
    if (label == 0) ARROW_RETURN_NOT_OK(lists.Append());
    if (logits[i] > 0) ARROW_RETURN_NOT_OK(names->Append(labels.names(label)));
  }
  return lists.Finish();
}

arrow::Status AddPredictions(const v1::PredictionChunk& chunk, const v1::Classes& outputs,
                             NamedArrays& columns) {
  const int64_t width = outputs.names_size();
  if (width == 0) return arrow::Status::Invalid("the server sent predictions but no classes");
  ARROW_ASSIGN_OR_RAISE(const auto values, Unpack<float>(chunk.logits(), chunk.rows() * width));
  ARROW_ASSIGN_OR_RAISE(const auto lists, ListArray(values, chunk.rows(), width));
  if (outputs.kind() == v1::Classes::KIND_VALUES) {
    columns.emplace_back("prediction",
                         width > 1 ? lists : static_cast<const arrow::ListArray&>(*lists).values());
    return arrow::Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto predicted, outputs.kind() == v1::Classes::KIND_LABELS
                                                  ? LabelsArray(outputs, values)
                                                  : ClassArray(outputs, values));
  ARROW_ASSIGN_OR_RAISE(const auto probabilities,
                        ListArray(Probabilities(outputs, values), chunk.rows(), width));
  columns.insert(columns.end(),
                 {{"prediction", predicted}, {"logits", lists}, {"probabilities", probabilities}});
  return arrow::Status::OK();
}

// The user's ids of the edges' ends, and of the edges themselves if they have any.
arrow::Result<NamedArrays> EdgeNames(const v1::PredictionChunk& chunk, const v1::Dataset& dataset) {
  const auto has = [](const auto& types, int index) { return index >= 0 && index < types.size(); };
  if (!has(dataset.edge_types(), dataset.outputs().edge_type())) {
    return arrow::Status::Invalid("the server sent predictions for an unknown edge type");
  }
  const v1::EdgeType& type = dataset.edge_types(dataset.outputs().edge_type());
  if (!has(dataset.vertex_types(), type.from()) || !has(dataset.vertex_types(), type.to())) {
    return arrow::Status::Invalid("the server sent an edge type without its vertex types");
  }
  NamedArrays names;
  const auto add = [&](const char* name, const v1::ValueColumn& ids, const v1::VertexType& rows) {
    ARROW_ASSIGN_OR_RAISE(const auto stored, IdArray(ids, chunk.rows()));
    ARROW_ASSIGN_OR_RAISE(auto given, InGivenType(stored, rows.id_type()));
    names.emplace_back(name, std::move(given));
    return arrow::Status::OK();
  };
  ARROW_RETURN_NOT_OK(add("src", chunk.sources(), dataset.vertex_types(type.from())));
  ARROW_RETURN_NOT_OK(add("dst", chunk.destinations(), dataset.vertex_types(type.to())));
  if (chunk.has_ids()) ARROW_RETURN_NOT_OK(add("id", chunk.ids(), type.rows()));
  return names;
}

// The targets' times, as dates if the user gave dates. They have no zone, as most users' have none.
ArrayResult TimeArray(const v1::PredictionChunk& chunk, const v1::VertexType& type) {
  ARROW_ASSIGN_OR_RAISE(auto times, Unpack<int64_t>(chunk.times(), chunk.rows()));
  const arrow::Int64Array integers(chunk.rows(), arrow::Buffer::FromVector(std::move(times)));
  return integers.View(type.dated_targets() ? arrow::timestamp(arrow::TimeUnit::SECOND)
                                            : arrow::int64());
}

arrow::Result<NamedArrays> VertexNames(const v1::PredictionChunk& chunk,
                                       const v1::Dataset& dataset) {
  const auto& types = dataset.vertex_types();
  if (chunk.vertex_type() < 0 || chunk.vertex_type() >= types.size()) {
    return arrow::Status::Invalid("the server sent predictions but no classes");
  }
  const bool every_type = dataset.outputs().kind() == v1::Classes::KIND_EMBEDDINGS;
  const bool as_text = every_type && std::ranges::any_of(types, &v1::VertexType::text_ids);
  ARROW_ASSIGN_OR_RAISE(auto ids, IdArray(chunk.ids(), chunk.rows(), as_text));
  ARROW_ASSIGN_OR_RAISE(ids, InGivenType(ids, every_type ? SharedIdType(dataset)
                                                         : types[chunk.vertex_type()].id_type()));
  NamedArrays names = {{"id", ids}};
  if (types.size() > 1) {
    ARROW_ASSIGN_OR_RAISE(const auto type,
                          RepeatedText(types[chunk.vertex_type()].name(), chunk.rows()));
    names.emplace_back("type", type);
  }
  if (!chunk.times().empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto times, TimeArray(chunk, types[chunk.vertex_type()]));
    names.emplace_back("time", times);
  }
  return names;
}

}  // namespace

arrow::Result<ResultColumns> ResultColumns::Of(const v1::PredictionChunk& chunk,
                                               const v1::Dataset& dataset) {
  const bool of_edges = dataset.outputs().has_edge_type();
  ARROW_ASSIGN_OR_RAISE(NamedArrays names,
                        of_edges ? EdgeNames(chunk, dataset) : VertexNames(chunk, dataset));
  ResultColumns columns;
  if (dataset.outputs().kind() != v1::Classes::KIND_EMBEDDINGS) {
    columns.predictions = names;
    columns.prediction_width =
        int64_t{dataset.outputs().names_size()} * (HasProbabilities(dataset.outputs()) ? 2 : 1);
    ARROW_RETURN_NOT_OK(AddPredictions(chunk, dataset.outputs(), columns.predictions));
  }
  if (of_edges || chunk.embeddings().empty() || chunk.rows() == 0) return columns;
  const int64_t width = columns.embedding_width =
      chunk.embeddings().size() / sizeof(float) / chunk.rows();
  ARROW_ASSIGN_OR_RAISE(auto values, Unpack<float>(chunk.embeddings(), chunk.rows() * width));
  ARROW_ASSIGN_OR_RAISE(const auto embeddings, ListArray(std::move(values), chunk.rows(), width));
  columns.embeddings = std::move(names);
  columns.embeddings.emplace_back("embedding", embeddings);
  return columns;
}

}  // namespace cleave
