#include "client/files/formats/numbered_edges.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "client/files/column_kinds.h"
#include "client/files/formats/chunk_senders.h"
#include "client/files/formats/numbered_rows.h"

namespace cleave {
namespace {

using EdgeFile = NumberedGraph::Edges;

struct Edge {
  // What makes two rows the same link.
  using Key = std::tuple<int64_t, int64_t, std::optional<int64_t>>;
  Key key() const { return {source, destination, relation}; }
  Key reversed() const { return {destination, source, relation}; }

  int64_t source;
  int64_t destination;
  std::optional<int64_t> relation = {};
  std::optional<float> weight = {};
  std::optional<int64_t> time = {};
  std::optional<double> label = {};
  std::span<const float> features = {};  // Valid until the next edge is read.
};

// An optional file with a row for each edge, read in step with the edges.
class EdgeRows {
 public:
  absl::Status Open(const std::optional<Input>& input, bool one_number = true) {
    if (!input) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(matrix_, Matrix::Open(*input));
    if (matrix_->width() == 1 || !one_number) return absl::OkStatus();
    return BadInput(matrix_->name(), ": must have one number an edge");
  }

  // There must be a file.
  absl::StatusOr<MatrixRow> NextRow() {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, HasMore());
    if (!more) return BadInput(matrix_->name(), ": has fewer rows than there are edges");
    ++rows_;
    used_ += matrix_->width();
    return MatrixRow(block_).first(used_).last(matrix_->width());
  }

  // Sets `value` to the next number, unless there is no file. `convert` refuses all but `what`.
  template <typename T>
  absl::Status Next(std::optional<T> (*convert)(double), std::string_view what,
                    std::optional<T>& value) {
    if (matrix_ == nullptr) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const MatrixRow row, NextRow());
    value = convert(row[0]);
    if (value) return absl::OkStatus();
    return BadInput(matrix_->name(), ", row ", rows_, ": ", row[0], " is not ", what);
  }

  absl::Status CheckEnded() {
    if (matrix_ == nullptr) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const bool more, HasMore());
    return more ? WrongRows(matrix_->name(), "more", rows_, "edges") : absl::OkStatus();
  }

 private:
  absl::StatusOr<bool> HasMore() {
    if (used_ < block_.size()) return true;
    used_ = 0;
    CLEAVE_RETURN_IF_ERROR(matrix_->Read(matrix_->block_rows(), block_).status());
    return !block_.empty();
  }

  std::unique_ptr<Matrix> matrix_;
  std::vector<double> block_;
  size_t used_ = 0;
  int64_t rows_ = 0;
};

class EdgeAttributes {
 public:
  absl::Status Open(const EdgeFile& edges) {
    for (const NumberedGraph::Feature& feature : edges.features) {
      CLEAVE_RETURN_IF_ERROR(features_.emplace_back().Open(feature.rows, /*one_number=*/false));
    }
    CLEAVE_RETURN_IF_ERROR(labels_.Open(edges.labels));
    CLEAVE_RETURN_IF_ERROR(weights_.Open(edges.weights));
    CLEAVE_RETURN_IF_ERROR(times_.Open(edges.times));
    return relations_.Open(edges.relations);
  }

  absl::Status Next(Edge& edge) {
    row_.clear();
    for (EdgeRows& feature : features_) {
      CLEAVE_ASSIGN_OR_RETURN(const MatrixRow numbers, feature.NextRow());
      row_.insert(row_.end(), numbers.begin(), numbers.end());
    }
    edge.features = row_;
    CLEAVE_RETURN_IF_ERROR(labels_.Next(LabelOrNan, "a label", edge.label));
    CLEAVE_RETURN_IF_ERROR(weights_.Next(FiniteFloat, "a finite float32", edge.weight));
    CLEAVE_RETURN_IF_ERROR(times_.Next(TimeOf, "a whole number or seconds since 1970", edge.time));
    return relations_.Next(ExactInteger, "the number of a relation", edge.relation);
  }

  absl::Status CheckEnded() {
    for (EdgeRows& feature : features_) CLEAVE_RETURN_IF_ERROR(feature.CheckEnded());
    CLEAVE_RETURN_IF_ERROR(labels_.CheckEnded());
    CLEAVE_RETURN_IF_ERROR(weights_.CheckEnded());
    CLEAVE_RETURN_IF_ERROR(times_.CheckEnded());
    return relations_.CheckEnded();
  }

 private:
  static std::optional<float> FiniteFloat(double number) {
    const auto rounded = static_cast<float>(number);
    return std::isfinite(rounded) ? std::optional(rounded) : std::nullopt;
  }
  static std::optional<double> LabelOrNan(double number) {
    return std::isinf(number) ? std::nullopt : std::optional(number);
  }

  std::vector<EdgeRows> features_;
  std::vector<float> row_;
  EdgeRows labels_;
  EdgeRows weights_;
  EdgeRows times_;
  EdgeRows relations_;
};

// Gives `take` each edge.
template <typename Take>
absl::Status ForEachEdge(const EdgeFile& edges, const VertexCounts& counts, const Take& take) {
  for (const std::string& end : {edges.from, edges.to}) {
    if (counts.contains(end)) continue;
    return BadInput(edges.ends.name(), ": is for the vertex type ", Quoted(end),
                    ", which has no count");
  }
  const int64_t sources = counts.at(edges.from);
  const int64_t destinations = counts.at(edges.to);
  CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(edges.ends, edges.by_column));
  EdgeAttributes attributes;
  CLEAVE_RETURN_IF_ERROR(attributes.Open(edges));
  const auto add = [&](int64_t row, MatrixRow ends) -> absl::Status {
    if (ends.size() != (edges.triples ? 3 : 2)) {
      return BadInput(matrix->name(), ": has ", ends.size(), " numbers for an edge; it must have 2",
                      edges.by_column ? ", in the shape (2, edges)" : "");
    }
    CLEAVE_ASSIGN_OR_RETURN(const int64_t source, VertexIn(*matrix, row, ends[0], sources));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t destination,
                            VertexIn(*matrix, row, ends.back(), destinations));
    Edge edge = {source, destination};
    CLEAVE_RETURN_IF_ERROR(attributes.Next(edge));
    if (edges.triples) {
      edge.relation = ExactInteger(ends[1]);
      if (!edge.relation) {
        return BadInput(matrix->name(), ", row ", row, ": ", ends[1],
                        " is not the number of a relation");
      }
    }
    return take(edge);
  };
  CLEAVE_ASSIGN_OR_RETURN(const int64_t rows, ForEachRow(*matrix, add));
  if (const int64_t stated = edges.count.value_or(rows); rows != stated) {
    return WrongRows(matrix->name(), rows < stated ? "fewer" : "more", stated, "edges");
  }
  return attributes.CheckEnded();
}

absl::StatusOr<std::vector<v1::Column>> FeatureColumnsOf(const EdgeFile& edges) {
  std::vector<v1::Column> columns;
  for (const NumberedGraph::Feature& feature : edges.features) {
    CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(feature.rows));
    v1::Column& column = columns.emplace_back();
    column.set_name(feature.name);
    column.set_kind(matrix->width() == 1 ? v1::Column::KIND_NUMBER : v1::Column::KIND_VECTOR);
    column.set_width(matrix->width());
    column.set_stated(true);
  }
  return columns;
}

// Sends the edges of one type: the graph's own, and those that its splits list.
//
// The graph's files may have its validation and test edges among the rest too, where they would be
// trained on and carry messages. Links to predict are therefore sent from the lists, and the
// graph's copies left out. Where edges have labels it is the other way round, since the copies have
// the features: they take their split, and any label, from the lists.
class EdgeTypeSender {
 public:
  // `last_time` is the latest of all edges so far. Held-out edges come without times, and follow
  // it, validation by 1 and test by 2, as the years of ogbl-collab do.
  EdgeTypeSender(const VertexCounts& counts, const EdgeColumnNames& names, const Sending& sending,
                 std::optional<int64_t>& last_time)
      : counts_(counts), names_(names), sending_(sending), last_time_(last_time) {}

  void Add(const EdgeFile& file) {
    (file.split == v1::SPLIT_UNSPECIFIED ? own_ : lists_).push_back(&file);
  }

  absl::Status SendOwn() {
    CLEAVE_RETURN_IF_ERROR(SurveyLabels());
    for (const EdgeFile* list : lists_) CLEAVE_RETURN_IF_ERROR(ReadList(*list));
    for (const EdgeFile* file : own_) CLEAVE_RETURN_IF_ERROR(Send(*file));
    return absl::OkStatus();
  }

  absl::Status SendLists() {
    for (const EdgeFile* list : lists_) CLEAVE_RETURN_IF_ERROR(Send(*list));
    return absl::OkStatus();
  }

 private:
  struct Listed {
    v1::Split split;
    std::optional<double> label;
    bool in_graph = false;
  };

  // Labels of 0 and 1 may be two classes, or tell links from negative examples. Those are seldom
  // edges of the graph.
  absl::StatusOr<bool> LabelsItsEdges(const EdgeFile& training) const {
    absl::flat_hash_map<Edge::Key, bool> zeros;  // Whether each is an edge.
    bool others = false;
    CLEAVE_RETURN_IF_ERROR(ForEachEdge(training, counts_, [&](const Edge& edge) {
      if (edge.label == 0) zeros[edge.key()] = false;
      others = others || (edge.label != 0 && edge.label != 1);
      return absl::OkStatus();
    }));
    if (others || zeros.empty()) return others;
    size_t found = 0;
    for (const EdgeFile* file : own_) {
      CLEAVE_RETURN_IF_ERROR(ForEachEdge(*file, counts_, [&](const Edge& edge) {
        const auto zero = zeros.find(edge.key());
        if (zero != zeros.end() && !std::exchange(zero->second, true)) ++found;
        return absl::OkStatus();
      }));
    }
    return found * 2 > zeros.size();
  }

  absl::Status SurveyLabels() {
    for (const EdgeFile* list : lists_) {
      if (list->split != v1::SPLIT_TRAIN || lists_label_) continue;
      CLEAVE_ASSIGN_OR_RETURN(lists_label_, LabelsItsEdges(*list));
    }
    // For links, the training edges are the graph's own.
    std::erase_if(lists_, [&](const EdgeFile* list) {
      return !lists_label_ && list->split == v1::SPLIT_TRAIN;
    });
    LabelMatrix all = {1, {}};
    for (const auto* files : {&own_, &lists_}) {
      for (const EdgeFile* file : *files) {
        if (!file->labels || (files == &lists_ && !lists_label_)) continue;
        CLEAVE_ASSIGN_OR_RETURN(const auto own,
                                LabelMatrix::Read(*file->labels, file->count, "edges"));
        all.values.insert(all.values.end(), own.values.begin(), own.values.end());
      }
    }
    labelled_ = !all.values.empty();
    are_classes_ = all.AreClasses();
    // Beside other negative numbers, as among ratings, -1 is a label like them.
    minus_one_is_none_ = are_classes_ && !all.AreSigns() &&
                         std::ranges::none_of(all.values, [](double label) { return label < -1; });
    return absl::OkStatus();
  }

  bool IsNegativeExample(const EdgeFile& file, const Edge& edge) const {
    return file.split != v1::SPLIT_UNSPECIFIED && !lists_label_ && edge.label == 0;
  }

  absl::Status ReadList(const EdgeFile& list) {
    return ForEachEdge(list, counts_, [&](const Edge& edge) {
      if (IsNegativeExample(list, edge)) return absl::OkStatus();
      const Listed own = {list.split, lists_label_ ? edge.label : std::nullopt};
      const auto [earlier, added] = listed_.try_emplace(edge.key(), own);
      const Listed& other = earlier->second;
      if (added || !labelled_ || (other.split == own.split && other.label == own.label)) {
        return absl::OkStatus();
      }
      return BadInput(list.ends.name(), ": the pair ", edge.source, ", ", edge.destination,
                      " is listed before, with another split or label, so it is unclear which edge "
                      "has which. Save the edges as a table with 'label' and 'split'");
    });
  }

  // Null if no list has it.
  Listed* Find(const EdgeFile& file, const Edge& edge) {
    auto found = listed_.find(edge.key());
    if (found == listed_.end() && sending_.undirected && file.from == file.to) {
      found = listed_.find(edge.reversed());
    }
    return found == listed_.end() ? nullptr : &found->second;
  }

  absl::StatusOr<v1::EdgeChunk> Describe(const EdgeFile& file) const {
    v1::EdgeChunk common;
    common.mutable_origin()->set_file(file.ends.name());
    common.set_type(file.type);
    common.set_from(file.from);
    common.set_to(file.to);
    common.set_undirected(sending_.undirected);
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Column> columns, FeatureColumnsOf(file));
    for (const v1::Column& column : columns) {
      v1::VertexChunk& attributes = *common.mutable_attributes();
      (*attributes.add_columns() = column).set_name(names_.Of(file.type, column.name()));
      attributes.set_feature_width(attributes.feature_width() + column.width());
    }
    if (labelled_ && !are_classes_) common.mutable_attributes()->add_value_names("label");
    return common;
  }

  // The split that the edge is sent with, or nothing if it is left out.
  std::optional<v1::Split> Place(const EdgeFile& file, Edge& edge) {
    if (IsNegativeExample(file, edge)) return std::nullopt;
    Listed* listed = Find(file, edge);
    if (file.split != v1::SPLIT_UNSPECIFIED) {
      edge.label = listed->label;
      return listed->in_graph ? std::nullopt : std::optional(file.split);
    }
    if (listed == nullptr) return v1::SPLIT_UNSPECIFIED;
    if (!labelled_) return std::nullopt;
    listed->in_graph = true;
    if (listed->label) edge.label = listed->label;
    return listed->split;
  }

  absl::Status Send(const EdgeFile& file) {
    CLEAVE_ASSIGN_OR_RETURN(v1::EdgeChunk common, Describe(file));
    EdgeSender sender(std::move(common), sending_.sink);
    const bool is_list = file.split != v1::SPLIT_UNSPECIFIED;
    int64_t sent = 0;
    int64_t left_out = 0;
    CLEAVE_RETURN_IF_ERROR(ForEachEdge(file, counts_, [&](Edge edge) {
      const std::optional<v1::Split> split = Place(file, edge);
      left_out += split ? 0 : 1;
      if (!split) return absl::OkStatus();
      last_time_ = std::max(last_time_, edge.time);
      if (last_time_ && file.split > v1::SPLIT_TRAIN) {
        edge.time = *last_time_ + (file.split == v1::SPLIT_VAL ? 1 : 2);
      }
      CLEAVE_RETURN_IF_ERROR(
          sender.Add(++sent, edge.source, edge.destination, edge.weight, edge.time, edge.relation));
      sender.AddFeatures(edge.features);
      if (labelled_) {
        sender.AddLabel(minus_one_is_none_ && edge.label == -1 ? NAN : edge.label.value_or(NAN));
      }
      if (is_list || (labelled_ && !lists_.empty())) sender.AddSplit(*split);
      return absl::OkStatus();
    }));
    if (left_out > 0 && !is_list) {
      sending_.note(absl::StrCat(file.ends.name(), ": ", left_out,
                                 " of its edges are validation or test edges, and are held out"));
    }
    return sender.Finish();
  }

  const VertexCounts& counts_;
  const EdgeColumnNames& names_;
  const Sending& sending_;
  std::optional<int64_t>& last_time_;
  std::vector<const EdgeFile*> own_;
  std::vector<const EdgeFile*> lists_;
  absl::flat_hash_map<Edge::Key, Listed> listed_;
  bool labelled_ = false;
  bool lists_label_ = false;  // Whether the lists' labels are those of the edges.
  bool are_classes_ = false;
  bool minus_one_is_none_ = false;
};

}  // namespace

absl::Status SendNumberedEdges(const std::vector<EdgeFile>& files, const VertexCounts& counts,
                               const Sending& sending) {
  EdgeColumnNames names;
  std::optional<int64_t> last_time;
  std::vector<EdgeTypeSender> types;
  std::map<std::tuple<std::string, std::string, std::string>, size_t> places;
  for (const EdgeFile& file : files) {
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Column> columns, FeatureColumnsOf(file));
    for (const v1::Column& column : columns) names.Add(file.type, column);
    const auto [place, added] = places.try_emplace({file.type, file.from, file.to}, types.size());
    if (added) types.emplace_back(counts, names, sending, last_time);
    types[place->second].Add(file);
  }
  for (EdgeTypeSender& type : types) CLEAVE_RETURN_IF_ERROR(type.SendOwn());
  for (EdgeTypeSender& type : types) CLEAVE_RETURN_IF_ERROR(type.SendLists());
  return absl::OkStatus();
}

}  // namespace cleave
