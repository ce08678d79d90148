#include "client/files/recommendations_file.h"

#include <utility>

#include "absl/strings/match.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/array/concatenate.h"
#include "arrow/compute/api_vector.h"
#include "client/files/id_types.h"
#include "client/files/table_file.h"
#include "common/model/link_ranking.h"

namespace cleave {
namespace {

template <typename ArrowArray, typename Value>
std::shared_ptr<arrow::Array> ArrayOfValues(std::vector<Value> values) {
  const int64_t count = std::ssize(values);
  return std::make_shared<ArrowArray>(count, arrow::Buffer::FromVector(std::move(values)));
}

ArrayResult AllIdsIn(const v1::ValueColumn& ids) {
  const bool integers = ids.kind() == v1::ValueColumn::KIND_INTEGER;
  return IdArray(
      ids, integers ? ids.data().size() / sizeof(int64_t) : ids.ends().size() / sizeof(uint32_t));
}

class RecommendationsTable final : public RecommendationsFile {
 public:
  RecommendationsTable(std::unique_ptr<TableFile> file, bool is_parquet)
      : file_(std::move(file)), is_parquet_(is_parquet) {}

  absl::Status Add(const v1::DownloadResultsResponse& piece) override {
    if (piece.has_dataset()) return TakeTypes(piece.dataset());
    if (piece.has_candidates()) pieces_.push_back(piece.candidates());
    if (!piece.has_predictions()) return absl::OkStatus();
    begun_ = true;
    return file_->Add(ColumnsOf(piece.predictions()));
  }

  absl::StatusOr<int64_t> Finish() override {
    if (!begun_) {
      // Every source has been removed, and the file gets just its headings.
      v1::PredictionChunk none;
      *none.mutable_ids() = NoIdsOf(source_type_);
      CLEAVE_RETURN_IF_ERROR(file_->Add(ColumnsOf(none)));
    }
    CLEAVE_RETURN_IF_ERROR(file_->Finish());
    return rows_;
  }

 private:
  static v1::ValueColumn NoIdsOf(const v1::VertexType& type) {
    v1::ValueColumn ids;
    ids.set_kind(type.text_ids() ? v1::ValueColumn::KIND_TEXT : v1::ValueColumn::KIND_INTEGER);
    return ids;
  }

  absl::Status TakeTypes(const v1::Dataset& dataset) {
    const v1::Classes& outputs = dataset.outputs();
    const auto has = [&](int type) { return type >= 0 && type < dataset.vertex_types_size(); };
    if (outputs.kind() != v1::Classes::KIND_RECOMMENDATIONS || !has(outputs.vertex_type()) ||
        !has(outputs.destination_type())) {
      return absl::DataLossError("the server sent other results than recommendations");
    }
    source_type_ = dataset.vertex_types(outputs.vertex_type());
    destination_type_ = dataset.vertex_types(outputs.destination_type());
    return absl::OkStatus();
  }

  arrow::Status JoinCandidates() {
    if (pieces_.empty()) pieces_.push_back(NoIdsOf(destination_type_));
    arrow::ArrayVector arrays;
    for (const v1::ValueColumn& piece : std::exchange(pieces_, {})) {
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(), AllIdsIn(piece));
    }
    return arrow::Concatenate(arrays).Value(&candidates_);
  }

  // The ids at these indices. The two ends may differ in their given type, so TableFile cannot
  // restore it.
  ArrayResult IdsAt(const arrow::Array& ids, std::vector<int32_t> indices,
                    const v1::VertexType& type) const {
    ARROW_ASSIGN_OR_RAISE(
        const auto taken,
        arrow::compute::Take(ids, *ArrayOfValues<arrow::Int32Array>(std::move(indices))));
    return InGivenType(taken, is_parquet_ ? type.id_type() : "");
  }

  arrow::Result<NamedArrays> ColumnsOf(const v1::PredictionChunk& chunk) {
    if (candidates_ == nullptr) ARROW_RETURN_NOT_OK(JoinCandidates());
    ARROW_ASSIGN_OR_RAISE(const auto ids, IdArray(chunk.ids(), chunk.rows()));
    const int64_t top =
        chunk.embeddings().size() / sizeof(ScoredVertex) / std::max<int64_t>(1, chunk.rows());
    const std::span best = ValuesIn<ScoredVertex>(chunk.embeddings());
    std::vector<int32_t> sources;
    std::vector<int32_t> destinations;
    std::vector<float> scores;
    std::vector<int32_t> ranks;
    for (int32_t row = 0; row < chunk.rows(); ++row) {
      for (int32_t rank = 0; const auto& [score, vertex] : best.subspan(row * top, top)) {
        if (vertex == ScoredVertex::kNone) break;
        sources.push_back(row);
        destinations.push_back(vertex);
        scores.push_back(score);
        ranks.push_back(++rank);
      }
    }
    rows_ += std::ssize(scores);
    ARROW_ASSIGN_OR_RAISE(const auto from, IdsAt(*ids, std::move(sources), source_type_));
    ARROW_ASSIGN_OR_RAISE(const auto to,
                          IdsAt(*candidates_, std::move(destinations), destination_type_));
    return NamedArrays{{"src", from},
                       {"dst", to},
                       {"score", ArrayOfValues<arrow::FloatArray>(std::move(scores))},
                       {"rank", ArrayOfValues<arrow::Int32Array>(std::move(ranks))}};
  }

  const std::unique_ptr<TableFile> file_;
  const bool is_parquet_;
  v1::VertexType source_type_;
  v1::VertexType destination_type_;
  std::vector<v1::ValueColumn> pieces_;       // Of the candidates' ids, until the first row comes.
  std::shared_ptr<arrow::Array> candidates_;  // From then on.
  bool begun_ = false;
  int64_t rows_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RecommendationsFile>> RecommendationsFile::Create(
    const TableTarget& target) {
  CLEAVE_ASSIGN_OR_RETURN(auto file, TableFile::Create(target));
  return std::make_unique<RecommendationsTable>(
      std::move(file), absl::EndsWithIgnoreCase(target.path.string(), ".parquet"));
}

}  // namespace cleave
