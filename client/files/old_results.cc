#include "client/files/old_results.h"

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/files/file_digest.h"
#include "client/files/file_system.h"
#include "client/pages/html.h"
#include "parquet/file_reader.h"
#include "parquet/metadata.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// Whether report.html quotes exactly this job file, as it does the one that Cleave saved.
bool IsOnPage(const fs::path& job_file, const std::string& page) {
  const std::string job = ContentsOf(job_file).value_or("");
  std::string shown = "<pre>";
  for (const std::string_view line : absl::StrSplit(job, '\n')) shown += Escaped(line) + "\n";
  return absl::StrContains(page, shown + "</pre>");
}

// Cleave adds no metadata, where pyarrow, pandas, Polars and Spark all do.
bool IsCleavesTable(const fs::path& file, const std::string& column) try {
  const auto metadata = parquet::ParquetFileReader::OpenFile(file)->metadata();
  const parquet::schema::GroupNode& columns = *metadata->schema()->group_node();
  return metadata->created_by().starts_with("parquet-cpp") &&
         metadata->key_value_metadata() == nullptr && columns.FieldIndex("id") == 0 &&
         columns.FieldIndex(column) > 0;
} catch (const parquet::ParquetException&) {
  return false;
}

}  // namespace

bool IsInOldResults(const fs::path& folder, const std::string& name) {
  constexpr std::chrono::seconds kSavingTakes{10};
  if (IsUri(folder)) return false;
  const auto report =
      nlohmann::json::parse(ContentsOf(folder / "report.json").value_or(""), nullptr,
                            /*allow_exceptions=*/false);
  if (!report.contains("counters") || !report.contains("decisions") || !report.contains("steps")) {
    return false;
  }
  const fs::path file = folder / name;
  const fs::path page = folder / "report.html";
  std::error_code absent;
  if (fs::last_write_time(file, absent) >
      std::max(fs::last_write_time(folder / "report.json", absent),
               fs::last_write_time(page, absent)) +
          kSavingTakes) {
    return false;
  }
  const bool of_links = report.contains("edge_types");
  if (name == "predictions.parquet") return !of_links && IsCleavesTable(file, "prediction");
  if (name == "embeddings.parquet") {
    return (of_links || report.contains("inference")) && IsCleavesTable(file, "embedding");
  }
  if (name == "job.yaml") return IsOnPage(file, ContentsOf(page).value_or(""));
  return name == "model.safetensors" || name == "report.html" || name == "report.json";
}

}  // namespace cleave
