#include "worker/learned_rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "worker/models/parameters.h"

namespace cleave {
namespace {

void RandomizeEmbedding(KeyedRandom random, std::span<float> row) {
  // Small, so that a few steps outweigh it. PyTorch's variance of 1 costs 13 points of MRR on UMLS.
  constexpr double kBound = 0.02;
  for (int64_t column = 0; float& value : row) {
    value = static_cast<float>(SignedUniform(random, column++) * kBound);
  }
}

}  // namespace

void ForEachChunkOfSlots(int64_t begin, int64_t end, int64_t width,
                         const std::function<void(std::span<const int32_t>)>& take) {
  constexpr int64_t kFloatsAtOnce = int64_t{1} << 18;
  std::vector<int32_t> slots;
  for (int64_t first = begin; first < end; first += std::ssize(slots)) {
    slots.resize(std::min(kFloatsAtOnce / width + 1, end - first));
    std::iota(slots.begin(), slots.end(), static_cast<int32_t>(first));
    take(slots);
  }
}

LearnedRows::LearnedRows(EmbeddingOptions options, const VertexTable& vertices, int part)
    : options_(std::move(options)) {
  for (const EmbeddingOptions::Type& type : options_.types) {
    for (int32_t vertex = type.first; vertex < type.first + type.count; ++vertex) {
      if (vertices.owners[vertex] == part) vertices_.push_back(vertex);
    }
  }
  vertices_.shrink_to_fit();
  rows_.reserve(vertices_.size());
  for (const int32_t vertex : vertices_) rows_.push_back(vertices.rows[vertex]);
}

int64_t LearnedRows::SlotFrom(int32_t vertex) const {
  return std::ranges::lower_bound(vertices_, vertex) - vertices_.begin();
}

std::vector<int32_t> LearnedRows::RowsOf(std::span<const int32_t> slots) const {
  std::vector<int32_t> rows(slots.size());
  std::ranges::transform(slots, rows.begin(), [this](int32_t slot) { return rows_[slot]; });
  return rows;
}

void LearnedRows::Initialize(std::span<const NamedTensor> model, Missing missing,
                             RowStore& inputs) const {
  const int64_t width = options_.width;
  std::vector<float> values;
  for (const EmbeddingOptions::Type& type : options_.types) {
    const auto table = std::ranges::find(model, type.tensor, &NamedTensor::name);
    const auto known = static_cast<int32_t>(
        table == model.end() ? 0 : std::min<int64_t>(table->shape.front(), type.count));
    const auto random = KeyedRandom(options_.seed, Purpose::kInitialEmbeddings).With(type.index);
    const auto write = [&](std::span<const int32_t> slots) {
      values.assign(slots.size() * width, 0);
      for (size_t i = 0; missing == Missing::kRandom && i < slots.size(); ++i) {
        RandomizeEmbedding(random.With(vertices_[slots[i]] - type.first),
                           std::span(values).subspan(i * width, width));
      }
      Write(slots, values, inputs);
    };
    ForEachChunkOfSlots(SlotFrom(type.first + known), SlotFrom(type.first + type.count), width,
                        write);
  }
}

void LearnedRows::WriteOwn(int32_t first, std::span<const float> values, RowStore& inputs) const {
  const int64_t width = options_.width;
  const auto end = static_cast<int32_t>(first + std::ssize(values) / width);
  ForEachChunkOfSlots(SlotFrom(first), SlotFrom(end), width, [&](std::span<const int32_t> slots) {
    std::vector<float> own(slots.size() * width);
    for (size_t i = 0; i < slots.size(); ++i) {
      std::copy_n(&values[(vertices_[slots[i]] - first) * width], width, &own[i * width]);
    }
    Write(slots, own, inputs);
  });
}

void LearnedRows::Write(std::span<const int32_t> slots, std::span<const float> values,
                        RowStore& inputs) const {
  const int64_t width = options_.width;
  const std::vector<int32_t> rows = RowsOf(slots);
  if (options_.beside_features || width == inputs.width()) {
    inputs.WriteStarts(rows, values.data(), width);
    return;
  }
  // Another type's features make the rows wider.
  ForEachChunkOfSlots(0, std::ssize(rows), inputs.width(), [&](std::span<const int32_t> some) {
    std::vector<float> padded(some.size() * inputs.width());
    for (size_t i = 0; i < some.size(); ++i) {
      std::copy_n(&values[some[i] * width], width, &padded[i * inputs.width()]);
    }
    inputs.Write(std::span(rows).subspan(some.front(), some.size()), padded.data());
  });
}

}  // namespace cleave
