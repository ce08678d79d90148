#include "worker/embeddings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace cleave {
namespace {

// Whatever passes through the host goes in pieces of about a MiB.
int64_t RowsAtOnce(int64_t width) { return (int64_t{1} << 18) / width + 1; }

void Draw(KeyedRandom random, std::span<float> row) {
  // Small, so that a few steps outweigh it. PyTorch's variance of 1 costs 13 points of MRR on UMLS.
  constexpr double kBound = 0.02;
  for (uint32_t column = 0; float& value : row) {
    value = static_cast<float>((std::ldexp(random.Bits(column++), -31) - 1) * kBound);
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

void LearnedRows::Initialize(std::span<const NamedTensor> model, Fresh fresh,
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
      } else if (fresh == Fresh::kDrawn) {
        Draw(random.With(stable_id), row);
      }
    }
  }
  Write(values, inputs);
}

void LearnedRows::Write(std::span<const float> values, RowStore& inputs) const {
  if (rows_.empty()) return;
  const int64_t width = options_.width;
  if (options_.beside_features) {
    for (size_t slot = 0; slot < rows_.size(); ++slot) {
      inputs.WriteStart(rows_[slot], values.subspan(slot * width, width));
    }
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

Embeddings::Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs)
    : device_(device),
      learned_(learned),
      inputs_(inputs),
      width_(learned.options().width),
      table_{const_cast<float*>(inputs.InPlace()), inputs.rows(), inputs.width(), inputs.width()},
      rows_(device.stream(), learned.rows()),
      slots_(device.stream()),
      means_(device.stream()),
      squares_(device.stream()),
      staged_(device.stream()) {
  std::vector<int32_t> slots(inputs.rows(), -1);
  for (int32_t slot = 0; const int32_t row : learned.rows()) slots[row] = slot++;
  slots_.Assign(slots);
  device.Run(Fill{0, Shape(means_, rows_.size(), width_)});
  device.Run(Fill{0, Shape(squares_, rows_.size(), width_)});
}

void Embeddings::Update(const Batch& batch, Matrix gradient, AdamUpdate step) {
  step.means = means_.data();
  step.squares = squares_.data();
  device_.Run(SparseAdamUpdate{step, batch.input_rows.data(), slots_.data(),
                               gradient.Columns(0, width_), table_});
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
  std::vector<float> records;
  for (int64_t first = 0; first < rows_.size(); first += most) {
    const int64_t count = std::min(most, rows_.size() - first);
    const std::vector<float> means = means_.ToHost(first * width_, count * width_);
    const std::vector<float> squares = squares_.ToHost(first * width_, count * width_);
    records.clear();
    for (int64_t i = 0; i < count; ++i) {
      records.push_back(std::bit_cast<float>(learned_.vertices()[first + i]));
      for (const float* row : {&values[(first + i) * width_], &means[i * width_],
                               &squares[i * width_], &best[(first + i) * width_]}) {
        records.insert(records.end(), row, row + width_);
      }
    }
    take(records);
  }
}

void Embeddings::Restore(const std::function<void(const TakeRecords&)>& read) {
  std::vector<float> values(means_.size());
  std::vector<float> means(means_.size());
  std::vector<float> squares(means_.size());
  best_.resize(means_.size());
  int64_t found = 0;
  read([&](std::span<const float> records) {
    for (; !records.empty(); records = records.subspan(record_floats())) {
      const auto vertex = std::bit_cast<int32_t>(records.front());
      const int64_t slot = learned_.SlotFrom(vertex);
      if (slot == rows_.size() || learned_.vertices()[slot] != vertex) continue;
      for (const float* next = &records[1]; auto* all : {&values, &means, &squares, &best_}) {
        std::copy_n(next, width_, &(*all)[slot * width_]);
        next += width_;
      }
      ++found;
    }
  });
  if (found != rows_.size()) throw std::runtime_error("the checkpoint lacks some embeddings");
  learned_.Write(values, inputs_);
  means_.Assign(means);
  squares_.Assign(squares);
}

std::vector<NamedTensor> Embeddings::Export(Collectives& collectives) const {
  std::vector<NamedTensor> tensors;
  const auto most = static_cast<int32_t>(RowsAtOnce(width_));
  for (const auto& [name, index, first, count] : learned_.options().types) {
    NamedTensor tensor{name, {count, width_}, {}};
    for (int32_t begin = first, end = first; begin < first + count; begin = end) {
      end = begin + std::min(most, first + count - begin);
      std::vector<float> rows((end - begin) * width_);
      for (int64_t slot = learned_.SlotFrom(begin); slot < learned_.SlotFrom(end); ++slot) {
        std::copy_n(&best_[slot * width_], width_,
                    &rows[(learned_.vertices()[slot] - begin) * width_]);
      }
      collectives.Merge(rows);
      if (collectives.team().rank == 0) {
        tensor.values.insert(tensor.values.end(), rows.begin(), rows.end());
      }
    }
    if (!tensor.values.empty()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace cleave
