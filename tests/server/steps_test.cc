// WatchSteps, over a cluster whose steps the test gives.

#include <future>
#include <numeric>
#include <random>

#include "tests/server/coordinator_fixture.h"

namespace cleave {
namespace {

google::protobuf::RepeatedPtrField<v1::Step> StepsFromTo(int64_t first, int64_t last) {
  google::protobuf::RepeatedPtrField<v1::Step> steps;
  for (int64_t number = first; number <= last; ++number) {
    v1::Step& step = *steps.Add();
    step.set_step(number);
    step.set_loss(static_cast<double>(number));
    if (number % 2 == 0) step.set_val_score(0);
  }
  return steps;
}

std::vector<int64_t> NumbersFromTo(int64_t first, int64_t last) {
  std::vector<int64_t> numbers(last - first + 1);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void TakeSteps(const v1::WatchStepsResponse& next, std::vector<int64_t>& numbers) {
  for (const v1::Step& step : next.steps()) {
    EXPECT_EQ(step.loss(), step.step());
    EXPECT_EQ(step.has_val_score(), step.step() % 2 == 0);
    numbers.push_back(step.step());
  }
}

TEST(StepLog, GivesEachStepOnceHoweverAttemptsRepeatThem) {
  for (int seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    StepLog log;
    int64_t most = 0;
    for (int attempt = 0; attempt < 3; ++attempt) {
      int64_t sent = 0;
      for (int message = 0; message < 4; ++message) {
        const int64_t count = random() % 6000;
        log.Add(StepsFromTo(sent + 1, sent + count));
        most = std::max(most, sent += count);
      }
    }
    log.Close();
    std::vector<int64_t> numbers;
    for (size_t earlier = -1; numbers.size() != earlier;) {
      earlier = numbers.size();
      TakeSteps(log.Await(std::ssize(numbers), Never).value(), numbers);
    }
    EXPECT_EQ(numbers, NumbersFromTo(1, most)) << seed;
  }
}

class WatchStepsTest : public CoordinatorTest {
 protected:
  // Calls `meanwhile` once the first steps have come.
  absl::StatusOr<std::vector<int64_t>> Watch(const std::string& id, int64_t after,
                                             std::function<void()> meanwhile = nullptr) {
    v1::WatchStepsRequest request;
    request.set_job_id(id);
    request.set_after(after);
    std::vector<int64_t> numbers;
    CLEAVE_RETURN_IF_ERROR(coordinator->WatchSteps(request, Never, [&](const auto& next) {
      TakeSteps(next, numbers);
      if (meanwhile) std::exchange(meanwhile, nullptr)();
      return true;
    }));
    return numbers;
  }
};

TEST_F(WatchStepsTest, ASlowReaderGetsWhatAFailedJobNeverStoredAndALateOneDoesNot) {
  AddPair("1");
  const std::string id = Submit();
  cluster.Plan(id).record_steps(StepsFromTo(1, 4));
  const auto recover_and_fail = [&] {
    cluster.End(id, absl::AbortedError("lost a peer"));
    cluster.Plan(id, 2).record_steps(StepsFromTo(1, 7));
    cluster.End(id, absl::InvalidArgumentError("diverged"), 2);
    AwaitEnd(id);
  };
  EXPECT_EQ(Watch(id, 1, recover_and_fail).value(), NumbersFromTo(2, 7));
  cluster.stored_steps = StepsFromTo(1, 2);
  EXPECT_EQ(Watch(id, 0).value(), NumbersFromTo(1, 2));
}

TEST_F(WatchStepsTest, TheStoreCompletesThoseOfAJobThatSucceeded) {
  AddPair("1");
  const std::string id = Submit();
  cluster.Plan(id).record_steps(StepsFromTo(1, 1));
  cluster.stored_steps = StepsFromTo(1, 3);
  EXPECT_EQ(Watch(id, 0, [&] { cluster.End(id, absl::OkStatus()); }).value(), NumbersFromTo(1, 3));
  EXPECT_EQ(Watch(id, 2).value(), NumbersFromTo(3, 3));
  EXPECT_TRUE(Watch(id, 9).value().empty());
}

TEST_F(WatchStepsTest, EndsWithAJobThatNeverStartedAndRefusesBadRequests) {
  const std::string id = Submit();
  auto reader = std::async(std::launch::async, [&] { return Watch(id, 0); });
  ASSERT_TRUE(coordinator->Cancel(id).ok());
  EXPECT_TRUE(reader.get().value().empty());
  ExpectError(Watch(id, -1).status(), absl::StatusCode::kInvalidArgument, "at least 0");
  ExpectError(Watch("job-0", 0).status(), absl::StatusCode::kNotFound, "no job");
}

}  // namespace
}  // namespace cleave
