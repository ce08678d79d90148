// cuBLAS is column-major, so to it a row-major matrix is its own transpose. It is therefore asked
// for transpose(out) = transpose(right) * transpose(left), with the operands in that order.

#include "worker/devices/cuda_gemm.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "common/device/cuda_check.h"

namespace cleave {
namespace {

constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;  // As NVIDIA recommends for Hopper.

void CheckCublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuBLAS: ") + cublasLtGetStatusString(status));
}

// Calls one of cuBLASLt's functions that create an object, and owns the object.
template <typename Object, typename Create, typename... Arguments>
std::shared_ptr<Object> CreateOwned(cublasStatus_t (*destroy)(Object*), Create create,
                                    Arguments... arguments) {
  Object* object = nullptr;
  CheckCublas(create(&object, arguments...));
  return {object, destroy};
}

bool IsAmpereOrLater(int gpu) {
  constexpr int kAmpere = 8;
  int major = 0;
  CheckCuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu));
  return major >= kAmpere;
}

std::shared_ptr<cublasLtContext> MakeCublasHandle(Stream& stream) {
  stream.Activate();
  return CreateOwned(cublasLtDestroy, cublasLtCreate);
}

cublasComputeType_t ComputeTypeOf(Rounding rounding) {
  if (rounding == Rounding::kBf16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return rounding == Rounding::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

std::shared_ptr<cublasLtMatmulDescOpaque_t> DescribeGemm(const Gemm& gemm, Rounding rounding) {
  auto description = CreateOwned(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate,
                                 ComputeTypeOf(rounding), CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const MatMulOperand& operand) {
    const cublasOperation_t operation = operand.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    CheckCublas(cublasLtMatmulDescSetAttribute(description.get(), attribute, &operation,
                                               sizeof(operation)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.right);
  set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.left);
  return description;
}

// The stride of a single row is arbitrary, but cuBLAS checks it.
int64_t LeadingDimension(const Matrix& matrix) { return std::max(matrix.stride, matrix.columns); }

std::shared_ptr<cublasLtMatrixLayoutOpaque_t> DescribeLayout(const Matrix& matrix) {
  return CreateOwned(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, CUDA_R_32F,
                     matrix.columns, matrix.rows, LeadingDimension(matrix));
}

// In bytes, of every row. A view of some columns can have much less than cuBLAS would assume.
uint32_t RowAlignment(const Matrix& matrix) {
  constexpr uintptr_t kMostAlignment = 256;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(matrix.data) |
                         LeadingDimension(matrix) * sizeof(float) | kMostAlignment;
  return uint32_t{1} << std::countr_zero(bits);
}

std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> DescribeLimits(const Gemm& gemm) {
  auto limits = CreateOwned(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    CheckCublas(
        cublasLtMatmulPreferenceSetAttribute(limits.get(), attribute, &value, sizeof(value)));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, RowAlignment(gemm.right.matrix));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, RowAlignment(gemm.left.matrix));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, RowAlignment(gemm.out));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, RowAlignment(gemm.out));
  return limits;
}

}  // namespace

CudaGemm::CudaGemm(int gpu, const std::shared_ptr<Stream>& stream)
    : stream_(stream),
      can_round_(IsAmpereOrLater(gpu)),
      handle_(MakeCublasHandle(*stream)),
      workspace_(stream) {
  workspace_.Resize(kWorkspaceBytes);
}

void CudaGemm::Multiply(const Gemm& gemm) {
  const auto stream = static_cast<cudaStream_t>(stream_->Activate());
  const auto description = DescribeGemm(gemm, can_round_ ? gemm.rounding : Rounding::kFp32);
  const auto a = DescribeLayout(gemm.right.matrix);
  const auto b = DescribeLayout(gemm.left.matrix);
  const auto out = DescribeLayout(gemm.out);
  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  CheckCublas(cublasLtMatmulAlgoGetHeuristic(handle_.get(), description.get(), a.get(), b.get(),
                                             out.get(), out.get(), DescribeLimits(gemm).get(), 1,
                                             &best, &found));
  if (found == 0) CheckCublas(CUBLAS_STATUS_NOT_SUPPORTED);
  const float kept = gemm.add ? 1 : 0;
  CheckCublas(cublasLtMatmul(handle_.get(), description.get(), &gemm.scale, gemm.right.matrix.data,
                             a.get(), gemm.left.matrix.data, b.get(), &kept, gemm.out.data,
                             out.get(), gemm.out.data, out.get(), &best.algo, workspace_.data(),
                             kWorkspaceBytes, stream));
}

}  // namespace cleave
