// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_rows.h"

#include <algorithm>
#include <array>
#include <span>

#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_rows.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "worker/kernels/simd_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Places = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;

// How many edges before its use a row is prefetched.
constexpr int64_t kPrefetchDistance = 12;

// Prefetches the row of a later one of `count` sources, and the index entry of one twice as far on.
HWY_INLINE void PrefetchSource(const SourceRows& from, const int32_t* sources, int64_t count) {
  if (from.index != nullptr && 2 * kPrefetchDistance < count) {
    __builtin_prefetch(from.index + std::min(sources[2 * kPrefetchDistance], from.local_count));
  }
  if (kPrefetchDistance < count) PrefetchRow(from[sources[kPrefetchDistance]], from.width);
}

// Sums weighted rows into `out` a group at a time. A group's sum stays in registers, and adding
// by groups also keeps a hub's rounding error small.
class WeightedSum {
 public:
  WeightedSum(float* out, int64_t width) : out_(out), width_(width) {}

  // `later` is a row that will be needed soon. It is prefetched while this one is summed, so that
  // the memory bus is never idle.
  HWY_INLINE void Add(const float* row, float weight, const float* later) {
    if (count_ == kGroup) Flush();
    terms_[count_++] = {row, later, weight};
  }

  // Must be called last. Writes zeros if nothing was added.
  void Flush() {
    if (width_ >= kLanes) {  // NOLINT(bugprone-branch-clone): alike only on targets of four lanes.
      SumRows(Floats());
    } else if (width_ >= 4) {
      SumRows(hn::CappedTag<float, 4>());
    } else {
      SumRows(hn::CappedTag<float, 1>());
    }
    count_ = 0;
    started_ = true;
  }

 private:
  static constexpr int kGroup = 32;
  static constexpr int64_t kLanes = hn::MaxLanes(Floats());

  struct Term {
    const float* row;
    const float* later;
    float weight;
  };

  // Half of the registers hold sums: AVX-512 has 32, and the others 16.
  template <typename Tag, int kMostVectors = hn::MaxLanes(Tag()) == 16 ? 16 : 8>
  HWY_INLINE void SumRows(Tag d) {
    constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Tag()));
    int64_t column = 0;
    for (int64_t left = (width_ + lanes - 1) / lanes; left > 0;) {
      // The last vector overlaps the one before, so the two must be summed together.
      const int64_t vectors =
          left == kMostVectors + 1 ? kMostVectors - 1 : std::min<int64_t>(left, kMostVectors);
      SumColumns<kMostVectors>(d, vectors, column);
      column += vectors * lanes;
      left -= vectors;
    }
  }

  template <int kVectors, typename Tag>
  HWY_INLINE void SumColumns(Tag d, int64_t vectors, int64_t column) {
    if constexpr (kVectors > 1) {
      if (vectors < kVectors) return SumColumns<kVectors - 1>(d, vectors, column);
    }
    constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Tag()));
    // Not a masked load, which would wait for the cache line beyond the row.
    const int64_t last = std::min((kVectors - 1) * lanes, width_ - lanes - column);
    const auto start_of = [&](int v) { return column + (v == kVectors - 1 ? last : v * lanes); };
    hn::Vec<Tag> sums[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(d);
    for (const Term& term : std::span(terms_).first(count_)) {
      const auto weight = hn::Set(d, term.weight);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        if (v * lanes % kFloatsPerLine == 0)
          __builtin_prefetch(term.later + start_of(v), 0, kPrefetchLevel);
        sums[v] = hn::MulAdd(weight, hn::LoadU(d, term.row + start_of(v)), sums[v]);
      }
      __builtin_prefetch(term.later + column + last + lanes - 1, 0, kPrefetchLevel);
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      if (started_) sums[v] = hn::Add(sums[v], hn::LoadU(d, out_ + start_of(v)));
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, out_ + start_of(v));
  }

  float* out_;
  int64_t width_;
  bool started_ = false;
  int count_ = 0;
  std::array<Term, kGroup> terms_;
};

void AggregateRows(const Aggregate& operation, int64_t begin, int64_t end) {
  const auto [edges, weights, from, out] = operation;
  const int64_t last_edge = edges.offsets[out.rows] - 1;
  const auto source_after = [&](int64_t edge, int64_t distance) {
    return edges.sources[std::min(edge + distance, last_edge)];
  };
  for (int64_t destination = begin; destination < end; ++destination) {
    const int64_t first = edges.offsets[destination];
    const int64_t last = edges.offsets[destination + 1];
    const float even = first < last ? weights.Of(edges, destination, first, 0) : 0;
    for (int64_t head = 0; head < weights.heads; ++head) {
      WeightedSum sum(out[destination] + head * from.width, from.width);
      for (int64_t edge = first; edge < last; ++edge) {
        if (from.index != nullptr) {
          __builtin_prefetch(from.index +
                             std::min(source_after(edge, 4 * kPrefetchDistance), from.local_count));
        }
        sum.Add(from[edges.sources[edge]],
                weights.values != nullptr ? weights.values[edge * weights.heads + head] : even,
                from[source_after(edge, kPrefetchDistance)]);
      }
      sum.Flush();
    }
  }
}

void AggregateBackwardRows(const AggregateBackward& operation, int64_t begin, int64_t end) {
  const auto [edges, weights, gradient, out] = operation;
  const int64_t last_edge = edges.out_offsets[out.rows] - 1;
  for (int64_t source = begin; source < end; ++source) {
    WeightedSum sum(out[source], out.columns);
    for (int64_t i = edges.out_offsets[source]; i < edges.out_offsets[source + 1]; ++i) {
      const float* later =
          gradient[edges.out_destinations[std::min(i + kPrefetchDistance, last_edge)]];
      const int32_t destination = edges.out_destinations[i];
      for (int64_t head = 0; head < weights.heads; ++head) {
        sum.Add(gradient[destination] + head * out.columns,
                weights.Of(edges, destination, edges.out_edges[i], head),
                later + head * out.columns);
      }
    }
    sum.Flush();
  }
}

void AggregateMaxRows(const AggregateMax& operation, int64_t begin, int64_t end) {
  const auto [edges, from, out, all_argmax] = operation;
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t end_edge = edges.offsets[out.rows];
  for (int64_t destination = begin; destination < end; ++destination) {
    const int64_t first = edges.offsets[destination];
    const int64_t last = edges.offsets[destination + 1];
    float* greatest = out[destination];
    int32_t* argmax = all_argmax + destination * out.columns;
    std::fill_n(greatest, out.columns, first == last ? 0 : -INFINITY);
    std::fill_n(argmax, out.columns, 0);
    for (int64_t edge = first; edge < last; ++edge) {
      PrefetchSource(from, edges.sources + edge, end_edge - edge);
      const float* row = from[edges.sources[edge]];
      const auto place = hn::Set(Places(), static_cast<int32_t>(edge - first));
      for (int64_t column = 0; column < out.columns; column += lanes) {
        const int64_t used = std::min(lanes, out.columns - column);
        const auto value = LoadLanes(d, row + column, used);
        const auto earlier = LoadLanes(d, greatest + column, used);
        const auto stays = hn::Or(hn::Le(value, earlier), hn::IsNaN(earlier));
        StoreLanes(hn::IfThenElse(stays, earlier, value), d, greatest + column, used);
        StoreLanes(hn::IfThenElse(hn::RebindMask(Places(), stays),
                                  LoadLanes(Places(), argmax + column, used), place),
                   Places(), argmax + column, used);
      }
    }
  }
}

void AggregateMaxBackwardRows(const AggregateMaxBackward& operation, int64_t begin, int64_t end) {
  const auto [edges, argmax, gradient, out] = operation;
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t source = begin; source < end; ++source) {
    std::fill_n(out[source], out.columns, 0);
    for (int64_t i = edges.out_offsets[source]; i < edges.out_offsets[source + 1]; ++i) {
      const int64_t destination = edges.out_destinations[i];
      const auto place =
          hn::Set(Places(), static_cast<int32_t>(edges.out_edges[i] - edges.offsets[destination]));
      for (int64_t column = 0; column < out.columns; column += lanes) {
        const int64_t used = std::min(lanes, out.columns - column);
        const auto won =
            hn::Eq(LoadLanes(Places(), argmax + destination * out.columns + column, used), place);
        const auto share = hn::IfThenElseZero(hn::RebindMask(d, won),
                                              LoadLanes(d, gradient[destination] + column, used));
        float* sum = out[source] + column;
        StoreLanes(hn::Add(LoadLanes(d, sum, used), share), d, sum, used);
      }
    }
  }
}

HWY_INLINE float Dot(const float* left, const float* right, int64_t width) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto sum = hn::Zero(d);
  int64_t i = 0;
  for (; i + lanes <= width; i += lanes) {
    sum = hn::MulAdd(hn::LoadU(d, left + i), hn::LoadU(d, right + i), sum);
  }
  sum = hn::MulAdd(LoadLanes(d, left + i, width - i), LoadLanes(d, right + i, width - i), sum);
  return hn::ReduceSum(d, sum);
}

void EdgeDotRows(const EdgeDot& operation, int64_t begin, int64_t end) {
  const auto [edges, from, gradient, out] = operation;
  const int64_t end_edge = edges.offsets[gradient.rows];
  for (int64_t destination = begin; destination < end; ++destination) {
    for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1]; ++edge) {
      PrefetchSource(from, edges.sources + edge, end_edge - edge);
      const float* source = from[edges.sources[edge]];
      for (int64_t head = 0; head < out.columns; ++head) {
        out[edge][head] = Dot(source, gradient[destination] + head * from.width, from.width);
      }
    }
  }
}

// KeyedRandom::Bits, for a vector of counters.
HWY_INLINE hn::Vec<Words> RandomBits(uint64_t key, hn::Vec<Words> counters) {
  const Words d;
  auto x = hn::Add(hn::Set(d, static_cast<uint32_t>(key)),
                   hn::Mul(counters, hn::Set(d, KeyedRandom::kCounterStride)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<17>(x)), hn::Set(d, KeyedRandom::kMultiplier1));
  x = hn::Xor(x, hn::Set(d, static_cast<uint32_t>(key >> 32)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<11>(x)), hn::Set(d, KeyedRandom::kMultiplier2));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(d, KeyedRandom::kMultiplier3));
  return hn::Xor(x, hn::ShiftRight<14>(x));
}

void ActivateRows(const Activate& operation, int64_t begin, int64_t end) {
  const auto [bias, dropout, random, vertex_ids, values] = operation;
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t row = begin; row < end; ++row) {
    const uint64_t key = dropout.threshold == 0 ? 0 : random.With(vertex_ids[row]).key();
    for (int64_t column = 0; column < values.columns; column += lanes) {
      const int64_t used = std::min(lanes, values.columns - column);
      float* at = values[row] + column;
      auto value = hn::Add(LoadLanes(d, at, used), LoadLanes(d, bias + column, used));
      value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(d)), value);
      auto scale = hn::Set(d, dropout.scale);
      if (dropout.threshold > 0) {
        const auto bits = RandomBits(key, hn::Iota(Words(), static_cast<uint32_t>(column)));
        scale = hn::IfThenZeroElse(
            hn::RebindMask(d, hn::Lt(bits, hn::Set(Words(), dropout.threshold))), scale);
      }
      StoreLanes(hn::Mul(value, scale), d, at, used);
    }
  }
}

void ActivateBackwardRows(const ActivateBackward& operation, int64_t begin, int64_t end) {
  const auto [dropout, output, gradient] = operation;
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t column = 0; column < gradient.columns; column += lanes) {
      const int64_t used = std::min(lanes, gradient.columns - column);
      float* at = gradient[row] + column;
      const auto kept = hn::Gt(LoadLanes(d, output[row] + column, used), hn::Zero(d));
      const auto factor = hn::IfThenElseZero(kept, hn::Set(d, dropout.scale));
      StoreLanes(hn::Mul(LoadLanes(d, at, used), factor), d, at, used);
    }
  }
}

}  // namespace
}  // namespace cleave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cleave {

HWY_EXPORT(AggregateRows);
HWY_EXPORT(AggregateBackwardRows);
HWY_EXPORT(AggregateMaxRows);
HWY_EXPORT(AggregateMaxBackwardRows);
HWY_EXPORT(EdgeDotRows);
HWY_EXPORT(ActivateRows);
HWY_EXPORT(ActivateBackwardRows);

void RunRows(const Aggregate& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(AggregateRows)(operation, begin, end);
}
void RunRows(const AggregateBackward& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(AggregateBackwardRows)(operation, begin, end);
}
void RunRows(const AggregateMax& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(AggregateMaxRows)(operation, begin, end);
}
void RunRows(const AggregateMaxBackward& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(AggregateMaxBackwardRows)(operation, begin, end);
}
void RunRows(const EdgeDot& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(EdgeDotRows)(operation, begin, end);
}
void RunRows(const Activate& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(ActivateRows)(operation, begin, end);
}
void RunRows(const ActivateBackward& operation, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(ActivateBackwardRows)(operation, begin, end);
}

}  // namespace cleave
#endif
