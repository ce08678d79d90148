#include "client/files/formats/numbered_graph.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/formats/chunk_senders.h"
#include "client/files/formats/matrix.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

using Vertices = NumberedGraph::Vertices;
using Row = std::span<const double>;

// Gives `take` each row and its number from 1, and returns how many there were.
template <typename Take>
absl::StatusOr<int64_t> ForEachRow(Matrix& matrix, const Take& take) {
  std::vector<double> block;
  for (int64_t rows = 0;;) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t count, matrix.Read(matrix.block_rows(), block));
    if (count == 0) return rows;
    for (int64_t i = 0; i < count; ++i) {
      CLEAVE_RETURN_IF_ERROR(take(++rows, Row(block).subspan(i * matrix.width(), matrix.width())));
    }
  }
}

absl::Status WrongRows(const std::string& file, std::string_view how, int64_t wanted,
                       std::string_view what) {
  return BadInput(file, ": has ", how, " rows than the ", wanted, " ", what, " that it is for");
}

// A whole matrix of `rows` rows.
struct Labels {
  static absl::StatusOr<Labels> Read(const Input& input, int64_t rows, std::string_view what) {
    CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(input));
    Labels labels = {matrix->width(), {}};
    const auto add = [&](int64_t row, Row values) {
      labels.values.insert(labels.values.end(), values.begin(), values.end());
      return row > rows ? WrongRows(input.name(), "more", rows, what) : absl::OkStatus();
    };
    CLEAVE_ASSIGN_OR_RETURN(const int64_t count, ForEachRow(*matrix, add));
    if (count < rows) return WrongRows(input.name(), "fewer", rows, what);
    return labels;
  }

  bool AreClasses() const {
    return width == 1 && std::ranges::all_of(values, [](double label) {
             return std::isnan(label) || ExactInteger(label).has_value();
           });
  }

  // Whether there are labels of -1 and of 1, and no others. Those are two classes.
  bool AreSigns() const {
    return std::ranges::count(values, 1) > 0 && std::ranges::all_of(values, [](double label) {
             return std::isnan(label) || std::abs(label) == 1;
           });
  }

  int64_t width = 0;
  std::vector<double> values;  // NaN where a vertex has none.
};

absl::StatusOr<int64_t> VertexIn(const Matrix& matrix, int64_t row, double value, int64_t count) {
  if (value >= 0 && value < static_cast<double>(count) && value == std::trunc(value)) {
    return static_cast<int64_t>(value);
  }
  return BadInput(matrix.name(), ", row ", row, ": ", value, " is not a vertex; there are ", count,
                  ", from 0");
}

class VertexSender {
 public:
  VertexSender(const Vertices& vertices, const Sending& sending)
      : vertices_(vertices), sending_(sending) {}

  absl::Status Send() {
    if (vertices_.labels) {
      CLEAVE_ASSIGN_OR_RETURN(labels_,
                              Labels::Read(*vertices_.labels, vertices_.count, "vertices"));
    }
    for (const auto& subset : vertices_.subsets) CLEAVE_RETURN_IF_ERROR(ReadSubset(subset));
    are_classes_ = labels_.AreClasses();
    least_class_ = labels_.AreSigns() ? -1 : 0;
    for (const auto& feature : vertices_.features) {
      CLEAVE_ASSIGN_OR_RETURN(features_.emplace_back(), Matrix::Open(feature.rows));
      width_ += features_.back()->width();
      absl::StrAppend(&feature_names_, feature_names_.empty() ? "" : ", ", feature.name);
    }
    constexpr int64_t kOtherFloats = 4;  // Allows for a row's id and split.
    const int64_t run =
        std::max<int64_t>(1, kChunkBytes / sizeof(float) / (width_ + labels_.width + kOtherFloats));
    int64_t first = 0;
    do {
      CLEAVE_RETURN_IF_ERROR(SendRun(first, std::min(run, vertices_.count - first)));
      first += run;
    } while (first < vertices_.count);
    for (const auto& matrix : features_) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t more, matrix->Read(1, block_));
      if (more > 0) return WrongRows(matrix->name(), "more", vertices_.count, "vertices");
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadSubset(const NumberedGraph::Subset& subset) {
    CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(subset.vertices));
    if (matrix->width() != 1) return BadInput(matrix->name(), ": must have one vertex a row");
    splits_.resize(vertices_.count, v1::SPLIT_UNSPECIFIED);
    std::vector<int64_t> listed;
    const auto add = [&](int64_t row, Row values) -> absl::Status {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t vertex,
                              VertexIn(*matrix, row, values[0], vertices_.count));
      if (splits_[vertex] != v1::SPLIT_UNSPECIFIED && splits_[vertex] != subset.split) {
        return BadInput(matrix->name(), ", row ", row, ": vertex ", vertex,
                        " is in another split too");
      }
      splits_[vertex] = static_cast<char>(subset.split);
      if (subset.labels) listed.push_back(vertex);
      return absl::OkStatus();
    };
    CLEAVE_RETURN_IF_ERROR(ForEachRow(*matrix, add).status());
    if (!subset.labels || listed.empty()) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const Labels own,
                            Labels::Read(*subset.labels, std::ssize(listed), "vertices"));
    constexpr int64_t kAlwaysAllowed = 1 << 22;
    constexpr int64_t kValuesPerFileByte = 16;
    // Every vertex gets a row, so a few wide ones could stand for terabytes.
    const int64_t most = kAlwaysAllowed + kValuesPerFileByte * sending_.file_bytes;
    if (own.width > 1 && own.width * vertices_.count > most) {
      return BadInput(subset.labels->name(), ": ", own.width, " values for each of ",
                      vertices_.count, " vertices are more than files of this size may describe");
    }
    if (labels_.width == 0)
      labels_ = {own.width, std::vector<double>(own.width * vertices_.count, NAN)};
    if (own.width != labels_.width) {
      return BadInput(subset.labels->name(), ": has ", own.width,
                      " columns, but other labels have ", labels_.width);
    }
    for (size_t i = 0; i < listed.size(); ++i) {
      std::copy_n(&own.values[i * own.width], own.width, &labels_.values[listed[i] * own.width]);
    }
    return absl::OkStatus();
  }

  absl::Status SendRun(int64_t first, int64_t rows) {
    v1::ImportDatasetRequest request;
    v1::VertexChunk& chunk = StartVertices(request, vertices_.type, first, rows);
    chunk.mutable_origin()->set_file(features_.empty() ? vertices_.origin : features_[0]->name());
    chunk.mutable_origin()->set_first_row(first + 1);
    if (!splits_.empty()) chunk.set_splits(splits_.substr(first, rows));
    if (labels_.width > 0) {
      AddLabels(Row(labels_.values).subspan(first * labels_.width, rows * labels_.width), chunk);
    }
    std::vector<float> features(rows * width_);
    for (int64_t column = 0; const auto& matrix : features_) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t read, matrix->Read(rows, block_));
      if (read < rows) return WrongRows(matrix->name(), "fewer", vertices_.count, "vertices");
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(&block_[row * matrix->width()], matrix->width(),
                    &features[row * width_ + column]);
      }
      column += matrix->width();
    }
    chunk.set_feature_width(width_);
    chunk.set_features(AsBytes(features));
    if (width_ > 0) chunk.add_feature_columns(feature_names_);
    return sending_.sink(request);
  }

  // These libraries mark a vertex without a class by NaN or a negative number.
  void AddLabels(Row labels, v1::VertexChunk& chunk) const {
    if (!are_classes_) {
      for (int64_t i = 0; i < labels_.width; ++i) chunk.add_value_names(absl::StrCat(i));
      chunk.set_values(AsBytes(std::vector<float>(labels.begin(), labels.end())));
      return;
    }
    v1::ValueColumn& column = *chunk.mutable_labels();
    std::vector<int64_t> classes;
    for (const double label : labels) {
      const bool present = label >= least_class_;
      classes.push_back(present ? static_cast<int64_t>(label) : 0);
      column.mutable_missing()->push_back(present ? 0 : 1);
    }
    column.set_kind(v1::ValueColumn::KIND_INTEGER);
    column.set_data(AsBytes(classes));
  }

  const Vertices& vertices_;
  const Sending& sending_;
  Labels labels_;
  int least_class_ = 0;
  bool are_classes_ = false;
  std::string splits_;
  std::vector<std::unique_ptr<Matrix>> features_;
  std::string feature_names_;
  int64_t width_ = 0;
  std::vector<double> block_;
};

using Counts = std::map<std::string, int64_t>;  // Of vertices, by type.

struct Edge {
  // What makes two rows the same link.
  using Key = std::tuple<int64_t, int64_t, std::optional<int64_t>>;

  int64_t source;
  int64_t destination;
  std::optional<int64_t> relation = {};
  std::optional<float> weight = {};
  std::optional<int64_t> time = {};
};

// An optional file with a number for each edge, read in step with the edges.
class EdgeNumbers {
 public:
  absl::Status Open(const std::optional<Input>& input) {
    if (!input) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(matrix_, Matrix::Open(*input));
    if (matrix_->width() == 1) return absl::OkStatus();
    return BadInput(matrix_->name(), ": must have one number an edge");
  }

  // Sets `value` to the next number, unless there is no file. `convert` refuses all but `what`.
  template <typename T>
  absl::Status Next(std::optional<T> (*convert)(double), std::string_view what,
                    std::optional<T>& value) {
    if (matrix_ == nullptr) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(const bool more, HasMore());
    if (!more) return BadInput(matrix_->name(), ": has fewer rows than there are edges");
    ++rows_;
    const double number = block_[used_++];
    value = convert(number);
    if (value) return absl::OkStatus();
    return BadInput(matrix_->name(), ", row ", rows_, ": ", number, " is not ", what);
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
  absl::Status Open(const NumberedGraph::Edges& edges) {
    CLEAVE_RETURN_IF_ERROR(weights_.Open(edges.weights));
    CLEAVE_RETURN_IF_ERROR(times_.Open(edges.times));
    return relations_.Open(edges.relations);
  }

  absl::Status Next(Edge& edge) {
    CLEAVE_RETURN_IF_ERROR(weights_.Next(FiniteFloat, "a finite float32", edge.weight));
    CLEAVE_RETURN_IF_ERROR(times_.Next(TimeOf, "a whole number or seconds since 1970", edge.time));
    return relations_.Next(ExactInteger, "the number of a relation", edge.relation);
  }

  absl::Status CheckEnded() {
    CLEAVE_RETURN_IF_ERROR(weights_.CheckEnded());
    CLEAVE_RETURN_IF_ERROR(times_.CheckEnded());
    return relations_.CheckEnded();
  }

 private:
  static std::optional<float> FiniteFloat(double number) {
    const auto rounded = static_cast<float>(number);
    return std::isfinite(rounded) ? std::optional(rounded) : std::nullopt;
  }

  EdgeNumbers weights_;
  EdgeNumbers times_;
  EdgeNumbers relations_;
};

// Gives `take` each edge.
template <typename Take>
absl::Status ForEachEdge(const NumberedGraph::Edges& edges, const Counts& counts,
                         const Take& take) {
  for (const std::string& end : {edges.from, edges.to}) {
    if (counts.contains(end)) continue;
    return BadInput(edges.ends.name(), ": is for the vertex type ", Quoted(end),
                    ", which has no count");
  }
  const int64_t sources = counts.at(edges.from);
  const int64_t destinations = counts.at(edges.to);
  CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(edges.ends, edges.by_column));
  std::unique_ptr<Matrix> labels;
  if (edges.labels) {
    CLEAVE_ASSIGN_OR_RETURN(labels, Matrix::Open(*edges.labels));
  }
  EdgeAttributes attributes;
  CLEAVE_RETURN_IF_ERROR(attributes.Open(edges));
  std::vector<double> label = {1};
  const auto add = [&](int64_t row, Row ends) -> absl::Status {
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
    if (labels) CLEAVE_RETURN_IF_ERROR(labels->Read(1, label).status());
    if (label.empty()) return BadInput(labels->name(), ": has fewer rows than ", matrix->name());
    return label[0] == 0 ? absl::OkStatus() : take(edge);
  };
  CLEAVE_ASSIGN_OR_RETURN(const int64_t rows, ForEachRow(*matrix, add));
  if (const int64_t stated = edges.count.value_or(rows); rows != stated) {
    return WrongRows(matrix->name(), rows < stated ? "fewer" : "more", stated, "edges");
  }
  return attributes.CheckEnded();
}

// A graph's files may list its validation and test edges among the rest too, where they would be
// trained on and carry messages.
//
// Held-out edges come without times. Where the graph has times they follow its `last_time`,
// validation by 1 and test by 2, as the years of ogbl-collab do.
absl::Status SendEdges(const NumberedGraph::Edges& edges,
                       const std::vector<NumberedGraph::Edges>& all, const Counts& counts,
                       const Sending& sending, std::optional<int64_t>& last_time) {
  absl::flat_hash_set<Edge::Key> held_out;
  for (const NumberedGraph::Edges& other : all) {
    if (edges.split != v1::SPLIT_UNSPECIFIED || other.split == v1::SPLIT_UNSPECIFIED ||
        std::tie(other.type, other.from, other.to) != std::tie(edges.type, edges.from, edges.to)) {
      continue;
    }
    CLEAVE_RETURN_IF_ERROR(ForEachEdge(other, counts, [&](const Edge& edge) {
      held_out.emplace(edge.source, edge.destination, edge.relation);
      if (sending.undirected && edges.from == edges.to) {
        held_out.emplace(edge.destination, edge.source, edge.relation);
      }
      return absl::OkStatus();
    }));
  }
  v1::EdgeChunk common;
  common.mutable_origin()->set_file(edges.ends.name());
  common.set_type(edges.type);
  common.set_from(edges.from);
  common.set_to(edges.to);
  common.set_undirected(sending.undirected);
  EdgeSender sender(common, sending.sink, edges.split);
  int64_t sent = 0;
  int64_t left_out = 0;
  CLEAVE_RETURN_IF_ERROR(ForEachEdge(edges, counts, [&](Edge edge) {
    if (held_out.contains({edge.source, edge.destination, edge.relation})) {
      ++left_out;
      return absl::OkStatus();
    }
    last_time = std::max(last_time, edge.time);
    if (last_time && edges.split > v1::SPLIT_TRAIN) {
      edge.time = *last_time + (edges.split == v1::SPLIT_VAL ? 1 : 2);
    }
    return sender.Add(++sent, edge.source, edge.destination, edge.weight, edge.time, edge.relation);
  }));
  if (left_out > 0) {
    sending.note(absl::StrCat(edges.ends.name(), ": ", left_out,
                              " of its edges are validation or test edges, and are held out"));
  }
  return sender.Finish();
}

}  // namespace

Vertices* NumberedGraph::Find(const std::string& type) {
  const auto found = std::ranges::find(vertices, type, &Vertices::type);
  return found == vertices.end() ? nullptr : &*found;
}

absl::Status NumberedGraph::ChooseFeatures(const std::optional<std::vector<std::string>>& named,
                                           const std::string& usual, bool or_all,
                                           const Note& note) {
  const std::vector<std::string> wanted = named.value_or(std::vector{usual});
  std::set<std::string> present;
  std::set<std::string> unused;
  for (Vertices& type : vertices) {
    std::vector<Feature> chosen;
    for (const std::string& name : wanted) {
      const auto found = std::ranges::find(type.features, name, &Feature::name);
      if (found != type.features.end()) chosen.push_back(*found);
    }
    if (chosen.empty() && !named && or_all) {
      std::ranges::copy_if(type.features, std::back_inserter(chosen), [](const Feature& feature) {
        return !absl::StrContains(feature.name, "label") && !feature.name.ends_with("mask");
      });
    }
    for (const Feature& feature : type.features) {
      present.insert(feature.name);
      if (std::ranges::count(chosen, feature.name, &Feature::name) == 0)
        unused.insert(feature.name);
    }
    type.features = std::move(chosen);
  }
  if (!named && !unused.empty()) {
    note(absl::StrCat("not used: the vertices' ", absl::StrJoin(unused, ", "),
                      ". 'graph: {file: PATH, features: [NAME, ...]}' in a dataset.yaml chooses"));
  }
  for (const std::string& name : wanted) {
    if (!named || present.contains(name)) continue;
    return BadInput("'features' has ", Quoted(name), ", but the graph has ",
                    present.empty() ? "none" : absl::StrJoin(present, ", "));
  }
  return absl::OkStatus();
}

absl::Status NumberedGraph::Send(const Sending& sending) const {
  Counts counts;
  int64_t total = 0;
  for (const Vertices& type : vertices) {
    CLEAVE_RETURN_IF_ERROR(CheckVertexCount(type.origin, type.count, sending));
    CLEAVE_RETURN_IF_ERROR(CheckVertexCount(type.origin, total += type.count, sending));
    if (!counts.emplace(type.type, type.count).second) {
      return BadInput(type.origin, ": has the vertex type ", Quoted(type.type), " twice");
    }
  }
  for (const Vertices& type : vertices) {
    if (sending.with_vertices) {
      CLEAVE_RETURN_IF_ERROR(VertexSender(type, sending).Send());
    } else if (!type.features.empty() || type.labels || !type.subsets.empty()) {
      sending.note(type.origin +
                   ": not used: its features, labels and splits, since 'nodes' gives the vertices");
    }
  }
  std::optional<int64_t> last_time;
  for (const Edges& type : edges) {
    CLEAVE_RETURN_IF_ERROR(SendEdges(type, edges, counts, sending, last_time));
  }
  return absl::OkStatus();
}

}  // namespace cleave
