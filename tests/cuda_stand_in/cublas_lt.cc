// cuBLASLt's float32 matrix multiplication, as a plain column-major loop. It refuses what the
// manual says that the real one does: wrong shapes, a leading dimension that is too small, less
// alignment than the heuristic was promised, and TF32 or bf16 before Ampere.

#include <cublasLt.h>

#include <array>
#include <cstring>

#include "tests/cuda_stand_in/machine.h"

namespace cleave::stand_in {
namespace {

struct Handle {
  int gpu;
};

struct Layout {
  int64_t rows;
  int64_t columns;
  int64_t leading_dimension;
};

struct Description {
  cublasComputeType_t compute_type;
  cublasOperation_t a = CUBLAS_OP_N;
  cublasOperation_t b = CUBLAS_OP_N;
};

// The heuristic passes it on in the algorithm that it returns.
struct Preference {
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

template <typename Object, typename Opaque>
cublasStatus_t Create(Opaque** opaque, Object object) {
  *opaque = reinterpret_cast<Opaque*>(new Object(object));
  ++Call()->report.resources.cublas_objects;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object>
Object& As(void* opaque) {
  return *static_cast<Object*>(opaque);
}

template <typename Object>
cublasStatus_t Destroy(void* opaque) {
  delete &As<Object>(opaque);
  --Call()->report.resources.cublas_objects;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Value>
cublasStatus_t SetAttribute(Value& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(Value)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&attribute, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// A matrix as the multiplication sees it, after any transposition.
struct Operand {
  int64_t rows() const { return transposed ? layout.columns : layout.rows; }
  int64_t columns() const { return transposed ? layout.rows : layout.columns; }
  float& operator()(int64_t row, int64_t column) const {
    const int64_t step = layout.leading_dimension;
    return data[transposed ? column + row * step : row + column * step];
  }

  float* data;
  Layout layout;
  bool transposed;
};

Operand OperandOf(const void* data, cublasLtMatrixLayout_t layout,
                  cublasOperation_t operation = CUBLAS_OP_N) {
  return {static_cast<float*>(const_cast<void*>(data)), As<Layout>(layout),
          operation == CUBLAS_OP_T};
}

bool IsWellPlaced(const Call& call, const Operand& operand, uint32_t alignment) {
  const auto [rows, columns, step] = operand.layout;
  return step >= rows && reinterpret_cast<uintptr_t>(operand.data) % alignment == 0 &&
         step * sizeof(float) % alignment == 0 &&
         call.IsDeviceMemory(operand.data, ((columns - 1) * step + rows) * sizeof(float));
}

// D = alpha * A * B + beta * C.
struct Multiplication {
  bool IsValid(const Call& call, const Preference& promised) const {
    for (int i = 0; const Operand& operand : {a, b, c, d}) {
      if (!IsWellPlaced(call, operand, promised.alignments[i++])) return false;
    }
    return a.columns() == b.rows() && a.rows() == d.rows() && b.columns() == d.columns() &&
           c.rows() == d.rows() && c.columns() == d.columns();
  }

  bool operator()() const {
    // Larger ones would take seconds, and are skipped like kernels.
    constexpr int64_t kMostTerms = 1 << 16;
    if (d.rows() * d.columns() * a.columns() > kMostTerms) return true;
    for (int64_t column = 0; column < d.columns(); ++column) {
      for (int64_t row = 0; row < d.rows(); ++row) {
        float sum = 0;
        for (int64_t k = 0; k < a.columns(); ++k) sum += a(row, k) * b(k, column);
        d(row, column) = alpha * sum + (beta == 0 ? 0 : beta * c(row, column));
      }
    }
    return true;
  }

  float alpha;
  float beta;
  Operand a;
  Operand b;
  Operand c;
  Operand d;
};

bool Supports(const Call& call, cublasLtHandle_t handle, cublasLtMatmulDesc_t description) {
  constexpr int kAmpere = 8;
  return As<Description>(description).compute_type == CUBLAS_COMPUTE_32F ||
         call->gpus[As<Handle>(handle).gpu].major >= kAmpere;
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return Create(handle, Handle{CurrentGpu()});
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<Handle>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns,
                                          int64_t leading_dimension) {
  if (type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return Create(
      layout, Layout{static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading_dimension});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute_type, cudaDataType scale_type) {
  if (scale_type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return Create(description, Description{compute_type});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return Destroy<Description>(description);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& described = As<Description>(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return SetAttribute(described.a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return SetAttribute(described.b, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& preferred = As<Preference>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return SetAttribute(preferred.workspace_bytes, value, bytes);
  }
  const size_t matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (matrix >= preferred.alignments.size()) return CUBLAS_STATUS_NOT_SUPPORTED;
  return SetAttribute(preferred.alignments[matrix], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  *found = 0;
  if (!Supports(Call(), handle, description)) return CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {};
  std::memcpy(&results[0].algo, &As<Preference>(preference), sizeof(Preference));
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  Call call;
  if (HasFault("sticky-error")) return CUBLAS_STATUS_EXECUTION_FAILED;
  if (!Supports(call, handle, description)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto& described = As<Description>(description);
  const Multiplication multiplication{*static_cast<const float*>(alpha),
                                      *static_cast<const float*>(beta),
                                      OperandOf(a, a_layout, described.a),
                                      OperandOf(b, b_layout, described.b),
                                      OperandOf(c, c_layout),
                                      OperandOf(d, d_layout)};
  Preference promised;
  if (algorithm != nullptr) std::memcpy(static_cast<void*>(&promised), algorithm, sizeof(promised));
  if (!multiplication.IsValid(call, promised) || workspace_bytes < promised.workspace_bytes ||
      (workspace_bytes > 0 && !call.IsDeviceMemory(workspace, workspace_bytes))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (As<Handle>(handle).gpu != CurrentGpu()) call.Misuse("a cuBLAS handle of another GPU");
  ++call->report.activity.gemms;
  call->report.activity.last_compute_type = described.compute_type;
  call.Queue(stream, multiplication);
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace cleave::stand_in
