// Weights, short features and large offsets, as samplers and workers read them.

#include <rocksdb/db.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A 16-bit floating-point format, from its definition.
struct Format {
  double ValueOf(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int significand = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }
  int Infinity() const { return (2 * bias + 1) << fraction_bits; }

  v1::Precision precision;
  int fraction_bits;
  int bias;
};

constexpr Format kFp16 = {v1::PRECISION_FP16, 10, 15};
constexpr Format kBf16 = {v1::PRECISION_BF16, 7, 127};

class ReadsTest : public StoreTest {
 protected:
  static Input WithFeatures(const std::vector<int64_t>& ids, const std::vector<float>& features,
                            v1::Precision precision) {
    Input input{.vertices = {Vertices(Integers(ids))}, .precision = precision};
    input.vertices[0].set_feature_width(std::ssize(features) / std::ssize(ids));
    input.vertices[0].set_features(Packed(features));
    return input;
  }

  // Writes blocks of the first object, each at its offset, with RocksDB alone. So an array can be
  // far longer than what is stored of it.
  void Plant(Array array, const std::map<int64_t, std::string>& blocks) {
    database.reset();
    std::unique_ptr<rocksdb::DB> db;
    ASSERT_TRUE(rocksdb::DB::Open({}, folder, &db).ok());
    for (const auto& [offset, bytes] : blocks) {
      const std::string key = ArrayPrefix(1, {array}) + KeyNumber(offset + std::ssize(bytes));
      ASSERT_TRUE(db->Put({}, key, bytes).ok());
    }
    db.reset();
    Reopen();
  }
};

TEST_F(ReadsTest, FeaturesRoundToTheNearestAndTiesToEven) {
  for (const Format& format : {kFp16, kBf16}) {
    std::vector<float> values;
    std::vector<uint16_t> expected;
    const auto expect = [&](float value, int bits) {
      if (bits == format.Infinity()) return;
      values.insert(values.end(), {value, -value});
      expected.push_back(bits);
      expected.push_back(bits | 0x8000);
    };
    for (int bits = 0; bits < format.Infinity(); ++bits) {
      const auto tie = static_cast<float>((format.ValueOf(bits) + format.ValueOf(bits + 1)) / 2);
      expect(static_cast<float>(format.ValueOf(bits)), bits);
      expect(std::nextafter(tie, 0.0F), bits);
      expect(tie, bits + bits % 2);
      expect(std::nextafter(tie, std::numeric_limits<float>::infinity()), bits + 1);
    }
    const auto dataset = Import(WithFeatures({0}, values, format.precision));
    EXPECT_EQ(dataset.value().vertex_types(0).feature_precision(), format.precision);
    EXPECT_TRUE(Features<uint16_t>() == expected) << format.precision;
  }
}

TEST_F(ReadsTest, APartGetsItsOwnShortRows) {
  ASSERT_OK(Import(WithFeatures({9, 8, 7}, {1, 2, 3, 4, -2, 0.5}, kFp16.precision)).status());
  ASSERT_OK(PutLayout(Layout(2), {1, 0, 1}, {0, 0, 1}));
  EXPECT_THAT(Features<uint16_t>(Part(Layout(2), 1)), ElementsAre(0xc000, 0x3800, 0x3c00, 0x4000));
}

TEST_F(ReadsTest, AFeatureThatOverflowsItsPrecisionIsNamed) {
  EXPECT_THAT(Import(WithFeatures({0, 1}, {1, 65519, 1, -65520}, kFp16.precision)).status(),
              IsBadInput("nodes.csv, row 3, column features: -65520 at index 1 is too large for "
                         "fp16"));
  EXPECT_THAT(Import(WithFeatures({0}, {3.4e38F}, kBf16.precision)).status(),
              IsBadInput("is too large for bf16"));
  EXPECT_THAT(Import(WithFeatures({0}, {INFINITY}, kBf16.precision)).status(),
              IsBadInput("is not a finite float32"));
  EXPECT_THAT(Import(WithFeatures({0}, {1}, static_cast<v1::Precision>(3))).status(),
              IsBadInput("no precision 3"));
}

TEST_F(ReadsTest, WeightsKeepPaceWithTheirSourcesIfAskedFor) {
  const std::vector<int64_t> sources = Sequence(200'000);
  std::vector<float> weights;
  weights.reserve(sources.size());
  for (const int64_t source : sources) weights.push_back(static_cast<float>(source - 3));
  Input input{{}, {Edges(Integers(sources), Integers(std::vector<int64_t>(sources.size(), 5)))}};
  ASSERT_OK(Import(input).status());
  EXPECT_THAT(Joined<float>(Topology(Part(Layout(1)), true), &TopologyPiece::weights), IsEmpty());

  input.edges[0].set_weights(Packed(weights));
  EXPECT_EQ(Import(input).value().edge_types(0).negative_weights(), 3);
  EXPECT_THAT(Joined<float>(Topology(), &TopologyPiece::weights), IsEmpty());
  const auto pieces = Topology(Part(Layout(1)), true);
  EXPECT_GT(pieces.size(), 2U);
  for (const TopologyPiece& piece : pieces) {
    EXPECT_EQ(2 * piece.weights().size(), piece.sources().size());
  }
  EXPECT_TRUE(Joined<float>(pieces, &TopologyPiece::weights) == weights);
}

TEST_F(ReadsTest, EdgeOffsetsMayPassThirtyTwoBits) {
  Input input{{}, {Edges(Integers({0, 1}), Integers({2, 3}))}};
  input.edges[0].set_weights(Packed<float>({1, 1}));
  ASSERT_OK(Import(input).status());
  ASSERT_OK(PutLayout(Layout(2), {0, 1, 0, 1}, {0, 0, 1, 1}));
  // Part 0 has the billions of edges, which are never read.
  constexpr int64_t kFirst = (int64_t{1} << 31) - 1;
  constexpr int64_t kSecond = (int64_t{1} << 32) + 1;
  Plant(Array::kOffsets, {{0, Packed<int64_t>({0, kFirst, kFirst + 2, kSecond, kSecond + 1})}});
  Plant(Array::kSources,
        {{8 * kFirst, Packed<int64_t>({2, 3})}, {8 * kSecond, Packed<int64_t>({1})}});
  Plant(Array::kWeights, {{4 * kFirst, Packed<float>({5, 6})}, {4 * kSecond, Packed<float>({7})}});
  const auto pieces = Topology(Part(Layout(2), 1), true);
  EXPECT_THAT(Joined<int64_t>(pieces, &TopologyPiece::edge_counts), ElementsAre(2, 1));
  EXPECT_THAT(Joined<int64_t>(pieces, &TopologyPiece::sources), ElementsAre(2, 3, 1));
  EXPECT_THAT(Joined<float>(pieces, &TopologyPiece::weights), ElementsAre(5, 6, 7));
}

}  // namespace
}  // namespace cleave::store
