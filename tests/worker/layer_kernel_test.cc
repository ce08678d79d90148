// The kernels that only some layers have, tested as kernel_test.cc says.

#include <gtest/gtest.h>

#include <cmath>

#include "tests/worker/kernel_fixture.h"

namespace cleave {
namespace {

TEST_P(KernelTest, TheMaximumAndItsGradient) {
  const TestEdges edges(stream_, /*destinations=*/9, /*sources=*/40);
  for (const int64_t width : {1, 5, 16, 37}) {
    const auto plain = [&](const Values& rows) {
      Values out;
      for (const std::vector<int64_t>& sources : edges.lists) {
        for (int64_t i = 0; i < width; ++i) {
          double& greatest = out.emplace_back(sources.empty() ? 0 : -INFINITY);
          for (const int64_t from : sources) greatest = std::max(greatest, rows[from * width + i]);
        }
      }
      return out;
    };
    const Matrix rows = Random(40, width);
    const Matrix out = Random(9, width + 2).Columns(0, width);
    int32_t* argmax = Upload(std::vector<int32_t>(9 * width, -5));
    Run(AggregateMax{edges.view(), SourceRows::Of(rows), out, argmax});
    EXPECT_EQ(Read(out), plain(Read(rows)));

    const Matrix upstream = Random(9, width);
    const Matrix gradient = Random(40, width);
    Run(AggregateMaxBackward{edges.view(), argmax, upstream, gradient});
    ExpectGradient(Read(gradient), plain, Read(rows), Read(upstream));
  }
}

TEST_P(KernelTest, TheFirstOfEqualsWinsAndANanBeatsAll) {
  const Edges star{
      Upload<int64_t>({0, 3}), Upload<int32_t>({0, 1, 2}), nullptr, nullptr, nullptr, 3};
  const Matrix rows = Make(3, 3, {1, NAN, 1, 2, 5, NAN, 2, 6, 9});
  const Matrix out = Random(1, 3);
  Array<int32_t> argmax(stream_);
  Run(AggregateMax{star, SourceRows::Of(rows), out, argmax.Resize(3)});
  EXPECT_EQ(argmax.ToHost(), (std::vector{1, 0, 1}));
  const Values greatest = Read(out);
  EXPECT_TRUE(greatest[0] == 2 && std::isnan(greatest[1]) && std::isnan(greatest[2]));
}

TEST_P(KernelTest, ASumAndAVertexsOwnRow) {
  const Edges pair{Upload<int64_t>({0, 2}), Upload<int32_t>({0, 2}), nullptr, nullptr, nullptr, 2};
  const SourceRows rows = SourceRows::Of(Make(3, 1, {1, 10, 100}));
  const Matrix out = Random(1, 1);
  Run(Aggregate{pair, {.sums = true}, rows, out});
  Run(AddOwnRows{rows, 1, Upload<float>({0.5}), out});
  Run(AddOwnRows{rows, 0, nullptr, out});
  EXPECT_EQ(Read(out), Values{117});
}

Values PlainNorm(Values rows, const Values& gain) {
  const auto width = static_cast<double>(gain.size());
  for (auto row = std::span(rows); !row.empty(); row = row.subspan(gain.size())) {
    double mean = 0;
    double variance = 0;
    for (const double value : row.first(gain.size())) mean += value / width;
    for (const double value : row.first(gain.size())) variance += std::pow(value - mean, 2) / width;
    for (size_t i = 0; i < gain.size(); ++i)
      row[i] = gain[i] * (row[i] - mean) / std::sqrt(variance + 1e-5);
  }
  return rows;
}

TEST_P(KernelTest, LayerNormAndItsGradients) {
  for (const int64_t width : {1, 5, 16, 37}) {
    const Matrix gain = Random(1, width);
    const LayerNormState norm{gain.data, Random(4, LayerNormState::kStatistics), Random(4, width)};
    const Matrix rows = Random(4, width, /*range=*/3);
    const Values in = Read(rows);
    const Values gains = Read(gain);
    Run(LayerNormStatistics{norm, rows});
    Run(LayerNorm{norm, rows});
    ExpectNear(Read(rows), PlainNorm(in, gains));

    const Matrix gradient = Random(4, width);
    const Values upstream = Read(gradient);
    Run(LayerNormGradientStatistics{norm, gradient});
    Run(LayerNormBackward{norm, gradient});
    ExpectGradient(
        Read(gradient), [&](const Values& at) { return PlainNorm(at, gains); }, in, upstream);
    Values of_gain(width);
    for (size_t i = 0; const double share : Read(norm.standardized)) of_gain[i++ % width] += share;
    ExpectGradient(of_gain, [&](const Values& at) { return PlainNorm(in, at); }, gains, upstream);
  }
}

}  // namespace
}  // namespace cleave
