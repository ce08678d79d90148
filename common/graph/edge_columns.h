#pragma once

// The attributes that an edge can have besides its two ends, each as a column: one value for each
// edge. This is the only list of them. The code that requests, receives, filters, holds and pages
// columns loops over it, and kernels get a plain typed pointer to the ones that they read.
//
// To add a column, write a struct with
//
//   Value             the type of one edge's value, as it is packed in the store's answer
//   kAbsent           what an edge has if the dataset lacks the column
//   Request(request)  asks for it in a v1::ReadTopologyRequest
//   In(response)      its bytes in a v1::ReadTopologyResponse
//
// and name it in AllEdgeColumns. A sampler holds it for the jobs whose PartOptions::columns have it
// (see job_plan.cc). The last two are templates so that this header needs no protobuf.

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

namespace cleave {

// The numbers are those of the protocol's Split.
enum class Split : uint8_t { kNone = 0, kTrain = 1, kValidation = 2, kTest = 3 };

inline bool IsHeldOut(Split split) { return split == Split::kValidation || split == Split::kTest; }

// The time of edges whose type has none, so that they are older than any other.
inline constexpr int64_t kTimeless = std::numeric_limits<int64_t>::min();
// Later than any edge.
inline constexpr int64_t kEndOfTime = std::numeric_limits<int64_t>::max();

namespace edge_column {

struct Weight {
  using Value = float;
  static constexpr Value kAbsent = 1;
  static void Request(auto& request) { request.set_with_weights(true); }
  static std::string_view In(const auto& response) { return response.weights(); }
};

// An index into the dataset's edge types. The store sends it unasked if there are several.
struct Type {
  using Value = int32_t;
  static constexpr Value kAbsent = 0;
  static void Request(auto& /*request*/) {}
  static std::string_view In(const auto& response) { return response.edge_types(); }
};

struct Time {
  using Value = int64_t;
  static constexpr Value kAbsent = kTimeless;
  static void Request(auto& request) { request.set_with_times(true); }
  static std::string_view In(const auto& response) { return response.times(); }
};

// The split that the user's files gave the edge. The store sends it with held-out edges only.
struct StoredSplit {
  using Value = Split;
  static constexpr Value kAbsent = Split::kNone;
  static void Request(auto& /*request*/) {}
  static std::string_view In(const auto& response) { return response.splits(); }
};

// The index of the edge's class, or its value. NaN if it has no label.
struct Label {
  using Value = float;
  static constexpr Value kAbsent = std::numeric_limits<float>::quiet_NaN();
  static void Request(auto& request) { request.set_with_labels(true); }
  static std::string_view In(const auto& response) { return response.labels(); }
};

// 1 if the import added the edge, as the reverse of an undirected one. It comes with the labels.
struct Added {
  using Value = uint8_t;
  static constexpr Value kAbsent = 0;
  static void Request(auto& request) { request.set_with_labels(true); }
  static std::string_view In(const auto& response) { return response.added(); }
};

// The edge's place among the in-edges that the store sends for its destination, from which its
// EdgeId is made. The store never sends it: a sampler counts places before it drops any edge.
struct Place {
  using Value = int32_t;
  static constexpr Value kAbsent = -1;
  static void Request(auto& /*request*/) {}
  static std::string_view In(const auto& /*response*/) { return {}; }
};

template <typename... Columns>
struct List {
  static constexpr size_t kSize = sizeof...(Columns);

  template <typename Column>
  static constexpr size_t IndexOf() {
    static_assert((std::is_same_v<Column, Columns> || ...), "name the column in AllEdgeColumns");
    constexpr std::array<bool, kSize> kMatches = {std::is_same_v<Column, Columns>...};
    size_t index = 0;
    while (!kMatches[index]) ++index;
    return index;
  }

  template <typename Visit>
  static void ForEach(const Visit& visit) {
    (visit(Columns()), ...);
  }
};

using AllEdgeColumns = List<Weight, Type, Time, StoredSplit, Label, Added, Place>;

}  // namespace edge_column

inline constexpr size_t kEdgeColumnCount = edge_column::AllEdgeColumns::kSize;

template <typename Column>
inline constexpr size_t kEdgeColumnIndex = edge_column::AllEdgeColumns::IndexOf<Column>();

// Calls `visit` with an empty object of each column's struct, in the order of their indices.
template <typename Visit>
void ForEachEdgeColumn(const Visit& visit) {
  edge_column::AllEdgeColumns::ForEach(visit);
}

// Some of the columns, as in EdgeColumnSet().With<edge_column::Time>(is_temporal).
class EdgeColumnSet {
 public:
  bool operator==(const EdgeColumnSet&) const = default;

  template <typename Column>
  EdgeColumnSet With(bool wanted = true) const {
    EdgeColumnSet more = *this;
    if (wanted) more.members_.set(kEdgeColumnIndex<Column>);
    return more;
  }

  template <typename Column>
  bool Has() const {
    return members_[kEdgeColumnIndex<Column>];
  }
  bool empty() const { return members_.none(); }

  // What one edge's values take, without its source.
  int64_t BytesPerEdge() const {
    int64_t bytes = 0;
    ForEachEdgeColumn([&]<typename Column>(Column) {
      if (Has<Column>()) bytes += sizeof(typename Column::Value);
    });
    return bytes;
  }

 private:
  std::bitset<kEdgeColumnCount> members_;
};

// The columns of some consecutive edges, on the host. It views memory that others own.
class EdgeColumnValues {
 public:
  template <typename Column>
  void Set(std::span<const typename Column::Value> values) {
    bytes_[kEdgeColumnIndex<Column>] = std::as_bytes(values);
  }
  template <typename Column>
  void SetBytes(std::string_view packed) {
    bytes_[kEdgeColumnIndex<Column>] = std::as_bytes(std::span(packed));
  }

  // Empty if the column is absent.
  template <typename Column, typename Value = typename Column::Value>
  std::span<const Value> Get() const {
    const std::span<const std::byte> bytes = bytes_[kEdgeColumnIndex<Column>];
    return {reinterpret_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value)};
  }

  // One edge's value, or the column's kAbsent.
  template <typename Column>
  typename Column::Value At(size_t edge) const {
    const auto values = Get<Column>();
    return values.empty() ? Column::kAbsent : values[edge];
  }

 private:
  std::array<std::span<const std::byte>, kEdgeColumnCount> bytes_ = {};
};

}  // namespace cleave
