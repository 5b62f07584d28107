// cuBLASLt's functions that need a GPU. The descriptors are the real library's, and are read back from it.

#include <cublasLt.h>

#include <array>
#include <cstring>
#include <map>

#include "host_gpu/ledger.h"
#include "host_gpu/numbers.h"

using namespace host_gpu;

namespace {

/// Every choice needs this much, so that a caller that ignores it is caught.
constexpr size_t workspace_bytes = 5000;

template <class T, class Handle, class Name>
T attribute(cublasStatus_t (*get)(Handle, Name, void*, size_t, size_t*), Handle handle, Name name) {
  T value{};
  size_t written = 0;
  require(get(handle, name, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS,
          "a descriptor is valid");
  return value;
}

struct Layout {
  explicit Layout(cublasLtMatrixLayout_t layout) {
    const auto get = cublasLtMatrixLayoutGetAttribute;
    const auto type = attribute<uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    dtype = std::map<uint32_t, DType>{{CUDA_R_32F, DType::f32},
                                      {CUDA_R_16F, DType::f16},
                                      {CUDA_R_16BF, DType::bf16},
                                      {CUDA_R_8F_E4M3, DType::e4m3},
                                      {CUDA_R_8F_E5M2, DType::e5m2}}
                .at(type);
    rows = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    leading = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = attribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_stride = attribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    require(attribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
            "matrices are column-major");
    require(rows > 0 && columns > 0 && leading >= rows, "a leading dimension covers a column");
  }

  int64_t at(int64_t matrix, int64_t row, int64_t column, bool transposed = false) const {
    return matrix * batch_stride + (transposed ? row * leading + column : column * leading + row);
  }
  int64_t bytes() const { return (at(batch - 1, rows - 1, columns - 1) + 1) * size_of(dtype); }

  DType dtype;
  int64_t rows, columns, leading, batch, batch_stride;
};

struct Product {
  Product(cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t left, cublasLtMatrixLayout_t right,
          cublasLtMatrixLayout_t result)
      : a(left), b(right), d(result) {
    const auto get = cublasLtMatmulDescGetAttribute;
    transposes_a = attribute<int32_t>(get, description, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
    transposes_b = attribute<int32_t>(get, description, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
    epilogue = attribute<uint32_t>(get, description, CUBLASLT_MATMUL_DESC_EPILOGUE);
    bias = attribute<const void*>(get, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    scales = {attribute<const float*>(get, description, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER),
              attribute<const float*>(get, description, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER)};
    const auto compute = attribute<int32_t>(get, description, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    depth = transposes_a ? a.rows : a.columns;

    require(compute == CUBLAS_COMPUTE_32F || (tf32 && a.dtype == DType::f32), "sums are taken in fp32");
    require(attribute<int32_t>(get, description, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F,
            "the scalars are floats");
    if (is_8_bit(a.dtype)) {
      require_fp8_contract();
    } else {
      require(a.dtype == b.dtype && (d.dtype == a.dtype || d.dtype == DType::f32),
              "the types are a listed combination");
      require(scales[0] == nullptr && scales[1] == nullptr, "only FP8 takes scales");
    }
    require(!is_old() || (a.dtype != DType::bf16 && !tf32), "bf16 and TF32 need sm_80");
    require((transposes_a ? a.columns : a.rows) == d.rows &&
                (transposes_b ? b.rows : b.columns) == d.columns &&
                (transposes_b ? b.columns : b.rows) == depth,
            "the shapes make a product");
    require(a.batch == d.batch && b.batch == d.batch, "the batch counts are equal");
    require(d.batch == 1 || d.batch_stride >= d.leading * d.columns, "the results do not overlap");
  }

  void require_fp8_contract() const {
    require(!is_old(), "FP8 needs sm_89");
    require(is_8_bit(b.dtype) && (a.dtype == DType::e4m3 || b.dtype == DType::e4m3) && !is_8_bit(d.dtype),
            "the FP8 types are a listed combination");
    require(transposes_a && !transposes_b, "an FP8 product transposes A and not B");
    for (const int64_t size : {d.rows, d.columns, depth, a.leading, b.leading})
      require(size % 16 == 0, "FP8 sizes are multiples of 16");
    require(d.dtype != DType::f32 || !has(CUBLASLT_EPILOGUE_BIAS), "an FP8 product's bias has 16 bits");
  }

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }

  void run(Numbers left, Numbers right, Numbers result) const {
    for (int64_t i = 0; i < d.batch * d.rows * d.columns; ++i) {
      const int64_t row = i % d.rows;
      const int64_t column = i / d.rows % d.columns;
      const int64_t matrix = i / (d.rows * d.columns);
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += as_factor(left[a.at(matrix, row, k, transposes_a)], tf32) *
               as_factor(right[b.at(matrix, k, column, transposes_b)], tf32);
      for (const float* scale : scales) sum *= scale != nullptr ? *scale : 1;
      if (has(CUBLASLT_EPILOGUE_BIAS)) sum += Numbers(bias, d.dtype)[row];
      // Nothing promises that this ReLU keeps NaN.
      result.set(d.at(matrix, row, column), has(CUBLASLT_EPILOGUE_RELU) ? std::fmax(sum, 0) : sum);
    }
  }

  Layout a, b, d;
  bool transposes_a, transposes_b, tf32;
  uint32_t epilogue;
  const void* bias;
  std::array<const float*, 2> scales{};
  int64_t depth;
};

/// What a chosen algorithm takes for granted: all the alignment that the heuristic was told of or saw.
struct Assumptions {
  uint32_t a, b, d, bias;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  require_no_capture("cublasLtCreate");
  static char token;
  *handle = reinterpret_cast<cublasLtHandle_t>(&token);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  const Product product(description, a, b, d);
  const auto preferred = [&](cublasLtMatmulPreferenceAttributes_t name) {
    return attribute<uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference, name);
  };
  require(preferred(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
          "a split sum stays in fp32");
  require(attribute<uint64_t>(cublasLtMatmulPreferenceGetAttribute, preference,
                              CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) >= workspace_bytes,
          "a workspace is offered");
  // The library has both ways of saying that nothing fits.
  *count = 0;
  if (is_old() && product.epilogue != CUBLASLT_EPILOGUE_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (is_old() && product.d.batch > 1 && product.a.dtype != product.d.dtype) return CUBLAS_STATUS_SUCCESS;

  const uintptr_t bias = reinterpret_cast<uintptr_t>(product.bias) | 256;
  const Assumptions assumed{preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                            preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                            preferred(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                            static_cast<uint32_t>(bias & -bias)};
  results[0] = {.workspaceSize = workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(results[0].algo.data, &assumed, sizeof assumed);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm,
                              void* workspace, size_t workspace_size, cudaStream_t stream) {
  const Product product(description, a_layout, b_layout, d_layout);
  const Numbers left(a, product.a.dtype);
  const Numbers right(b, product.b.dtype);
  const Numbers result(d, product.d.dtype);
  Assumptions assumed{};
  std::memcpy(&assumed, algorithm->data, sizeof assumed);
  require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
          "the stand-in knows only plain products");
  require(assumed.a != 0, "the algorithm came from the heuristic");
  require(left.is_aligned(assumed.a) && right.is_aligned(assumed.b) && result.is_aligned(assumed.d) &&
              Numbers(product.bias, DType::u8).is_aligned(assumed.bias),
          "the arrays are aligned as the heuristic was told");
  require(workspace_size >= workspace_bytes && Numbers(workspace, DType::u8).is_aligned(256),
          "the workspace fits");
  require_on_device(a, product.a.bytes(), "A");
  require_on_device(b, product.b.bytes(), "B");
  require_on_device(d, product.d.bytes(), "D");
  require_on_device(workspace, static_cast<int64_t>(workspace_size), "the workspace");
  if (product.has(CUBLASLT_EPILOGUE_BIAS))
    require_on_device(product.bias, product.d.rows * size_of(product.d.dtype), "the bias");
  for (const float* scale : product.scales) {
    if (scale != nullptr) require_on_device(scale, sizeof *scale, "a scale");
  }
  require(!is_8_bit(product.a.dtype) || (left.is_aligned(16) && right.is_aligned(16)),
          "FP8 operands are aligned to 16 bytes");
  count_launch({"cuBLASLt", product.a.bytes() + product.b.bytes() + product.d.bytes(), product.a.dtype});
  submit(stream, [=] {
    std::memset(workspace, 0xFF, workspace_size);
    product.run(left, right, result);
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
