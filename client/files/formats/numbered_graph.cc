#include "client/files/formats/numbered_graph.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/columns.h"
#include "client/files/formats/chunk_senders.h"
#include "client/files/formats/numbered_edges.h"
#include "client/files/formats/numbered_rows.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

using Vertices = NumberedGraph::Vertices;

bool IsIdOrSplit(const std::string& name) {
  return HasName({"id", "ids", "eid", "_ID", "_TYPE"}, name) || name.starts_with("split");
}

// Keeps the features that are `named` by the manifest's `key`, as NumberedGraph::ChooseFeatures
// describes. `types` are those of the vertices or of the edges.
template <typename Type>
absl::Status KeepFeatures(std::vector<Type>& types,
                          const std::optional<std::vector<std::string>>& named, bool or_all,
                          const Note& note) {
  using Feature = NumberedGraph::Feature;
  constexpr bool kOfVertices = std::is_same_v<Type, Vertices>;
  const char* key = kOfVertices ? "features" : "edge_features";
  const std::vector<std::string> wanted = named.value_or(std::vector<std::string>{"feat"});
  std::set<std::string> present;
  std::set<std::string> unused;
  for (Type& type : types) {
    std::vector<Feature> chosen;
    for (const std::string& name : wanted) {
      const auto found = std::ranges::find(type.features, name, &Feature::name);
      if (found != type.features.end()) chosen.push_back(*found);
    }
    if (chosen.empty() && !named && or_all) {
      std::ranges::copy_if(type.features, std::back_inserter(chosen), [](const Feature& feature) {
        return !absl::StrContains(feature.name, "label") && !feature.name.ends_with("mask") &&
               (kOfVertices || !IsIdOrSplit(feature.name));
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
    note(absl::StrCat("not used: the ", kOfVertices ? "vertices' " : "edges' ",
                      absl::StrJoin(unused, ", "), ". 'graph: {file: PATH, ", key,
                      ": [NAME, ...]}' in a dataset.yaml chooses"));
  }
  for (const std::string& name : wanted) {
    if (!named || present.contains(name)) continue;
    return BadInput("'", key, "' has ", Quoted(name), ", but the graph has ",
                    present.empty() ? "none" : absl::StrJoin(present, ", "));
  }
  return absl::OkStatus();
}

class VertexSender {
 public:
  VertexSender(const Vertices& vertices, const Sending& sending)
      : vertices_(vertices), sending_(sending) {}

  absl::Status Send() {
    if (vertices_.labels) {
      CLEAVE_ASSIGN_OR_RETURN(labels_,
                              LabelMatrix::Read(*vertices_.labels, vertices_.count, "vertices"));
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
    const auto add = [&](int64_t row, MatrixRow values) -> absl::Status {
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
    CLEAVE_ASSIGN_OR_RETURN(const LabelMatrix own,
                            LabelMatrix::Read(*subset.labels, std::ssize(listed), "vertices"));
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
      AddLabels(MatrixRow(labels_.values).subspan(first * labels_.width, rows * labels_.width),
                chunk);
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
  void AddLabels(MatrixRow labels, v1::VertexChunk& chunk) const {
    if (!are_classes_) {
      for (int64_t i = 0; i < labels_.width; ++i) chunk.add_value_names(absl::StrCat(i));
      chunk.set_values(AsBytes(std::vector<float>(labels.begin(), labels.end())));
      return;
    }
    SetClasses(labels, least_class_, chunk);
  }

  const Vertices& vertices_;
  const Sending& sending_;
  LabelMatrix labels_;
  int least_class_ = 0;
  bool are_classes_ = false;
  std::string splits_;
  std::vector<std::unique_ptr<Matrix>> features_;
  std::string feature_names_;
  int64_t width_ = 0;
  std::vector<double> block_;
};

}  // namespace

Vertices* NumberedGraph::Find(const std::string& type) {
  const auto found = std::ranges::find(vertices, type, &Vertices::type);
  return found == vertices.end() ? nullptr : &*found;
}

absl::Status NumberedGraph::ChooseFeatures(const GraphSource& source, bool or_all,
                                           const Note& note) {
  CLEAVE_RETURN_IF_ERROR(KeepFeatures(vertices, source.features, or_all, note));
  return KeepFeatures(edges, source.edge_features, /*or_all=*/true, note);
}

absl::Status NumberedGraph::Send(const Sending& sending) const {
  VertexCounts counts;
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
  return SendNumberedEdges(edges, counts, sending);
}

}  // namespace cleave
