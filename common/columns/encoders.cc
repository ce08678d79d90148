#include "common/columns/encoders.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "common/columns/columns.h"
#include "common/columns/times.h"
#include "common/status.h"

namespace cleave {
namespace {

std::string OfType(const std::string& name) {
  return name.empty() ? "" : " of type '" + name + "'";
}

bool IsUnnamedVector(const v1::Column& column) {
  return IsNumeric(column) && absl::EqualsIgnoreCase(column.name(), kUnnamedVector);
}

std::string Describe(const v1::Column& column) {
  if (!column.text_model().empty()) return "text embedded by " + column.text_model();
  if (column.kind() != v1::Column::KIND_VECTOR) return KindName(column.kind());
  return absl::StrCat("vector of ", column.width(), " features");
}

bool HoldsWords(const v1::Column& column) {
  return column.kind() == v1::Column::KIND_CATEGORY || column.kind() == v1::Column::KIND_TEXT;
}

// A few rows of text may look like categories, and the reverse. The store keeps both alike.
bool StandsFor(const v1::Column& stored, const v1::Column& trained) {
  if (IsNumeric(trained)) {
    return stored.width() == trained.width() && stored.text_model() == trained.text_model();
  }
  return stored.kind() == trained.kind() || (HoldsWords(stored) && HoldsWords(trained));
}

// An unnamed matrix, such as a .npy file's, is matched to numeric columns by position.
bool MatchesByPosition(const v1::VertexEncoders& encoders, const Columns& stored, int64_t width) {
  int64_t trained_width = 0;
  for (const v1::ColumnEncoder& encoder : encoders.columns()) {
    if (!IsNumeric(encoder.column()) || !encoder.column().text_model().empty()) return false;
    trained_width += encoder.column().width();
  }
  const bool trained_on_matrix =
      encoders.columns_size() == 1 && IsUnnamedVector(encoders.columns(0).column());
  return trained_width == width &&
         (trained_on_matrix || (stored.size() == 1 && IsUnnamedVector(stored[0])));
}

// Checks the sizes and indices that RowEncoder trusts, since a model's file may have been edited.
absl::Status CheckShape(const v1::ColumnEncoder& encoder) {
  constexpr int kMostBuckets = 1 << 16;
  const v1::Column& column = encoder.column();
  const bool timestamp = column.kind() == v1::Column::KIND_TIMESTAMP;
  const int64_t numbers = timestamp ? 1 : column.width();
  const bool text = column.kind() == v1::Column::KIND_TEXT;
  const bool sound = (IsNumeric(column) ? column.width() > 0 : column.width() == 0) &&
                     column.width() <= kMaxFeatureWidth &&
                     (IsNumeric(column) || timestamp || HoldsWords(column)) &&
                     (!timestamp || encoder.numbers_size() == 1) && encoder.buckets() >= 0 &&
                     encoder.buckets() <= kMostBuckets &&
                     (!text || encoder.word_weights_size() == encoder.vocabulary_size()) &&
                     std::ranges::all_of(encoder.numbers(), [&](const v1::NumberScale& scale) {
                       return scale.index() >= 0 && scale.index() < numbers && scale.limit() >= 0;
                     });
  if (sound) return absl::OkStatus();
  return BadInput("the model's encoder for the column '", column.name(), "' is damaged");
}

absl::Status CheckEncodedWidth(const v1::VertexEncoders& encoders) {
  if (EncodedWidth(encoders) <= kMaxFeatureWidth) return absl::OkStatus();
  return BadInput("the columns give over ", kMaxFeatureWidth, " inputs, which is the limit");
}

absl::Status CheckDirections(const v1::Encoders& trained, const v1::Encoders& present,
                             bool compares_ends) {
  std::multimap<std::string, const v1::EdgeDirection*> by_name;
  for (const v1::EdgeDirection& edges : trained.edge_types()) {
    by_name.emplace(edges.edge_type(), &edges);
  }
  const bool one_each = trained.edge_types_size() == 1 && present.edge_types_size() == 1;
  for (const v1::EdgeDirection& now : present.edge_types()) {
    // A name may serve several pairs of vertex types.
    if (!one_each && by_name.count(now.edge_type()) != 1) continue;
    const v1::EdgeDirection& then =
        one_each ? trained.edge_types(0) : *by_name.find(now.edge_type())->second;
    const std::string edges = "the edges" + OfType(now.edge_type());
    if (compares_ends && now.from() != now.to() && now.from() == then.to() &&
        now.to() == then.from()) {
      return BadInput(edges, " have another direction than in training, where they ran from '",
                      then.from(), "' to '", then.to(), "'");
    }
    if (!now.has_both_ways() || !then.has_both_ways() || now.both_ways() == then.both_ways()) {
      continue;
    }
    return BadInput(edges, " have another direction than in training: the model's were ",
                    then.both_ways() ? "undirected" : "directed", ", and the dataset's are ",
                    now.both_ways() ? "undirected" : "directed",
                    "; say 'undirected: ", then.both_ways() ? "true" : "false",
                    "' for them in dataset.yaml");
  }
  return absl::OkStatus();
}

// The columns that weights without encoders may have been trained on. Before vertices had times, a
// column `time` of integers was a number like any other, unless the user had listed only others.
Columns ColumnsForBareWeights(const v1::VertexType& type) {
  Columns columns = ColumnsOf(type);
  const bool others_listed =
      std::ranges::any_of(columns, IsNumeric) &&
      std::ranges::all_of(columns, [](const auto& own) { return own.stated() || !IsNumeric(own); });
  for (v1::Column& column : columns) {
    if (!column.is_time() || column.dated() || (others_listed && !column.stated()) ||
        !absl::EqualsIgnoreCase(column.name(), "time")) {
      continue;
    }
    column.set_kind(v1::Column::KIND_NUMBER);
    column.set_width(1);
    column.clear_is_time();
    column.clear_left_out();
  }
  return columns;
}

// Such weights take their inputs in the order of the file's columns. Clients send the time last
// wherever it stood, so among other numbers its place is not known.
absl::Status CheckPlaceOfTime(const v1::VertexEncoders& encoders, const v1::VertexType& type) {
  const v1::Column* time = TimeColumn(type.columns());
  if (time == nullptr || encoders.columns_size() < 2 ||
      encoders.columns().rbegin()->column().name() != time->name()) {
    return absl::OkStatus();
  }
  return BadInput("the model does not say whether the column '", time->name(), "'",
                  OfType(type.name()), " is one of its inputs. In dataset.yaml, say 'kinds: {",
                  time->name(), ": number}' if it is, and otherwise 'ignore: [", time->name(),
                  "]'");
}

}  // namespace

int64_t EncodedWidth(const v1::ColumnEncoder& encoder) {
  const v1::Column& column = encoder.column();
  if (HoldsWords(column)) return encoder.vocabulary_size() + encoder.buckets();
  return (IsNumeric(column) ? column.width() : 1 + kCalendarInputs) +
         std::ranges::count(encoder.numbers(), true, &v1::NumberScale::flags_gaps);
}

int64_t EncodedWidth(const v1::VertexEncoders& encoders) {
  int64_t width = 0;
  for (const v1::ColumnEncoder& encoder : encoders.columns()) width += EncodedWidth(encoder);
  return width;
}

int64_t FeatureWidth(const v1::Dataset& dataset, int type) {
  if (type >= dataset.encoders().vertex_types_size()) {
    return dataset.vertex_types(type).feature_width();
  }
  return EncodedWidth(dataset.encoders().vertex_types(type));
}

Precision FeaturePrecision(const v1::Dataset& dataset, int type) {
  if (NeedsEncoding(dataset, type)) return Precision::kFp32;
  return static_cast<Precision>(dataset.vertex_types(type).feature_precision());
}

bool NeedsEncoding(const v1::Dataset& dataset, int type) {
  if (type >= dataset.encoders().vertex_types_size()) return false;
  const v1::VertexEncoders& encoders = dataset.encoders().vertex_types(type);
  const v1::VertexType& stored = dataset.vertex_types(type);
  const bool clips = !dataset.encoders().as_stored() && stored.largest_feature() > kLargestUnscaled;
  if (stored.has_gaps() || clips || EncodedWidth(encoders) != stored.feature_width()) return true;
  const absl::StatusOr<std::vector<int64_t>> offsets = LocateColumns(encoders, stored);
  if (!offsets.ok()) return true;
  const auto may_change = [&](const v1::NumberScale& scale) {
    return scale.deviation() != 0 ||
           (scale.has_limit() && stored.largest_feature() + std::abs(scale.mean()) > scale.limit());
  };
  int64_t next = 0;
  for (int i = 0; const v1::ColumnEncoder& encoder : encoders.columns()) {
    if (!IsNumeric(encoder.column()) || (*offsets)[i++] != next ||
        std::ranges::any_of(encoder.numbers(), may_change)) {
      return true;
    }
    next += encoder.column().width();
  }
  return next != stored.feature_width();
}

absl::StatusOr<std::vector<int64_t>> LocateColumns(const v1::VertexEncoders& encoders,
                                                   const v1::VertexType& type,
                                                   std::string_view rows) {
  const Columns stored = ColumnsOf(type);
  const ColumnIndex index(stored);
  const bool by_position = MatchesByPosition(encoders, stored, type.feature_width());
  std::vector<int64_t> offsets;
  for (int64_t position = 0; const v1::ColumnEncoder& encoder : encoders.columns()) {
    CLEAVE_RETURN_IF_ERROR(CheckShape(encoder));
    const v1::Column& trained = encoder.column();
    const ColumnIndex::Place* place = index.Find(trained.name());
    const std::string column = absl::StrCat("the column '", trained.name(), "'");
    if (by_position) {
      offsets.push_back(std::exchange(position, position + trained.width()));
    } else if (place == nullptr) {
      return BadInput("the model needs ", column, ", and the dataset's ", rows, OfType(type.name()),
                      " have only ", ListColumns(stored));
    } else if (place->column->left_out() == v1::Column::LEFT_OUT_EMPTY) {
      offsets.push_back(kEmptyColumn);
    } else if (place->column->is_time() && trained.kind() == v1::Column::KIND_NUMBER &&
               trained.width() == 1) {
      offsets.push_back(kTimeAsNumber);
    } else if (StandsFor(*place->column, trained)) {
      offsets.push_back(place->offset);
    } else {
      const bool kind_helps = !IsNumeric(*place->column) || !IsNumeric(trained);
      return BadInput("the model takes ", column, " as a ", Describe(trained),
                      ", and the dataset has it as a ", Describe(*place->column),
                      kind_helps && trained.text_model().empty()
                          ? absl::StrCat("; say 'kinds: {", trained.name(), ": ",
                                         KindName(trained.kind()), "}' in dataset.yaml")
                          : "");
    }
  }
  return offsets;
}

absl::Status CheckEdgeEncoders(const v1::Encoders& encoders, const v1::Dataset& dataset) {
  const v1::VertexEncoders& own = encoders.edge_features();
  if (!own.columns().empty() && !dataset.has_edge_features()) {
    return BadInput("the model needs the edge column '", own.columns(0).column().name(),
                    "', and the dataset's edges have no features");
  }
  CLEAVE_RETURN_IF_ERROR(LocateColumns(own, dataset.edge_features(), "edges").status());
  return CheckEncodedWidth(own);
}

absl::StatusOr<v1::Encoders> MatchEncoders(const v1::Encoders& trained,
                                           const v1::Dataset& dataset) {
  v1::Encoders matched = trained;
  matched.clear_vertex_types();
  const auto& known = trained.vertex_types();
  const bool one_each = known.size() == 1 && dataset.vertex_types_size() == 1;
  for (const v1::VertexType& type : dataset.vertex_types()) {
    const auto own = one_each
                         ? known.begin()
                         : std::ranges::find(known, type.name(), &v1::VertexEncoders::vertex_type);
    if (own == known.end()) {
      return BadInput("the model was trained on other vertex or edge types than the dataset has: ",
                      "it knows no vertices of type '", type.name(), "'");
    }
    CLEAVE_RETURN_IF_ERROR(LocateColumns(*own, type).status());
    CLEAVE_RETURN_IF_ERROR(CheckEncodedWidth(*own));
    *matched.add_vertex_types() = *own;
    matched.mutable_vertex_types()->rbegin()->set_vertex_type(type.name());
  }
  CLEAVE_RETURN_IF_ERROR(CheckEdgeEncoders(trained, dataset));
  // Files that list every edge both ways suit a directed or an undirected model, so `symmetric` is
  // cleared before the directions are compared.
  v1::Dataset open;  // Only what NoteDirections reads: a list of classes may be megabytes.
  *open.mutable_edge_types() = dataset.edge_types();
  for (const v1::VertexType& type : dataset.vertex_types()) {
    open.add_vertex_types()->set_name(type.name());
  }
  for (v1::EdgeType& edges : *open.mutable_edge_types()) {
    if (edges.symmetric()) edges.clear_symmetric();
  }
  v1::Encoders present;
  NoteDirections(open, present);
  CLEAVE_RETURN_IF_ERROR(CheckDirections(trained, present, !one_each));
  return matched;
}

absl::StatusOr<v1::Encoders> EncodersAsStored(const v1::Dataset& dataset) {
  v1::Encoders encoders;
  encoders.set_as_stored(true);
  NoteDirections(dataset, encoders);
  const auto preference = [](const v1::Column& column) {
    return IsUnnamedVector(column) ? 0 : column.kind() == v1::Column::KIND_NUMBER ? 1 : 2;
  };
  for (const v1::VertexType& type : dataset.vertex_types()) {
    if (type.has_gaps()) {
      return BadInput("the features", OfType(type.name()),
                      " have gaps, and the model has no encoders to fill them; fill them in the "
                      "files, ignore their columns, or train it anew");
    }
    v1::VertexEncoders& own = *encoders.add_vertex_types();
    own.set_vertex_type(type.name());
    const Columns columns = ColumnsForBareWeights(type);
    int best = 2;
    for (const v1::Column& column : columns) best = std::min(best, preference(column));
    const bool listed = std::ranges::all_of(
        columns, [](const v1::Column& column) { return column.stated() || !IsNumeric(column); });
    for (const v1::Column& column : columns) {
      if (IsNumeric(column) && (listed || preference(column) == best)) {
        *own.add_columns()->mutable_column() = column;
      }
    }
    CLEAVE_RETURN_IF_ERROR(CheckPlaceOfTime(own, type));
  }
  return encoders;
}

void NoteDirections(const v1::Dataset& dataset, v1::Encoders& encoders) {
  std::set<std::string> names;
  for (const v1::EdgeType& edges : dataset.edge_types()) names.insert(edges.name());
  for (const v1::EdgeType& edges : dataset.edge_types()) {
    if (edges.count() == 0) continue;
    v1::EdgeDirection& direction = *encoders.add_edge_types();
    direction.set_edge_type(edges.name());
    direction.set_from(dataset.vertex_types(edges.from()).name());
    direction.set_to(dataset.vertex_types(edges.to()).name());
    // Whether `undirected` has added a type's reverse or the files gave it makes no difference.
    const bool has_twin = names.contains("rev_" + edges.name()) || edges.name().starts_with("rev_");
    if (edges.undirected() || has_twin) {
      direction.set_both_ways(true);
    } else if (edges.has_symmetric()) {
      direction.set_both_ways(edges.symmetric());
    }
  }
}

}  // namespace cleave
