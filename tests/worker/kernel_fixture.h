#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/engine/test_devices.h"
#include "tests/engine/test_graph.h"
#include "tests/worker/gradient_check.h"
#include "worker/devices/device.h"

namespace cleave {

inline void Append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

using Lists = std::vector<std::vector<int64_t>>;  // Each destination's sources.

// Destination 0 has an edge for each source; the last, none.
inline Lists RandomLists(int64_t destinations, int64_t sources) {
  Lists lists = RandomGraph(sources, 6, 1).in_edges;
  lists.resize(destinations);
  lists.back().clear();
  return lists;
}

// Edges, as lists and as a fragment.
struct TestEdges {
  TestEdges(const std::shared_ptr<Stream>& stream, int64_t destinations, int64_t sources)
      : TestEdges(stream, RandomLists(destinations, sources), sources) {}

  TestEdges(const std::shared_ptr<Stream>& stream, Lists given, int64_t sources)
      : lists(std::move(given)), fragment(stream) {
    std::vector<int64_t> offsets = {0};
    std::vector<int32_t> flat;
    std::vector<std::vector<std::pair<int64_t, int32_t>>> by_source(sources);
    for (int32_t destination = 0; destination < std::ssize(lists); ++destination) {
      for (const int64_t source : lists[destination]) {
        by_source[source].emplace_back(flat.size(), destination);
        flat.push_back(static_cast<int32_t>(source));
      }
      offsets.push_back(std::ssize(flat));
    }
    std::vector<int64_t> out_offsets = {0};
    std::vector<int64_t> out_edges;
    std::vector<int32_t> out_destinations;
    for (const auto& edges : by_source) {
      for (const auto& [edge, destination] : edges) {
        out_edges.push_back(edge);
        out_destinations.push_back(destination);
      }
      out_offsets.push_back(std::ssize(out_edges));
    }
    fragment.offsets.Assign(offsets);
    fragment.sources.Assign(flat);
    fragment.out_offsets.Assign(out_offsets);
    fragment.out_edges.Assign(out_edges);
    fragment.out_destinations.Assign(out_destinations);
  }

  int64_t count() const { return fragment.sources.size(); }
  Edges view() const { return Edges::Of(fragment); }

  Lists lists;
  Fragment fragment;
};

// The parameter is where kernels run: on the CPU with its `widest` vectors or with at most `avx2`
// or `sse2`, or on an accelerator that test_devices.h names.
class KernelTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    NeedDevice(GetParam());
    if (IsSkipped() || HasFailure()) return;
    device_ = MakeDevice(TestedProcessor(GetParam(), 2));
    stream_ = device_->stream();
    // Highway gives better targets lower bits.
    if (GetParam() == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
    if (GetParam() == "sse2") hwy::DisableTargets(HWY_SSE2 - 1);
  }
  void TearDown() override { hwy::DisableTargets(0); }

  void Run(const Operation& operation) { device_->Run(operation); }

  // What these three return lasts until the test ends.
  template <typename T>
  T* Upload(const std::vector<T>& host) {
    const auto array = std::make_shared<Array<T>>(stream_, host);
    arrays_.push_back(array);
    return array->data();
  }
  Matrix Make(int64_t rows, int64_t columns, const std::vector<float>& values) {
    return {Upload(values), rows, columns, columns};
  }
  Matrix Random(int64_t rows, int64_t columns, float range = 1) {
    std::vector<float> values = RandomValues(rows * columns, arrays_.size());
    for (float& value : values) value *= range;
    return Make(rows, columns, values);
  }

  Values Read(Matrix matrix) {
    if (matrix.rows == 0) return {};
    std::vector<float> host((matrix.rows - 1) * matrix.stride + matrix.columns);
    stream_->CopyOut(host.data(), matrix.data, host.size() * sizeof(float));
    Values values;
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const auto first = host.begin() + row * matrix.stride;
      values.insert(values.end(), first, first + matrix.columns);
    }
    return values;
  }

  std::unique_ptr<Device> device_;
  std::shared_ptr<Stream> stream_;

 private:
  std::vector<std::shared_ptr<void>> arrays_;
};

}  // namespace cleave
