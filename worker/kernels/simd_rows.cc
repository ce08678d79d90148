// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "worker/kernels/simd_rows.h"

#include <algorithm>
#include <array>

#include "worker/kernels/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd_rows.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cleave::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Places = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;

// How many edges before its use a row is asked for.
constexpr int64_t kPrefetchDistance = 12;

// Asks for the row of a later one of `count` sources, and before that for where the row lies.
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

  HWY_INLINE void Add(const float* row, float weight) {
    if (count_ == kGroup) Flush();
    rows_[count_] = row;
    weights_[count_++] = weight;
  }

  // Must be called last. Writes zeros if nothing was added.
  void Flush() {
    const Floats d;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    int64_t column = 0;
    for (; column + 4 * lanes <= width_; column += 4 * lanes) {
      auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
      for (int i = 0; i < count_; ++i) {
        const auto weight = hn::Set(d, weights_[i]);
        const float* row = rows_[i] + column;
        sum0 = hn::MulAdd(weight, hn::LoadU(d, row), sum0);
        sum1 = hn::MulAdd(weight, hn::LoadU(d, row + lanes), sum1);
        sum2 = hn::MulAdd(weight, hn::LoadU(d, row + 2 * lanes), sum2);
        sum3 = hn::MulAdd(weight, hn::LoadU(d, row + 3 * lanes), sum3);
      }
      Store(d, sum0, column);
      Store(d, sum1, column + lanes);
      Store(d, sum2, column + 2 * lanes);
      Store(d, sum3, column + 3 * lanes);
    }
    // Not a masked load, which would wait for the cache line beyond the row.
    SumWholeVectors(d, column);
    SumWholeVectors(hn::CappedTag<float, 4>(), column);
    SumWholeVectors(hn::CappedTag<float, 1>(), column);
    count_ = 0;
    started_ = true;
  }

 private:
  static constexpr int kGroup = 32;

  template <typename Tag>
  HWY_INLINE void SumWholeVectors(Tag d, int64_t& column) {
    for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); column + lanes <= width_;
         column += lanes) {
      auto sum = hn::Zero(d);
      for (int i = 0; i < count_; ++i) {
        sum = hn::MulAdd(hn::Set(d, weights_[i]), hn::LoadU(d, rows_[i] + column), sum);
      }
      Store(d, sum, column);
    }
  }

  template <typename Tag>
  HWY_INLINE void Store(Tag d, hn::Vec<Tag> sum, int64_t column) {
    if (started_) sum = hn::Add(sum, hn::LoadU(d, out_ + column));
    hn::StoreU(sum, d, out_ + column);
  }

  float* out_;
  int64_t width_;
  bool started_ = false;
  int count_ = 0;
  std::array<const float*, kGroup> rows_;
  std::array<float, kGroup> weights_;
};

void AggregateRows(const Aggregate& operation, int64_t begin, int64_t end) {
  const auto [edges, weights, from, out] = operation;
  const int64_t end_edge = edges.offsets[out.rows];
  for (int64_t destination = begin; destination < end; ++destination) {
    for (int64_t head = 0; head < weights.heads; ++head) {
      WeightedSum sum(out[destination] + head * from.width, from.width);
      for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1];
           ++edge) {
        if (head == 0) PrefetchSource(from, edges.sources + edge, end_edge - edge);
        sum.Add(from[edges.sources[edge]], weights.Of(edges, destination, edge, head));
      }
      sum.Flush();
    }
  }
}

void AggregateBackwardRows(const AggregateBackward& operation, int64_t begin, int64_t end) {
  const auto [edges, weights, gradient, out] = operation;
  const int64_t end_edge = edges.out_offsets[out.rows];
  for (int64_t source = begin; source < end; ++source) {
    WeightedSum sum(out[source], out.columns);
    for (int64_t i = edges.out_offsets[source]; i < edges.out_offsets[source + 1]; ++i) {
      if (i + kPrefetchDistance < end_edge) {
        PrefetchRow(gradient[edges.out_destinations[i + kPrefetchDistance]], gradient.columns);
      }
      const int32_t destination = edges.out_destinations[i];
      for (int64_t head = 0; head < weights.heads; ++head) {
        sum.Add(gradient[destination] + head * out.columns,
                weights.Of(edges, destination, edges.out_edges[i], head));
      }
    }
    sum.Flush();
  }
}

void AggregateMaxRows(const AggregateMax& operation, int64_t begin, int64_t end) {
  const auto [edges, from, out, all_winners] = operation;
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t end_edge = edges.offsets[out.rows];
  for (int64_t destination = begin; destination < end; ++destination) {
    const int64_t first = edges.offsets[destination];
    const int64_t last = edges.offsets[destination + 1];
    float* greatest = out[destination];
    int32_t* winners = all_winners + destination * out.columns;
    std::fill_n(greatest, out.columns, first == last ? 0 : -INFINITY);
    std::fill_n(winners, out.columns, 0);
    for (int64_t edge = first; edge < last; ++edge) {
      PrefetchSource(from, edges.sources + edge, end_edge - edge);
      const float* row = from[edges.sources[edge]];
      const auto place = hn::Set(Places(), static_cast<int32_t>(edge - first));
      for (int64_t column = 0; column < out.columns; column += lanes) {
        const int64_t used = std::min(lanes, out.columns - column);
        const auto value = hn::LoadN(d, row + column, used);
        const auto earlier = hn::LoadN(d, greatest + column, used);
        const auto stays = hn::Or(hn::Le(value, earlier), hn::IsNaN(earlier));
        hn::StoreN(hn::IfThenElse(stays, earlier, value), d, greatest + column, used);
        hn::StoreN(hn::IfThenElse(hn::RebindMask(Places(), stays),
                                  hn::LoadN(Places(), winners + column, used), place),
                   Places(), winners + column, used);
      }
    }
  }
}

void AggregateMaxBackwardRows(const AggregateMaxBackward& operation, int64_t begin, int64_t end) {
  const auto [edges, winners, gradient, out] = operation;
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
            hn::Eq(hn::LoadN(Places(), winners + destination * out.columns + column, used), place);
        const auto share = hn::IfThenElseZero(hn::RebindMask(d, won),
                                              hn::LoadN(d, gradient[destination] + column, used));
        float* sum = out[source] + column;
        hn::StoreN(hn::Add(hn::LoadN(d, sum, used), share), d, sum, used);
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
  sum = hn::MulAdd(hn::LoadN(d, left + i, width - i), hn::LoadN(d, right + i, width - i), sum);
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
      auto value = hn::Add(hn::LoadN(d, at, used), hn::LoadN(d, bias + column, used));
      value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(d)), value);
      auto scale = hn::Set(d, dropout.scale);
      if (dropout.threshold > 0) {
        const auto bits = RandomBits(key, hn::Iota(Words(), static_cast<uint32_t>(column)));
        scale = hn::IfThenZeroElse(
            hn::RebindMask(d, hn::Lt(bits, hn::Set(Words(), dropout.threshold))), scale);
      }
      hn::StoreN(hn::Mul(value, scale), d, at, used);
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
      const auto kept = hn::Gt(hn::LoadN(d, output[row] + column, used), hn::Zero(d));
      const auto factor = hn::IfThenElseZero(kept, hn::Set(d, dropout.scale));
      hn::StoreN(hn::Mul(hn::LoadN(d, at, used), factor), d, at, used);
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
