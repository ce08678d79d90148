#include "client/sweep/sweep.h"

#include "tests/client/scratch_folder.h"

namespace cleave {
namespace {

SweepSetting SettingWith(const std::string& value,
                         const std::vector<std::optional<double>>& scores) {
  SweepSetting setting{{{"key", value, value}}};
  for (const std::optional<double> score : scores) {
    SweepRun& run = setting.runs.emplace_back();
    run.val_score = score;
    if (score) run.test_score = 1 - *score;
  }
  return setting;
}

TEST(SweepGrid, HasEveryCombinationAndKeepsValuesAsTyped) {
  const SweepGrid grid =
      SweepGrid::Parse({"a=[1e-3, '4']", "b = [[10, 5], {K: x}, null] "}, {"split=[007]"}, 2)
          .value();
  std::vector<std::string> labels;
  labels.reserve(grid.varied.size());
  for (const GridPoint& point : grid.varied) labels.push_back(LabelOf(point));
  EXPECT_THAT(labels,
              testing::ElementsAre("a=1e-3 b=[10, 5]", R"(a=1e-3 b={K: "x"})", "a=1e-3 b=null",
                                   R"(a="4" b=[10, 5])", R"(a="4" b={K: "x"})", R"(a="4" b=null)"));
  EXPECT_EQ(LabelOf(grid.averaged.at(0)), "split=007");
}

TEST(SweepGrid, RefusesMistakesAndAbsurdSizes) {
  ExpectBadInput(SweepGrid::Parse({"a=1,2"}, {}, 1).status(), "it must be KEY=[A, B]");
  ExpectBadInput(SweepGrid::Parse({"a=[]"}, {}, 1).status(), "the list is empty");
  ExpectBadInput(SweepGrid::Parse({"a=[1]"}, {"A=[2]"}, 1).status(), "varied twice");
  ExpectBadInput(SweepGrid::Parse({"train.seed=[1]"}, {}, 2).status(), "--seeds varies");
  ExpectBadInput(SweepGrid::Parse({}, {}, 10'001).status(), "the sweep has 10001 runs");
  std::vector<std::string> lists(100);
  for (int key = 0; std::string& list : lists) list = std::to_string(key++) + "=[1, 2]";
  ExpectBadInput(SweepGrid::Parse(lists, {}, 1).status(), "the most is 10000");
}

TEST(Sweep, RanksByValidationWithIncompleteSettingsLast) {
  Sweep sweep{"s",
              "accuracy",
              {SettingWith("none", {std::nullopt, std::nullopt}), SettingWith("low", {0.1, 0.3}),
               SettingWith("part", {0.9, std::nullopt}), SettingWith("<high>", {0.5, 0.5})}};
  sweep.Rank();
  using testing::ElementsAre;
  EXPECT_THAT(SweepTable(sweep),
              ElementsAre(ElementsAre("rank", "key", "val accuracy", "test accuracy", "runs"),
                          ElementsAre("1", "<high>", "50.00% ± 0.00%", "50.00% ± 0.00%", "2/2"),
                          ElementsAre("2", "low", "20.00% ± 14.14%", "80.00% ± 14.14%", "2/2"),
                          ElementsAre("3", "part", "90.00%", "10.00%", "1/2"),
                          ElementsAre("-", "none", "-", "-", "0/2")));
  EXPECT_THAT(SweepPage(sweep), testing::AllOf(testing::HasSubstr("&lt;high&gt;"),
                                               testing::Not(testing::HasSubstr("<high>"))));
  sweep.metric = "rmse";
  sweep.Rank();
  EXPECT_EQ(SweepJson(sweep)["best"]["key"], "low");
}

}  // namespace
}  // namespace cleave
