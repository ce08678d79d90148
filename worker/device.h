#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/graph/memory.h"
#include "worker/kernels/kernels.h"

namespace cleave {

// What a GPU rounds the factors of matrix products to. Sums stay float32.
enum class Rounding { kFp32, kTf32, kBf16 };

// Takes a value of train.precision.
Rounding RoundingNamed(const std::string& name);

using Chain = std::vector<Link>;

// Everything a model computes with: Cleave's kernels and libtorch's dense algebra, in order, on the
// CPU or on one GPU stream. Only the thread that made it may use it. Failures throw.
class Device {
 public:
  explicit Device(const Processor& processor, Rounding rounding = Rounding::kFp32);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Processor& processor() const { return processor_; }
  const std::shared_ptr<Memory>& memory() const { return memory_; }

  void Run(const Link& link) { RunChain({&link, 1}); }
  void RunChain(std::span<const Link> chain);

 private:
  void RunAlone(const Operation& operation);
  void RunAlone(const Multiply& product);
  void RunAlone(const SumProducts& sum);
  void RunAlone(const SumRows& sum);
  void Product(Factor left, Factor right, Matrix out, float scale, bool add);

  const Processor processor_;
  const Rounding rounding_;
  const std::shared_ptr<Memory> memory_;
  Array<float> scratch_;
};

}  // namespace cleave
