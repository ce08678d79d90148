// Foreign keys, and the times that pass along them, against a plain model of the tables.

#include <random>

#include "graph_store/compaction/compaction.h"
#include "tests/graph_store/table_rows.h"

namespace cleave::store {
namespace {

// Results refer to drivers and take their times from races. Laps take theirs from results.
struct Season {
  struct Result {
    int64_t race;
    std::optional<int64_t> driver;
  };

  TableFacts Facts() const {
    TableFacts facts = {{}, {}, targets};
    const auto link = [&](const std::string& type, int64_t row, int64_t key, int64_t time) {
      facts.edges.emplace(type, row, key, time);
      facts.edges.emplace("rev_" + type, key, row, time);
    };
    for (const auto& [id, time] : races) facts.times[{"race", id}] = time;
    for (const auto& [id, result] : results) {
      const int64_t time = facts.times[{"result", id}] = races.at(result.race);
      link("result.race", id, result.race, time);
      if (drivers.contains(result.driver.value_or(-1))) {
        link("result.driver", id, *result.driver, time);
      }
    }
    for (const auto& [id, result] : laps) {
      link("lap.result", id, result, facts.times[{"lap", id}] = races.at(results.at(result).race));
    }
    return facts;
  }

  // A chunk for each row, so that any order of rows and tables can be tried.
  std::vector<Table> Tables(std::mt19937& random) const {
    std::vector<Table> tables;
    tables.reserve(drivers.size() + races.size());
    for (const int64_t id : drivers) tables.push_back(Table("driver", {id}).Number({1}));
    for (const auto& [id, time] : races) tables.push_back(Table("race", {id}).Times({time}));
    for (const auto& [id, result] : results) {
      tables.push_back(Table("result", {id})
                           .Number({2})
                           .Key("driver", {result.driver ? std::to_string(*result.driver) : ""})
                           .Key("race", {std::to_string(result.race)}, /*gives_time=*/true));
    }
    for (const auto& [id, result] : laps) {
      tables.push_back(Table("lap", {id}).Key("result", {std::to_string(result)}, true));
    }
    for (const auto& [key, label] : targets) {
      tables.push_back(Table("driver", {key.first}).Targets({key.second}).Labels({label}));
    }
    std::ranges::shuffle(tables, random);
    return tables;
  }

  // Adds or replaces some rows of each table, and returns those.
  Season Change(std::mt19937& random) {
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    const auto any = [&](const auto& rows) {
      return *std::next(rows.begin(), below(std::ssize(rows)));
    };
    constexpr int64_t kNoSuchDriver = 999;
    Season rows;
    for (int i = 0; i < 4; ++i) drivers.insert(*rows.drivers.insert(below(30)).first);
    for (int i = 0; i < 4; ++i) {
      const int64_t id = below(12);
      races[id] = rows.races[id] = below(50) - 10;
    }
    for (int i = 0; i < 12; ++i) {
      const int64_t id = below(40);
      Result result = {any(races).first, below(5) == 0 ? kNoSuchDriver : any(drivers)};
      if (below(5) == 0) result.driver.reset();
      results[id] = rows.results[id] = result;
    }
    for (int i = 0; i < 12; ++i) {
      const int64_t id = below(60);
      laps[id] = rows.laps[id] = any(results).first;
    }
    for (int i = 0; i < 12; ++i) {
      const std::pair key(any(drivers), below(6));
      targets[key] = rows.targets[key] = below(4) == 0 ? "" : std::to_string(below(9));
    }
    return rows;
  }

  void RemoveDriver(int64_t id) {
    drivers.erase(id);
    std::erase_if(targets, [&](const auto& target) { return target.first.first == id; });
    for (auto& [row, result] : results) {
      if (result.driver == id) result.driver.reset();
    }
  }

  std::set<int64_t> drivers;
  std::map<int64_t, int64_t> races;
  std::map<int64_t, Result> results;
  std::map<int64_t, int64_t> laps;
  std::map<std::pair<int64_t, int64_t>, std::string> targets;
};

class ForeignKeysTest : public TablesTest {
 protected:
  void ExpectFacts(const TableFacts& expected) {
    const TableFacts found = Facts();
    EXPECT_EQ(found.times, expected.times);
    EXPECT_EQ(found.edges, expected.edges);
    EXPECT_EQ(found.targets, expected.targets);
  }
};

TEST_F(ForeignKeysTest, TheOrderOfRowsAndTablesChangesNoByte) {
  for (int seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    Season season;
    for (int i = 0; i < 3; ++i) season.Change(random);
    std::vector<std::string> stored;
    for (int order = 0; order < 2; ++order) {
      v1::Dataset dataset = ImportTables(season.Tables(random)).value();
      ExpectFacts(season.Facts());
      dataset.clear_created_unix_ms();
      dataset.clear_ref();
      const int64_t object = FindDataset(Snapshot(*database), "graph")->object;
      stored.push_back(dataset.SerializeAsString() + StoredBlocks(object, 1));
    }
    EXPECT_EQ(stored[0], stored[1]);
  }
}

TEST_F(ForeignKeysTest, AppendsAndCompactionGiveWhatAnImportWould) {
  for (int seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Season season;
    ASSERT_OK(ImportTables(season.Change(random).Tables(random)).status());
    v1::CompactDatasetRequest compaction;
    compaction.set_name("graph");
    for (int step = 0; step < 5; ++step) {
      const int64_t gone = *season.drivers.rbegin();
      if (step % 2 == 1) season.RemoveDriver(gone);
      const Season rows = season.Change(random);
      std::vector<Table> tables = rows.Tables(random);
      if (step % 2 == 1 && rows.drivers.contains(gone)) {
        ASSERT_OK(AppendTables({Table("driver", {gone}).Removed()}).status());
      } else if (step % 2 == 1) {
        tables.push_back(Table("driver", {gone}).Removed());
      }
      const auto dataset = AppendTables(tables);
      ASSERT_OK(dataset.status());
      ExpectFacts(season.Facts());
      if (step == 0) compaction.add_keep(dataset->ref().version());
    }
    // Onto a kept version, and then into one layer.
    for (int round = 0; round < 2; ++round) {
      ASSERT_OK(CompactDataset(*database, compaction).status());
      ExpectFacts(season.Facts());
      compaction.clear_keep();
    }
  }
}

TEST_F(ForeignKeysTest, CountsDanglingKeysButNotMissingOnes) {
  const v1::Dataset dataset =
      ImportTables({Table("user", {1, 2, 3, 4}).Key("user", {"2", "", "9", "x"})}).value();
  ASSERT_EQ(dataset.edge_types_size(), 2);
  const v1::EdgeType& edges = dataset.edge_types(1);
  EXPECT_EQ(edges.name(), "user.user");
  EXPECT_EQ(edges.key_column(), "user");
  EXPECT_EQ(edges.dropped(), 2);
  EXPECT_FALSE(edges.timed());
  EXPECT_FALSE(dataset.vertex_types(0).text_ids());
  ExpectFacts({{}, {{"user.user", 1, 2, kTimeless}, {"rev_user.user", 2, 1, kTimeless}}, {}});
  EXPECT_EQ(AppendTables({Table("user", {1, 5}).Key("user", {"8", "1"})})->edge_types(1).dropped(),
            3);
  ExpectFacts({{}, {{"user.user", 5, 1, kTimeless}, {"rev_user.user", 1, 5, kTimeless}}, {}});
}

TEST_F(ForeignKeysTest, KeysMixWithEdgesThatHaveFeatures) {
  Input input = InputOf({Table("user", {1, 2}).Times({5, kTimeless}).Key("user", {"2", "1"})});
  v1::EdgeChunk& edges = input.edges.emplace_back(Edges(Integers({1}), Integers({2})));
  edges.set_type("pays");
  *edges.mutable_attributes() = Table("", {0}).Number({3}).chunk;
  edges.mutable_attributes()->clear_ids();
  ASSERT_OK(Import(input).status());
  ASSERT_OK(AppendTables({Table("user", {1}).Times({7})}).status());
  ExpectFacts({{{{"user", 1}, 7}, {{"user", 2}, kTimeless}},
               {{"pays", 1, 2, kTimeless},
                {"user.user", 1, 2, 7},
                {"rev_user.user", 2, 1, 7},
                {"user.user", 2, 1, kTimeless},
                {"rev_user.user", 1, 2, kTimeless}},
               {}});
}

TEST_F(ForeignKeysTest, RefusesKeysThatCannotBeFollowed) {
  const Table races = Table("race", {1, 2}).Times({10, 20});
  const auto refusal = [&](const std::vector<Table>& tables) {
    return ImportTables(tables).status();
  };
  EXPECT_THAT(refusal({races, Table("lap", {1, 2, 3}).Key("race", {"1", "7", ""}, true)}),
              IsBadInput("lap.csv, row 3, column race: no vertex of type 'race' has the id '7'. In "
                         "all, 2 rows are like this"));
  EXPECT_THAT(refusal({races, Table("lap", {1}).Key("race", {"2.0"})}),
              IsBadInput("one number written in two ways"));
  EXPECT_THAT(refusal({races, Table("lap", {1}).Key("rase", {"1"})}),
              IsBadInput("refers to the vertex type 'rase'"));
  EXPECT_THAT(refusal({races, Table("lap", {1}).Times({3}).Key("race", {"1"}, true)}),
              IsBadInput("have the time 'time', and another from 'race'"));
  EXPECT_THAT(refusal({Table("race", {1}), Table("lap", {1}).Key("race", {"1"}, true)}),
              IsBadInput("'race' have no times"));
  EXPECT_THAT(
      refusal({Table("a", {1}).Key("b", {"1"}, true), Table("b", {1}).Key("a", {"1"}, true)}),
      IsBadInput("cycle"));
  Table short_keys = Table("lap", {1, 2}).Key("race", {"1"});
  EXPECT_THAT(refusal({races, short_keys}), IsBadInput("malformed chunk"));

  ASSERT_OK(refusal(
      {Table("race", {1}).Number({1}).Times({10}), Table("lap", {1}).Key("race", {"1"}, true)}));
  EXPECT_THAT(AppendTables({Table("lap", {2})}).status(), IsBadInput("need the key 'race'"));
  EXPECT_THAT(AppendTables({Table("lap", {2}).Key("race", {"5"})}).status(),
              IsBadInput("This key gives the row its time"));
  EXPECT_THAT(AppendTables({Table("lap", {1}).Key("lap", {"1"})}).status(),
              IsBadInput("no such key"));
  EXPECT_THAT(AppendTables({Table("race", {2}).Number({1})}).status(),
              IsBadInput("'time' is missing"));
}

}  // namespace
}  // namespace cleave::store
