#include "worker/embeddings.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "worker/models/parameters.h"

namespace cleave {
namespace {

// Whatever passes through the host goes in chunks of about a MiB.
int64_t RowsAtOnce(int64_t width) {
  constexpr int64_t kFloatsAtOnce = int64_t{1} << 18;
  return kFloatsAtOnce / width + 1;
}

void RandomizeEmbedding(KeyedRandom random, std::span<float> row) {
  // Small, so that a few steps outweigh it. PyTorch's variance of 1 costs 13 points of MRR on UMLS.
  constexpr double kBound = 0.02;
  for (int64_t column = 0; float& value : row) {
    value = static_cast<float>(SignedUniform(random, column++) * kBound);
  }
}

}  // namespace

LearnedRows::LearnedRows(EmbeddingOptions options, const VertexTable& vertices, int part)
    : options_(std::move(options)) {
  for (const EmbeddingOptions::Type& type : options_.types) {
    for (int32_t vertex = type.first; vertex < type.first + type.count; ++vertex) {
      if (vertices.owners[vertex] != part) continue;
      vertices_.push_back(vertex);
      rows_.push_back(vertices.rows[vertex]);
    }
  }
}

int64_t LearnedRows::SlotFrom(int32_t vertex) const {
  return std::ranges::lower_bound(vertices_, vertex) - vertices_.begin();
}

void LearnedRows::Initialize(std::span<const NamedTensor> model, Missing missing,
                             RowStore& inputs) const {
  const int64_t width = options_.width;
  std::vector<float> values(vertices_.size() * width);
  for (const auto& [name, index, first, count] : options_.types) {
    const auto tensor = std::ranges::find(model, name, &NamedTensor::name);
    const int64_t known = tensor == model.end() ? 0 : std::ssize(tensor->values) / width;
    const KeyedRandom random = KeyedRandom(options_.seed, Purpose::kInitialEmbeddings).With(index);
    for (int64_t slot = SlotFrom(first), end = SlotFrom(first + count); slot < end; ++slot) {
      const int64_t stable_id = vertices_[slot] - first;
      const std::span row = std::span(values).subspan(slot * width, width);
      if (stable_id < known) {
        std::copy_n(&tensor->values[stable_id * width], width, row.begin());
      } else if (missing == Missing::kRandom) {
        RandomizeEmbedding(random.With(stable_id), row);
      }
    }
  }
  Write(values, inputs);
}

void LearnedRows::Write(std::span<const float> values, RowStore& inputs) const {
  if (rows_.empty()) return;
  const int64_t width = options_.width;
  if (options_.beside_features) {
    inputs.WriteStarts(rows_, values.data(), width);
    return;
  }
  const int64_t most = RowsAtOnce(inputs.width());
  std::vector<float> padded(most * inputs.width());
  for (int64_t first = 0; first < std::ssize(rows_); first += most) {
    const int64_t count = std::min(most, std::ssize(rows_) - first);
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(&values[(first + i) * width], width, &padded[i * inputs.width()]);
    }
    inputs.Write(std::span(rows_).subspan(first, count), padded.data());
  }
}

Embeddings::Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs,
                       const OptimizerOptions& optimizer)
    : device_(device),
      learned_(learned),
      inputs_(inputs),
      width_(learned.options().width),
      table_{const_cast<float*>(inputs.InPlace()), inputs.rows(), inputs.width(), inputs.width()},
      rows_(device.stream(), learned.rows()),
      slots_(device.stream()),
      staged_(device.stream()),
      optimizer_(MakeOptimizer(optimizer, rows_.size() * width_, device)),
      states_(static_cast<int>(optimizer_->state_names().size())) {
  std::vector<int32_t> slots(inputs.rows(), -1);
  for (int32_t slot = 0; const int32_t row : learned.rows()) slots[row] = slot++;
  slots_.Assign(slots);
}

SparseGradient Embeddings::GradientOf(const Batch& batch, Matrix gradient) {
  if (batch.distinct_rows.size() == 0) {
    return {gradient.Columns(0, width_), batch.input_rows.data(), slots_.data()};
  }
  const Matrix summed = Shape(summed_, batch.distinct_rows.size(), gradient.columns);
  device_.Run(
      Aggregate{Edges::Of(batch.repeats), {.sums = true}, SourceRows::Of(gradient), summed});
  return {summed.Columns(0, width_), batch.distinct_rows.data(), slots_.data()};
}

std::vector<float> Embeddings::Read() {
  std::vector<float> values(rows_.size() * width_);
  for (int64_t first = 0; first < rows_.size(); first += RowsAtOnce(width_)) {
    const Matrix rows = Shape(staged_, std::min(RowsAtOnce(width_), rows_.size() - first), width_);
    device_.Run(GatherRows{SourceRows::Of(table_), rows_.data() + first, 0, rows});
    device_.stream()->CopyOut(&values[first * width_], rows.data, staged_.size() * sizeof(float));
  }
  return values;
}

void Embeddings::Save(const TakeRecords& take) {
  const std::vector<float> values = Read();
  const std::vector<float>& best = best_.empty() ? values : best_;
  const int64_t most = RowsAtOnce(record_floats());
  std::vector<std::vector<float>> states(states_);
  std::vector<float> records;
  const auto append = [&](const float* row) { records.insert(records.end(), row, row + width_); };
  for (int64_t first = 0; first < rows_.size(); first += most) {
    const int64_t count = std::min(most, rows_.size() - first);
    for (int state = 0; state < states_; ++state) {
      states[state] = optimizer_->ReadState(state, first * width_, count * width_);
    }
    records.clear();
    for (int64_t i = 0; i < count; ++i) {
      records.push_back(std::bit_cast<float>(learned_.vertices()[first + i]));
      append(&values[(first + i) * width_]);
      for (const std::vector<float>& state : states) append(&state[i * width_]);
      append(&best[(first + i) * width_]);
    }
    take(records);
  }
}

void Embeddings::Restore(const std::function<void(const TakeRecords&)>& read) {
  // One for each row of a record: the embeddings, the optimiser's states, and the best embeddings.
  std::vector<std::vector<float>> tables(2 + states_);
  for (std::vector<float>& table : tables) table.resize(rows_.size() * width_);
  int64_t found = 0;
  read([&](std::span<const float> records) {
    for (; !records.empty(); records = records.subspan(record_floats())) {
      const auto vertex = std::bit_cast<int32_t>(records.front());
      const int64_t slot = learned_.SlotFrom(vertex);
      if (slot == rows_.size() || learned_.vertices()[slot] != vertex) continue;
      for (const float* next = &records[1]; std::vector<float>& table : tables) {
        std::copy_n(next, width_, &table[slot * width_]);
        next += width_;
      }
      ++found;
    }
  });
  if (found != rows_.size()) throw std::runtime_error("the checkpoint lacks some embeddings");
  learned_.Write(tables.front(), inputs_);
  for (int state = 0; state < states_; ++state) optimizer_->WriteState(state, tables[1 + state]);
  best_ = std::move(tables.back());
}

std::vector<NamedTensor> Embeddings::Export(Collectives& collectives) const {
  std::vector<NamedTensor> tensors;
  const auto most = static_cast<int32_t>(RowsAtOnce(width_));
  for (const auto& [name, index, first, count] : learned_.options().types) {
    NamedTensor tensor{name, {count, width_}, {}};
    for (int32_t begin = first, end = first; begin < first + count; begin = end) {
      end = begin + std::min(most, first + count - begin);
      const std::vector<float> rows = GatherBest(begin, end, collectives);
      if (collectives.options().rank == 0) {
        tensor.values.insert(tensor.values.end(), rows.begin(), rows.end());
      }
    }
    if (!tensor.values.empty()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

std::vector<float> Embeddings::GatherBest(int32_t begin, int32_t end,
                                          Collectives& collectives) const {
  const int64_t first = learned_.SlotFrom(begin);
  std::vector<int32_t> own_rows(learned_.SlotFrom(end) - first);
  for (int64_t slot = first; int32_t& row : own_rows) row = learned_.vertices()[slot++] - begin;
  return collectives.AllGatherRows(
      end - begin, width_, own_rows,
      std::span(best_).subspan(first * width_, own_rows.size() * width_));
}

}  // namespace cleave
