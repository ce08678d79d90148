#include "client/files/link_scores.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "arrow/array/builder_primitive.h"
#include "client/files/columns.h"
#include "client/files/row_run.h"
#include "client/files/table_file.h"
#include "client/files/text.h"

namespace cleave {
namespace {

// The embeddings of some vertices, by type and id.
class Wanted {
 public:
  explicit Wanted(const LinkModel& model) : model_(model) {}

  // Empty until Load, and after it if there is no such vertex.
  const std::vector<float>& Of(const std::string& type, const std::string& id) {
    return rows_[{model_.typed() ? type : "", id}];
  }
  absl::Status Load() {
    return model_.ForEachVertex([this](std::string_view type, const std::string& id, auto values) {
      const auto found = rows_.find(std::pair(std::string(type), id));
      if (found != rows_.end()) found->second.assign(values.begin(), values.end());
    });
  }

 private:
  const LinkModel& model_;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::vector<float>> rows_;
};

std::string Unknown(const std::string& type, const std::string& id) {
  return "the model has no vertex " + Quoted(id) + (type.empty() ? "" : " of type " + Quoted(type));
}

std::vector<float> QueryOf(std::vector<float> source, const LinkModel::EdgeType& type) {
  for (size_t i = 0; i < type.vector.size(); ++i) source[i] *= type.vector[i];
  return source;
}

float DotProduct(std::span<const float> query, std::span<const float> destination) {
  return std::transform_reduce(query.begin(), query.end(), destination.begin(), 0.0F);
}

absl::StatusOr<std::vector<std::string>> ReadTextColumn(const RowRun& run, int column) {
  v1::ValueColumn values;
  CLEAVE_RETURN_IF_ERROR(run.Values(column, /*optional=*/false, values));
  std::vector<std::string> texts;
  if (values.kind() == v1::ValueColumn::KIND_INTEGER) {
    for (const int64_t value : ValuesIn<int64_t>(values.data()))
      texts.push_back(absl::StrCat(value));
    return texts;
  }
  for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(values.ends())) {
    texts.push_back(values.data().substr(start, end - start));
    start = end;
  }
  return texts;
}

arrow::Result<NamedArrays> PairColumns(std::span<const ScoredPair> pairs, bool integer_ids,
                                       bool with_types) {
  NamedArrays columns;
  for (const auto& [name, end] :
       {std::pair("src", &ScoredPair::source), {"dst", &ScoredPair::destination}}) {
    arrow::StringBuilder text;
    arrow::Int64Builder integers;
    for (const ScoredPair& pair : pairs) {
      ARROW_RETURN_NOT_OK(integer_ids ? integers.Append(std::stoll(pair.*end))
                                      : text.Append(pair.*end));
    }
    ARROW_ASSIGN_OR_RAISE(const auto ids, integer_ids ? integers.Finish() : text.Finish());
    columns.emplace_back(name, ids);
  }
  arrow::StringBuilder types;
  arrow::FloatBuilder scores;
  for (const ScoredPair& pair : pairs) {
    ARROW_RETURN_NOT_OK(types.Append(pair.type->name));
    ARROW_RETURN_NOT_OK(scores.Append(pair.score));
  }
  if (with_types) columns.emplace_back("type", types.Finish().ValueOrDie());
  columns.emplace_back("score", scores.Finish().ValueOrDie());
  return columns;
}

}  // namespace

absl::StatusOr<std::vector<ScoredPair>> ScorePairs(const LinkModel& model,
                                                   const std::filesystem::path& file,
                                                   const std::string& type,
                                                   const std::string& from) {
  EdgeSource source;
  source.type = type;
  CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(file));
  // Here, since no dataset.yaml can rename them.
  for (const char* end : {"src", "dst"}) CLEAVE_RETURN_IF_ERROR(table->Require(end).status());
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
  std::vector<ScoredPair> pairs;
  std::vector<int64_t> row_numbers;
  std::map<std::string, const LinkModel::EdgeType*> types;
  Wanted wanted(model);
  const auto add = [&](const RowRun& run) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const auto sources, ReadTextColumn(run, roles.at("src")));
    CLEAVE_ASSIGN_OR_RETURN(const auto destinations, ReadTextColumn(run, roles.at("dst")));
    std::vector<std::string> names(run.rows(), type);
    if (roles.at("type") != kNoColumn) {
      CLEAVE_ASSIGN_OR_RETURN(names, ReadTextColumn(run, roles.at("type")));
    }
    for (int64_t row = 0; row < run.rows(); ++row) {
      const LinkModel::EdgeType*& own = types[names[row]];
      if (own == nullptr) {
        CLEAVE_ASSIGN_OR_RETURN(own, model.Find(names[row], from));
      }
      pairs.push_back({sources[row], destinations[row], own});
      row_numbers.push_back(run.first_row() + row);
      wanted.Of(own->from, sources[row]);
      wanted.Of(own->to, destinations[row]);
    }
    return absl::OkStatus();
  };
  CLEAVE_RETURN_IF_ERROR(
      ScanRuns(*table, {roles.at("src"), roles.at("dst"), roles.at("type")}, 0, add));
  CLEAVE_RETURN_IF_ERROR(wanted.Load());
  for (auto row = row_numbers.begin(); auto& [source_id, destination_id, own, score] : pairs) {
    const std::vector<float>& one = wanted.Of(own->from, source_id);
    const std::vector<float>& other = wanted.Of(own->to, destination_id);
    if (one.empty()) return table->BadCell(*row, roles.at("src"), Unknown(own->from, source_id));
    if (other.empty())
      return table->BadCell(*row, roles.at("dst"), Unknown(own->to, destination_id));
    score = DotProduct(QueryOf(one, *own), other);
    ++row;
  }
  return pairs;
}

absl::StatusOr<std::vector<ScoredPair>> Recommend(
    const LinkModel& model, const LinkModel::EdgeType& type, const std::vector<Asker>& askers,
    size_t count, const std::function<bool(const std::string&)>& offered) {
  Wanted wanted(model);
  for (const Asker& asker : askers) wanted.Of(type.from, asker.id);
  CLEAVE_RETURN_IF_ERROR(wanted.Load());
  std::vector<std::vector<float>> queries;
  for (const Asker& asker : askers) {
    const std::vector<float>& own = wanted.Of(type.from, asker.id);
    if (own.empty()) return BadInput(Unknown(type.from, asker.id));
    queries.push_back(QueryOf(own, type));
  }
  // Heaps, each with its worst on top.
  std::vector<std::vector<ScoredPair>> best(askers.size());
  const auto worse = std::greater<>();
  CLEAVE_RETURN_IF_ERROR(
      model.ForEachVertex([&](std::string_view own_type, const std::string& id, auto values) {
        if (model.typed() && own_type != type.to) return;
        if (offered && !offered(id)) return;
        for (size_t i = 0; i < askers.size(); ++i) {
          const float score = DotProduct(queries[i], values);
          if (best[i].size() == count && score <= best[i].front().score) continue;
          if (askers[i].known.contains(id) || (type.from == type.to && id == askers[i].id))
            continue;
          best[i].push_back({askers[i].id, id, &type, score});
          std::ranges::push_heap(best[i], worse, &ScoredPair::score);
          if (best[i].size() <= count) continue;
          std::ranges::pop_heap(best[i], worse, &ScoredPair::score);
          best[i].pop_back();
        }
      }));
  std::vector<ScoredPair> pairs;
  for (std::vector<ScoredPair>& own : best) {
    std::ranges::sort_heap(own, worse, &ScoredPair::score);
    std::ranges::move(own, std::back_inserter(pairs));
  }
  return pairs;
}

absl::Status SavePairs(const TableTarget& target, const std::vector<ScoredPair>& pairs,
                       const LinkModel& model) {
  constexpr size_t kRowsAtOnce = 1 << 16;
  CLEAVE_ASSIGN_OR_RETURN(const auto file, TableFile::Create(target));
  file->SetIdType(model.id_type());
  const bool with_types =
      std::ranges::any_of(pairs, [](const auto& pair) { return !pair.type->name.empty(); });
  for (size_t first = 0; first == 0 || first < pairs.size(); first += kRowsAtOnce) {
    const std::span some =
        std::span(pairs).subspan(first, std::min(kRowsAtOnce, pairs.size() - first));
    CLEAVE_RETURN_IF_ERROR(file->Add(PairColumns(some, model.integer_ids(), with_types)));
  }
  return file->Finish();
}

}  // namespace cleave
