// The Optimizer interface. kernel_test.cc checks Adam's rule against its paper on every device.

#include "worker/optimizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/engine/test_graph.h"
#include "tests/worker/gradient_check.h"

namespace cleave {
namespace {

class OptimizerTest : public testing::Test {
 protected:
  const std::unique_ptr<Device> device_ = MakeDevice({});
  const OptimizerOptions adam_{OptimizerNamed("adam"), {.learning_rate = 0.1}};
};

// With no history, the moments' bias corrections leave a step of the learning rate.
TEST_F(OptimizerTest, ASparseStepMovesOnlyLearnedRowsThatHaveAGradient) {
  std::vector<float> table = {1, 2, 9, 3, 4, 9, 5, 6, 9};
  std::vector<float> gradient = {-2, 4, 7, 7};
  const std::vector<int32_t> rows = {2, 1};
  const std::vector<int32_t> slots = {0, -1, 2};
  std::vector<float> state(8);
  SparseStep(adam_, 0, {{gradient.data(), 2, 2, 2}, rows.data(), slots.data()},
             {table.data(), 3, 3, 3}, state.data(), *device_);
  ExpectNear({table.begin(), table.end()}, {1, 2, 9, 3, 4, 9, 5.1, 5.9, 9});
  ASSERT_THAT(StateNames(adam_.type), testing::ElementsAre("exp_avg", "exp_avg_sq"));
  ExpectNear({state.begin(), state.end()}, {0, 0, 0, 0, -0.2, 0.4, 0.004, 0.016});
}

TEST_F(OptimizerTest, EachResumesFromItsStateWithTheSameBits) {
  constexpr int64_t kCount = 1500;
  for (const OptimizerType& type : AllOptimizers()) {
    SCOPED_TRACE(NameOf(type));
    const OptimizerOptions options{type, {0.1, 0.01}};
    const auto first = MakeOptimizer(options, kCount, *device_);
    std::vector<float> weights = RandomValues(kCount, 1);
    first->Step(0, RandomValues(kCount, 2).data(), weights.data());

    const auto second = MakeOptimizer(options, kCount, *device_);
    for (int state = 0; state < std::ssize(StateNames(type)); ++state) {
      second->WriteState(state, first->ReadState(state, 0, kCount));
    }
    std::vector<float> resumed = weights;
    first->Step(1, RandomValues(kCount, 3).data(), weights.data());
    EXPECT_NE(resumed, weights);
    second->Step(1, RandomValues(kCount, 3).data(), resumed.data());
    EXPECT_EQ(resumed, weights);
  }
}

}  // namespace
}  // namespace cleave
