#include "client/files/link_model.h"

#include <nlohmann/json.hpp>

#include "client/files/file_digest.h"
#include "client/files/file_system.h"
#include "client/files/table.h"
#include "client/files/text.h"
#include "client/files/weights_file.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/recommendations.h"
#include "common/model/model_options.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<LinkModel::EdgeType>> ReadEdgeTypes(const fs::path& path) try {
  const auto report = nlohmann::json::parse(ContentsOf(path).value_or(""));
  std::vector<LinkModel::EdgeType> types;
  for (const auto& type : report.at("edge_types")) {
    types.push_back({type.at("name"), type.at("from"), type.at("to"), type.at("predicted"), {}});
  }
  return types;
} catch (const nlohmann::json::exception&) {
  return BadInput(Printable(path.string()),
                  " is missing, or not the report of a link_prediction job");
}

absl::Status ReadVectors(const fs::path& path, std::vector<LinkModel::EdgeType>& types) {
  CLEAVE_ASSIGN_OR_RETURN(const auto file, OpenWeights(path));
  const absl::StatusOr<DecodedModel> model = DecodeSafetensors(*file, file->size());
  CLEAVE_RETURN_IF_ERROR(Annotate(model.status(), Printable(path.string())));
  const auto decoder = std::ranges::find(model->tensors, kDecoderWeights, &NamedTensor::name);
  if (decoder == model->tensors.end()) return absl::OkStatus();
  if (decoder->shape.size() != 2 || decoder->shape[0] != std::ssize(types)) {
    return BadInput(Printable(path.string()), " is for other edge types than report.json");
  }
  for (auto next = decoder->values.begin(); LinkModel::EdgeType& type : types) {
    type.vector.assign(next, next + decoder->shape[1]);
    next += decoder->shape[1];
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LinkModel> LinkModel::Open(const fs::path& results) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path folder, ResolvePath(results));
  LinkModel model;
  model.embeddings_ = folder / "embeddings.parquet";
  CLEAVE_ASSIGN_OR_RETURN(model.edge_types_, ReadEdgeTypes(folder / "report.json"));
  CLEAVE_RETURN_IF_ERROR(ReadVectors(folder / "model.safetensors", model.edge_types_));
  std::erase_if(model.edge_types_, [](const EdgeType& type) { return !type.predicted; });
  if (!IsFile(model.embeddings_)) {
    return BadInput("there is no ", Printable(model.embeddings_.string()),
                    "; 'cleave infer' writes it");
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto table, Table::Open(model.embeddings_, {}));
  CLEAVE_ASSIGN_OR_RETURN(const int id, table->Require("id"));
  CLEAVE_ASSIGN_OR_RETURN(const int type, table->Find("type"));
  model.ids_ = {table->columns()[id].type == ColumnType::kInteger, table->columns()[id].given_type};
  model.typed_ = type != kNoColumn;
  return model;
}

absl::StatusOr<const LinkModel::EdgeType*> LinkModel::Find(const std::string& name,
                                                           const std::string& from) const {
  std::vector<LinkTypeName> names;
  names.reserve(edge_types_.size());
  for (const EdgeType& type : edge_types_) names.push_back({type.name, type.from});
  CLEAVE_ASSIGN_OR_RETURN(const size_t chosen, ChooseLinkType(names, {name, from}));
  return &edge_types_[chosen];
}

absl::Status LinkModel::ForEachVertex(const Visit& visit) const {
  CLEAVE_ASSIGN_OR_RETURN(const auto table, Table::Open(embeddings_, {}));
  CLEAVE_ASSIGN_OR_RETURN(const int id, table->Require("id"));
  CLEAVE_ASSIGN_OR_RETURN(const int type, table->Find("type"));
  CLEAVE_ASSIGN_OR_RETURN(const int embedding, table->Require("embedding"));
  const auto& columns = table->columns();
  if (!ids_.integers && !columns[id].has_text()) return table->BadType(id, "integers or text");
  if (typed_ && !columns[type].has_text()) return table->BadType(type, "text");
  if (columns[embedding].type != ColumnType::kList) return table->BadType(embedding, "lists");
  std::vector<int> wanted = {id, embedding};
  if (typed_) wanted.push_back(type);
  size_t width = edge_types_.empty() ? 0 : edge_types_.front().vector.size();
  return table->Scan(wanted, [&](const RowBatch& batch) {
    const Cells& ids = batch.columns[id];
    const Cells& lists = batch.columns[embedding];
    for (size_t row = 0; row < batch.row_numbers.size(); ++row) {
      const std::span values(lists.items.data() + lists.Start(row),
                             lists.ends[row] - lists.Start(row));
      if (width == 0) width = values.size();
      if (values.size() != width || width == 0) {
        return table->BadCell(batch.row_numbers[row], embedding, "does not have the model's width");
      }
      visit(typed_ ? batch.columns[type].Text(row) : "",
            ids_.integers ? absl::StrCat(ids.integers[row]) : std::string(ids.Text(row)), values);
    }
    return absl::OkStatus();
  });
}

}  // namespace cleave
