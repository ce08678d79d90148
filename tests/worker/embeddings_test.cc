// Learned embeddings under any budget, against Adam as its paper has it; and the embeddings that an
// evaluation computes, in memory and paged.

#include "worker/embeddings.h"

#include <gtest/gtest.h>

#include <bit>
#include <deque>
#include <random>

#include "tests/engine/test_devices.h"
#include "tests/engine/test_graph.h"
#include "tests/worker/gradient_check.h"
#include "worker/tasks/vertex_embeddings.h"

namespace cleave {
namespace {

class LearnedEmbeddingsTest : public testing::TestWithParam<std::string> {
 protected:
  // The first vertices have only features. The others have an embedding, and then features.
  static constexpr int32_t kVertices = 60;
  static constexpr int32_t kFirstLearned = 11;
  static constexpr int64_t kWidth = 3;
  static constexpr int64_t kInputs = 5;
  static constexpr double kRate = 0.01;

  struct Owner {
    Owner(Device& device, const VertexTable& table, int part, std::span<const float> start,
          std::mt19937& random)
        : ids(VerticesOf(table, part)),
          learned({{{"table", 1, kFirstLearned, kVertices - kFirstLearned}}, kWidth, 0, true},
                  table, part),
          inputs(device.processor(), std::ssize(ids), {kInputs},
                 DeviceBudget::On(device.processor(), SomeBudget(random)),
                 table.ByRow(table.degrees, part)) {
      inputs.KeepHotness(table.ByRow(table.degrees, part));
      for (int32_t row = 0; row < std::ssize(ids); ++row) {
        inputs.Write({&row, 1}, &start[ids[row] * kInputs]);
      }
      embeddings.emplace(device, learned, inputs,
                         OptimizerOptions{Adam(), {.learning_rate = kRate}}, SomeBudget(random));
    }

    static int64_t SomeBudget(std::mt19937& random) {
      return std::array<int64_t, 4>{0, 100, 500, DeviceBudget::kUnlimited}[random() % 4];
    }

    const std::vector<int64_t> ids;
    const LearnedRows learned;
    RowStore inputs;
    std::optional<Embeddings> embeddings;
  };

  // Learned values are left as `start_` has them.
  void DealOut(int parts) {
    const VertexTable table = RandomGraph(kVertices, 4, 1).LaidOut(parts, random_());
    owners_.clear();
    for (int part = 0; part < parts; ++part) {
      owners_.emplace_back(*device_, table, part, start_, random_);
    }
  }

  void Step(int64_t step) {
    for (Owner& owner : owners_) {
      std::vector<int32_t> rows(owner.ids.size());
      std::iota(rows.begin(), rows.end(), 0);
      std::ranges::shuffle(rows, random_);
      rows.resize(rows.size() / 2);
      const std::vector<float> values = RandomValues(std::ssize(rows) * kInputs, random_());
      for (size_t i = 0; i < rows.size(); ++i) {
        StepByThePaper(step, owner.ids[rows[i]], &values[i * kInputs]);
      }
      Batch batch(device_->stream(), 1);
      batch.input_rows.Assign(rows);
      Array<float> gradient(device_->stream(), values);
      const Matrix all = Shape(gradient, std::ssize(rows), kInputs);
      owner.embeddings->Update(owner.embeddings->GradientOf(batch, all), step);
      device_->stream()->Synchronize();
    }
  }

  void StepByThePaper(int64_t step, int64_t vertex, const float* gradient) {
    for (int64_t column = 0; vertex >= kFirstLearned && column < kWidth; ++column) {
      const int64_t at = vertex * kInputs + column;
      first_[at] = 0.9 * first_[at] + 0.1 * gradient[column];
      second_[at] = 0.999 * second_[at] + 0.001 * gradient[column] * gradient[column];
      expected_[at] -= kRate * first_[at] / (1 - std::pow(0.9, step + 1)) /
                       (std::sqrt(second_[at] / (1 - std::pow(0.999, step + 1))) + 1e-8);
    }
  }

  void ResumeOn(int parts, bool has_best) {
    std::vector<std::vector<float>> saved;
    for (Owner& owner : owners_) {
      owner.embeddings->Save([&](auto some) { saved.emplace_back(some.begin(), some.end()); });
    }
    DealOut(parts);
    const auto read = [&](const Embeddings::TakeRecords& take) {
      for (const std::vector<float>& records : saved) take(records);
    };
    for (Owner& owner : owners_) owner.embeddings->Restore(read, has_best);
  }

  // By vertex.
  Values InputRows() {
    Values all(start_.size());
    for (Owner& owner : owners_) {
      Array<float> row(device_->stream());
      for (int32_t index = 0; index < std::ssize(owner.ids); ++index) {
        const Array<int32_t> list(device_->stream(), std::span(&index, 1));
        device_->Run(owner.inputs.Load(list.data(), Shape(row, 1, kInputs)));
        std::ranges::copy(row.ToHost(), &all[owner.ids[index] * kInputs]);
      }
    }
    return all;
  }

  // The input rows as they started, with the exported embeddings put in.
  Values Exported() {
    Values all(start_.begin(), start_.end());
    for (Owner& owner : owners_) {
      owner.embeddings->Export([&](std::span<const float> records) {
        for (; !records.empty(); records = records.subspan(1 + kWidth)) {
          std::copy_n(&records[1], kWidth, &all[std::bit_cast<int32_t>(records[0]) * kInputs]);
        }
      });
    }
    return all;
  }

  void Restart(uint32_t seed) {
    random_.seed(seed);
    expected_.assign(start_.begin(), start_.end());
    first_ = second_ = Values(start_.size());
    DealOut(static_cast<int>(1 + seed % 3));
  }

  const std::unique_ptr<Device> device_ = MakeDevice(TestedProcessor(GetParam(), 1));
  const std::vector<float> start_ = RandomValues(kVertices * kInputs, 7);
  std::mt19937 random_;
  std::deque<Owner> owners_;
  Values expected_, first_, second_;
};

TEST_P(LearnedEmbeddingsTest, FollowAdamThroughAnyBudgetsValidationsAndCheckpoints) {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Restart(seed);
    std::optional<Values> best;
    for (int64_t step = 0; step < 8; ++step) {
      Step(step);
      if (random_() % 4 == 0) {
        for (Owner& owner : owners_) owner.embeddings->KeepAsBest();
        best = expected_;
      }
      if (random_() % 3 == 0) ResumeOn(static_cast<int>(1 + random_() % 3), best.has_value());
    }
    ExpectNear(InputRows(), expected_);
    ExpectNear(Exported(), best.value_or(expected_));
    for (Owner& owner : owners_) owner.embeddings->UseBest();
    ExpectNear(InputRows(), best.value_or(expected_));
  }
}

TEST_P(LearnedEmbeddingsTest, RefuseACheckpointThatLacksSome) {
  Restart(0);
  EXPECT_THROW(owners_[0].embeddings->Restore([](const auto&) {}, false), std::runtime_error);
}

INSTANTIATE_TEST_SUITE_P(, LearnedEmbeddingsTest, testing::Values("cpu", "simulated"),
                         [](const auto& instance) { return instance.param; });

TEST(VertexEmbeddingsTest, SortTheirRowsInMemoryAndInAFile) {
  constexpr int64_t kCount = 3000;
  constexpr int64_t kColumns = 50;
  const std::vector<float> values = RandomValues(kCount * kColumns, 1);
  std::vector<int32_t> order(kCount);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  for (const bool paged : {false, true}) {
    VertexEmbeddings embeddings(kColumns, paged);
    for (const int32_t row : order) {
      embeddings.Add(2 * row, std::span(values).subspan(row * kColumns, kColumns));
    }
    embeddings.Sort();
    EXPECT_TRUE(std::ranges::equal(embeddings.Rows(0, kCount), values));
    EXPECT_EQ(embeddings.Of(14).front(), values[7 * kColumns]);
    EXPECT_TRUE(embeddings.Of(15).empty());
    EXPECT_EQ(embeddings.CountNotFinite(), 0);
    embeddings.Clear();
    embeddings.Add(1, std::vector(kColumns, NAN));
    EXPECT_EQ(embeddings.CountNotFinite(), kColumns);
  }
}

}  // namespace
}  // namespace cleave
