#include "client/files/attribute_reader.h"

#include <algorithm>
#include <set>

#include "client/files/column_kinds.h"
#include "common/columns/columns.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

void MarkMissing(const std::vector<std::string>& stand_ins, int64_t rows, v1::ValueColumn& labels) {
  if (stand_ins.empty()) return;
  labels.mutable_missing()->resize(rows);
  const std::span ends = ValuesIn<uint32_t>(labels.ends());
  for (int64_t row = 0; row < rows; ++row) {
    const size_t start = row == 0 || ends.empty() ? 0 : ends[row - 1];
    const std::string label = ends.empty() ? absl::StrCat(ValuesIn<int64_t>(labels.data())[row])
                                           : labels.data().substr(start, ends[row] - start);
    if (std::ranges::count(stand_ins, label) > 0) (*labels.mutable_missing())[row] = 1;
  }
}

absl::StatusOr<NpyFile> OpenFeatureFile(const TableSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(NpyFile npy, NpyFile::Open(Input(source.feature_file)));
  if (npy.width() == 0) return BadInput(npy.name(), ": has no columns");
  return npy;
}

std::string_view AdviceOnUnused(const TableSource& source) {
  if (source.of_targets) {
    return "A target has only an id, a time, a label and a split, since other columns often tell "
           "what happened next. 'columns: {label: NAME}' in dataset.yaml names the label";
  }
  if (source.appends) return "An append adds no column to its dataset";
  if (source.of_edges) {
    return "In dataset.yaml, 'features: [NAME, ...]' chooses the features, and 'columns: {type: "
           "NAME}' makes a column the edges' type, or likewise their split or train_mask";
  }
  return "'features: [NAME, ...]' in dataset.yaml chooses the features: numbers, text, "
         "timestamps, or lists of equally many numbers";
}

}  // namespace

absl::Status ReadRole(const RowRun& run, const TableSource& source, const Roles& roles,
                      const std::string& role, v1::ValueColumn& values) {
  CLEAVE_RETURN_IF_ERROR(run.Values(roles.at(role), /*optional=*/role == "label", values));
  if (values.kind() == v1::ValueColumn::KIND_UNTYPED &&
      std::ranges::count(source.text_roles, role) > 0) {
    values.set_kind(v1::ValueColumn::KIND_TEXT);
  }
  return absl::OkStatus();
}

absl::Status AttributeReader::Survey(const TableSources& sources, const TableSources& listing) {
  CLEAVE_ASSIGN_OR_RETURN(columns_, FindFeatureColumns(listing, note_));
  CLEAVE_ASSIGN_OR_RETURN(label_values_, LabelValues::Find(sources));
  for (const TableSource* source : sources) {
    if (source->feature_file.empty()) continue;
    absl::StrAppend(&npy_names_, npy_names_.empty() ? "" : ", ",
                    Printable(source->feature_file.filename().string()));
    if (!source->of_edges) continue;
    CLEAVE_ASSIGN_OR_RETURN(const NpyFile npy, OpenFeatureFile(*source));
    columns_[source] = {NumericColumns({}, npy.width()).Get(0)};
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> AttributeReader::BeginFeatures(const Table& table,
                                                                const TableSource& source,
                                                                size_t index) {
  if (index == 0 || source.feature_file.empty()) {
    npy_.reset();
    rows_for_npy_ = 0;
  }
  if (!source.feature_file.empty()) {
    if (index == 0) {
      CLEAVE_ASSIGN_OR_RETURN(npy_, OpenFeatureFile(source));
    }
    return std::vector<int>();
  }
  std::vector<v1::Column> columns = columns_[&source];
  if (source.of_edges) {
    // Edges have gaps in the columns that their file lacks, or has for another purpose.
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> candidates, FeatureCandidates(table, source));
    const std::set<int> own(candidates.begin(), candidates.end());
    std::erase_if(columns, [&](const v1::Column& column) {
      return !own.contains(table.Find(column.name()).value_or(kNoColumn));
    });
  } else {
    // Even if `features` lists the time, it is sent once, by VertexTimes.
    CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
    const int time = roles.at("time");
    std::erase_if(columns, [&](const v1::Column& column) {
      return time != kNoColumn && table.Find(column.name()).value_or(kNoColumn) == time;
    });
  }
  return features_.Begin(table, std::move(columns), source.appends);
}

absl::Status AttributeReader::Scan(Table& table, const TableSource& source, size_t index,
                                   const Roles& roles, const std::vector<int>& others,
                                   const Take& take) {
  CLEAVE_ASSIGN_OR_RETURN(std::vector<int> wanted, BeginFeatures(table, source, index));
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> values, label_values_.ColumnsOf(table, source));
  for (const std::vector<int>& more : {ColumnsWithRoles(roles), values, others}) {
    wanted.insert(wanted.end(), more.begin(), more.end());
  }
  std::ranges::sort(wanted);
  wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
  if (index == 0) CLEAVE_RETURN_IF_ERROR(NoteColumns(table, source, wanted));
  const size_t extra_row_bytes =
      npy_ ? std::min<size_t>(npy_->width(), kMaxMessageBytes) * sizeof(float)
           : features_.embedded_bytes();
  CLEAVE_RETURN_IF_ERROR(ScanRuns(table, wanted, extra_row_bytes, [&](const RowRun& run) {
    // Past the array's end, rows are only counted, for the message.
    rows_for_npy_ += run.rows();
    if (npy_ && rows_for_npy_ > npy_->rows()) return absl::OkStatus();
    v1::VertexChunk chunk;
    chunk.set_rows(run.rows());
    CLEAVE_RETURN_IF_ERROR(ReadIds(run, source, roles, chunk));
    if (!values.empty()) {
      CLEAVE_RETURN_IF_ERROR(label_values_.Read(table, source, values, run, chunk));
    } else if (roles.at("label") != kNoColumn && !source.remove) {
      CLEAVE_RETURN_IF_ERROR(ReadRole(run, source, roles, "label", *chunk.mutable_labels()));
      MarkMissing(source.missing, run.rows(), *chunk.mutable_labels());
    }
    ids_.Add(chunk.ids(), table.name(), run.first_row());
    labels_.Add(chunk.labels(), table.name(), run.first_row());
    CLEAVE_RETURN_IF_ERROR(npy_ ? ReadNpyRows(source, chunk) : features_.Read(run, chunk));
    return take(run, chunk);
  }));
  if (!source.of_edges) CLEAVE_RETURN_IF_ERROR(ids_.CheckLastRow(note_));
  return index + 1 == source.files.size() ? CheckNpyRows(source) : absl::OkStatus();
}

void AttributeReader::Report() const {
  ids_.Report(note_);
  labels_.Report(note_);
}

absl::Status AttributeReader::NoteColumns(const Table& table, const TableSource& source,
                                          std::vector<int> used) {
  if (source.remove || (source.feature_columns && source.chose_features) || npy_)
    return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> ignored, IgnoredColumns(table, source));
  used.insert(used.end(), ignored.begin(), ignored.end());
  for (int column = 0; source.of_edges && column < std::ssize(table.columns()); ++column) {
    // Spare splits have a note of their own.
    const std::string& name = table.columns()[column].name;
    const bool listed = !source.text.columns.empty();
    if ((listed && IsPlaceholder(source, name)) || HasName(source.spare_splits, name))
      used.push_back(column);
  }
  NoteUnused(table, used, AdviceOnUnused(source), note_);
  for (const char* mask : kMaskRoles) {
    if (std::ranges::count(columns_[&source], mask, &v1::Column::name) == 0) continue;
    note_(absl::StrCat(table.name(), ": '", mask, "' is a feature. To split by it, say 'columns: {",
                       mask, ": ", mask, "}' in dataset.yaml"));
  }
  return absl::OkStatus();
}

absl::Status AttributeReader::ReadIds(const RowRun& run, const TableSource& source,
                                      const Roles& roles, v1::VertexChunk& chunk) const {
  if (roles.at("id") == kNoColumn) return absl::OkStatus();
  absl::Status read = ReadRole(run, source, roles, "id", *chunk.mutable_ids());
  if (read.ok() || !source.of_edges || source.column_names.contains("id")) return read;
  return BadInput(read.message(), ". Edges need no ids: 'ignore: [id]' in dataset.yaml drops them");
}

absl::Status AttributeReader::ReadNpyRows(const TableSource& source, v1::VertexChunk& chunk) {
  CLEAVE_RETURN_IF_ERROR(npy_->Read(chunk.rows(), npy_rows_));
  chunk.set_feature_width(npy_->width());
  chunk.set_features(AsBytes(npy_rows_));
  if (source.of_edges) {
    *chunk.add_columns() = columns_[&source].front();
  } else {
    chunk.add_feature_columns(npy_names_);
  }
  return absl::OkStatus();
}

absl::Status AttributeReader::CheckNpyRows(const TableSource& source) const {
  if (!npy_ || npy_->rows() == rows_for_npy_) return absl::OkStatus();
  return BadInput(npy_->name(), ": has ", npy_->rows(), " rows but ",
                  Printable(source.files[0].string()),
                  source.files.size() > 1 ? " and the files after it have " : " has ",
                  rows_for_npy_, "; it must have one for each, in the same order");
}

}  // namespace cleave
