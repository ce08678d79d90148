#include "client/files/results_writer.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "arrow/memory_pool.h"
#include "client/files/dataset_reader.h"
#include "client/files/parquet_writer.h"
#include "client/files/result_columns.h"
#include "client/files/staged_file.h"
#include "client/files/text.h"
#include "client/pages/report_page.h"
#include "common/job/job_config.h"
#include "common/job/outputs.h"
#include "common/rpc/bytes.h"
#include "parquet/properties.h"
#include "yaml-cpp/yaml.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModel = "model.safetensors";
constexpr const char* kPredictions = "predictions.parquet";
constexpr const char* kEmbeddings = "embeddings.parquet";
constexpr const char* kJob = "job.yaml";
constexpr const char* kPage = "report.html";
constexpr const char* kReport = "report.json";

// A row group is held in memory until it is full.
constexpr int64_t kRowGroupValues = int64_t{1} << 20;

// A job that chose its edges' split column was submitted without the key, since the import applied
// it. The saved job needs it back, to hold out the same edges when it runs again.
std::string WithEdgeSplit(const std::string& job_yaml, const v1::Dataset& dataset) {
  const std::string split = EdgeSplitIn(dataset.fingerprint());
  if (split.empty() || absl::StrContains(job_yaml, "\nsplit:")) return job_yaml;
  YAML::Emitter out;
  out << YAML::BeginMap << YAML::Key << "split" << YAML::Value << YAML::DoubleQuoted << split
      << YAML::EndMap;
  return absl::StrCat(job_yaml, out.c_str(), "\n");
}

class StagedWriter : public ResultsWriter {
 public:
  StagedWriter(fs::path folder, std::unique_ptr<OutputFolder> output)
      : folder_(std::move(folder)), output_(std::move(output)) {}

  absl::Status Add(const v1::DownloadResultsResponse& piece) override {
    if (piece.has_dataset()) dataset_ = WithDefaultOutputs(piece.dataset());
    if (piece.has_model()) Attempt([&] { return Append(kModel, piece.model()); });
    if (piece.has_report()) Attempt([&] { return Append(kReport, piece.report()); });
    if (piece.has_predictions()) Attempt([&] { return AddPredictions(piece.predictions()); });
    return status_;
  }

  absl::Status Finish(const std::string& submitted_yaml) override {
    const std::string job_yaml = WithEdgeSplit(submitted_yaml, dataset_);
    Attempt([&] { return Append(kJob, job_yaml); });
    Attempt([&] { return AddPage(job_yaml); });
    Attempt([&] { return Close(); });
    CLEAVE_RETURN_IF_ERROR(status_);
    return output_->Publish({kPredictions, kEmbeddings, kModel, kJob, kPage, kReport});
  }

 private:
  // Nothing is attempted after a failure, so a file with a gap is never published.
  template <typename Step>
  void Attempt(const Step& step) {
    if (!status_.ok()) return;
    if (const arrow::Status status = step(); !status.ok()) {
      status_ = absl::InternalError(absl::StrCat("cannot save the results in ",
                                                 Printable(folder_.string()), ": ",
                                                 Printable(status.ToString())));
    }
  }

  arrow::Result<std::shared_ptr<StagedFile>> Staged(const std::string& name) {
    if (!files_.contains(name)) {
      ARROW_ASSIGN_OR_RAISE(files_[name], StagedFile::Create(output_->Staged(name)));
    }
    return files_[name];
  }

  arrow::Status Append(const std::string& name, std::string_view bytes) {
    ARROW_ASSIGN_OR_RAISE(const auto file, Staged(name));
    return file->Write(bytes);
  }

  arrow::Status AddPredictions(const v1::PredictionChunk& chunk) {
    ARROW_ASSIGN_OR_RAISE(const auto columns, ResultColumns::Of(chunk, dataset_));
    ARROW_RETURN_NOT_OK(AddRows(kPredictions, columns.predictions, columns.prediction_width));
    return AddRows(kEmbeddings, columns.embeddings, columns.embedding_width);
  }

  // `width` is how many floats a row has.
  arrow::Status AddRows(const std::string& name, const NamedArrays& columns, int64_t width) {
    if (columns.empty()) return arrow::Status::OK();
    const auto batch = BatchOf(columns);
    const auto& schema = batch->schema();
    if (!tables_.contains(name)) {
      parquet::WriterProperties::Builder properties;
      // Arrow's own allocator holds on to tens of MiB that it has freed.
      properties.memory_pool(arrow::system_memory_pool());
      // Ids and floats do not repeat.
      properties.disable_dictionary()->enable_dictionary("type");
      if (dataset_.outputs().kind() != v1::Classes::KIND_VALUES)
        properties.enable_dictionary("prediction");
      properties.max_row_group_length(std::max<int64_t>(1, kRowGroupValues / width));
      ARROW_ASSIGN_OR_RAISE(const auto file, Staged(name));
      ARROW_ASSIGN_OR_RAISE(tables_[name], ParquetWriter::Open(schema, file, properties.build()));
    }
    if (!schema->Equals(tables_[name]->schema())) {
      return arrow::Status::Invalid("the server sent both integer and text ids");
    }
    return tables_[name]->Write(batch);
  }

  arrow::Status AddPage(const std::string& job_yaml) {
    for (const char* name : {kModel, kReport}) {
      if (!files_.contains(name)) return arrow::Status::Invalid("the server sent no ", name);
    }
    std::ifstream report(output_->Staged(kReport));
    const absl::StatusOr<std::string> page = ReportPage(report, dataset_.ref().name(), job_yaml);
    // The page is no reason to lose the results.
    return page.ok() ? Append(kPage, *page) : arrow::Status::OK();
  }

  arrow::Status Close() {
    for (const auto& [name, table] : tables_) ARROW_RETURN_NOT_OK(table->Close());
    for (const auto& [name, file] : files_) {
      ARROW_RETURN_NOT_OK(file->Close());
      output_->NoteDigest(name, file->digest());
    }
    return arrow::Status::OK();
  }

  fs::path folder_;
  std::unique_ptr<OutputFolder> output_;
  absl::Status status_;
  v1::Dataset dataset_;
  std::map<std::string, std::shared_ptr<StagedFile>> files_;
  std::map<std::string, std::unique_ptr<ParquetWriter>> tables_;
};

}  // namespace

absl::Status ResultsWriter::Check(const fs::path& folder, const v1::JobConfig& job,
                                  const Paths& inputs) {
  std::vector<std::string> names = {kModel, kJob, kPage, kReport};
  const bool predicts = job.has_infer() || job.eval().every() > 0;
  if (predicts && !PredictsLinks(job)) names.emplace_back(kPredictions);
  const bool embeds = job.has_infer() ? !PredictsEdgeLabels(job) : predicts && PredictsLinks(job);
  if (embeds) names.emplace_back(kEmbeddings);
  return OutputFolder::Check(folder, names, inputs);
}

absl::StatusOr<std::unique_ptr<ResultsWriter>> ResultsWriter::Create(const fs::path& folder,
                                                                     const Paths& inputs) {
  CLEAVE_ASSIGN_OR_RETURN(auto output, OutputFolder::Open(folder, inputs));
  return std::make_unique<StagedWriter>(folder, std::move(output));
}

}  // namespace cleave
