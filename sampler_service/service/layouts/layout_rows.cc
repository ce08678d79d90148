#include "sampler_service/service/layouts/layout_rows.h"

#include <array>

#include "common/rpc/bytes.h"
#include "common/rpc/graph_reader.h"

namespace cleave {
namespace {

bool IsText(const v1::ValueColumn& ids) { return ids.kind() == v1::ValueColumn::KIND_TEXT; }

size_t CountOf(const v1::ValueColumn& ids) {
  return IsText(ids) ? ids.ends().size() / sizeof(uint32_t) : ids.data().size() / sizeof(int64_t);
}

// The user's ids of some consecutive vertices, integers or text.
class Ids {
 public:
  void Add(const v1::ValueColumn& ids) {
    kind_ = ids.kind();
    for (const uint32_t end : ValuesIn<uint32_t>(ids.ends())) bounds_.push_back(data_.size() + end);
    data_ += ids.data();
  }

  void Clear(v1::ValueColumn& column) const {
    column.Clear();
    column.set_kind(kind_);
  }

  void Append(int32_t vertex, v1::ValueColumn& column) const {
    std::string& data = *column.mutable_data();
    if (!IsText(column)) {
      data.append(data_, vertex * sizeof(int64_t), sizeof(int64_t));
      return;
    }
    data.append(data_, bounds_[vertex], bounds_[vertex + 1] - bounds_[vertex]);
    column.mutable_ends()->append(AsBytes(std::array{static_cast<uint32_t>(data.size())}));
  }

 private:
  v1::ValueColumn::Kind kind_ = v1::ValueColumn::KIND_INTEGER;
  std::string data_;
  std::vector<size_t> bounds_ = {0};  // Of text.
};

}  // namespace

void LayoutRows::SendVertices(std::span<const int32_t> values) {
  const GraphTypes types = GraphReader(store_, dataset_).ReadTypes();
  const bool typed = types.vertex_types() > 1;
  rows_.set_text_ids(typed &&
                     std::ranges::any_of(dataset_.vertex_types(), &v1::VertexType::text_ids));
  int64_t vertex = 0;
  for (int type = 0; type < types.vertex_types(); ++type) {
    if (typed) rows_.set_vertex_type(dataset_.vertex_types(type).name());
    store_.ReadIds(dataset_.ref(), type, [&](const v1::ValueColumn& column) {
      if (vertex + CountOf(column) > values.size()) {
        throw std::runtime_error("the store sent too many ids");
      }
      Ids ids;
      ids.Add(column);
      ids.Clear(*rows_.mutable_ids());
      rows_.clear_values();
      for (int32_t i = 0; std::cmp_less(i, CountOf(column)); ++i, ++vertex) {
        if (types.IsRemoved(vertex)) continue;
        ids.Append(i, *rows_.mutable_ids());
        rows_.mutable_values()->append(AsBytes(values.subspan(vertex, 1)));
      }
      send_();
    });
  }
}

void LayoutRows::SendEdges(const Adjacency& in_edges, const EdgeParts& edges) {
  Ids ids;
  store_.ReadIds(dataset_.ref(), 0, [&](const v1::ValueColumn& more) { ids.Add(more); });
  v1::ValueColumn& destinations = *rows_.mutable_ids();
  v1::ValueColumn& sources = *rows_.mutable_sources();
  const auto clear = [&] {
    ids.Clear(destinations);
    ids.Clear(sources);
    rows_.clear_values();
  };
  clear();
  Adjacency::Reader lists(in_edges);
  for (int32_t vertex = 0; vertex < in_edges.size(); ++vertex) {
    for (const int32_t source : lists[vertex]) {
      ids.Append(vertex, destinations);
      ids.Append(source, sources);
      rows_.mutable_values()->append(
          AsBytes(std::array<int32_t, 1>{edges.Between(vertex, source)}));
      if (destinations.data().size() + sources.data().size() < kChunkBytes) continue;
      send_();
      clear();
    }
  }
  send_();
}

}  // namespace cleave
