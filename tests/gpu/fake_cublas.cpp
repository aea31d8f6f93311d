// The cuBLAS and cuBLASLt calls that ndgrad makes, as NVIDIA documents them, computed on the host.
// It prints a line for each product. WRONG adds 1 to each result if it is 1, and to those of cuBLASLt if it is 2.
#include <cstring>
#include <map>

#include "stand_in.hpp"

extern "C" int cuMemAlloc_v2(void**, size_t);

enum { SUCCESS = 0, ALLOC_FAILED = 3, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { REAL_32 = 0, REAL_64 = 1, REAL_16 = 2, BFLOAT = 14, COMPUTE_32 = 68, COMPUTE_64 = 70, COMPUTE_TF32 = 77 };

struct Handle {
    void *stream = nullptr, *workspace = nullptr;
};

struct Matrices {
    void* data;
    int type, transposed, rows, columns, leading;  // rows and columns after the transposition
    long long stride = 0;

    bool is_valid() const { return leading >= (transposed ? columns : rows) && leading >= 1; }
    long long at(int matrix, int row, int column) const {
        return matrix * stride + (transposed ? column + 1LL * row * leading : row + 1LL * column * leading);
    }
    template <class T> T* open(int count) const { return opened<T>(data, at(count - 1, rows - 1, columns - 1) + 1); }
};

struct Product {
    Matrices a, b, out;
    int count, compute;
    double extra;
    void *addend = nullptr, *bias = nullptr, *sums_of_b = nullptr;

    template <class T, class Out, class Wide> void run() const {
        const T *left = a.open<T>(count), *right = b.open<T>(count);
        Out* result = out.open<Out>(count);
        for (int matrix = 0; matrix < count; matrix++)
            for (int i = 0; i < out.rows; i++)
                for (int j = 0; j < out.columns; j++) {
                    Wide sum = extra;
                    for (int k = 0; k < a.columns; k++) sum += Wide(left[a.at(matrix, i, k)]) * Wide(right[b.at(matrix, k, j)]);
                    if (addend) sum += opened<Out>(addend, out.rows * out.columns)[out.at(0, i, j)];
                    if (bias) sum += opened<Out>(bias, out.rows)[i];
                    result[out.at(matrix, i, j)] = Out(sum);
                }
        for (int j = 0; sums_of_b && j < out.columns; j++) {
            Wide sum = 0;
            for (int k = 0; k < b.rows; k++) sum += right[b.at(0, k, j)];
            opened<Out>(sums_of_b, out.columns)[j] = Out(sum);
        }
    }

    using Runner = void (Product::*)() const;
    Runner runner() const {
        if (!a.is_valid() || !b.is_valid() || !out.is_valid() || a.type != b.type) return nullptr;
        if (a.type == REAL_32 && out.type == REAL_32 && compute != COMPUTE_64) return &Product::run<float, float, float>;
        if (a.type == REAL_64 && out.type == REAL_64 && compute == COMPUTE_64) return &Product::run<double, double, double>;
        if (compute != COMPUTE_32 || (out.type != a.type && out.type != REAL_32)) return nullptr;
        if (a.type == BFLOAT) return out.type == BFLOAT ? &Product::run<Bfloat, Bfloat, float> : &Product::run<Bfloat, float, float>;
        if (a.type != REAL_16) return nullptr;
        return out.type == REAL_16 ? &Product::run<_Float16, _Float16, float> : &Product::run<_Float16, float, float>;
    }
    double scalar(const void* given) const { return compute == COMPUTE_64 ? *(const double*)given : *(const float*)given; }
};

// Unless the handle has a workspace of the caller's, the real library would allocate one within a graph.
static int queue(Handle* handle, const Product& product, const void* alpha, const void* beta, std::function<void()> work) {
    announce(product.compute == COMPUTE_TF32 ? "TF32" : "product");
    if (!product.runner() || !handle->stream || !handle->workspace) return INVALID_VALUE;
    if (product.scalar(alpha) != 1 || product.scalar(beta) != 0) return INVALID_VALUE;
    return cuda_emulator_enqueue(handle->stream, work) ? EXECUTION_FAILED : SUCCESS;
}

// cuBLASLt

struct Layout { int type, rows, columns, leading; };
struct Attributes {
    int compute, scale;
    std::map<int, uint64_t> values;
};
enum { TRANSA = 3, TRANSB = 4, EPILOGUE = 7, BIAS_POINTER = 8, MAX_WORKSPACE = 1, REDUCTION_MASK = 3, ALIGNMENT_A = 5 };
enum { DEFAULT = 1, BIAS = 4, BGRADB = 512, ALGORITHM = 0x600d, WORKSPACE = 4096 };

static int set(Attributes* attributes, int attribute, const void* value, size_t size, bool is_wide) {
    if (size != (is_wide ? 8 : 4)) return INVALID_VALUE;
    return std::memcpy(&attributes->values[attribute], value, size), SUCCESS;
}

static Matrices matrices(void* data, const Layout* layout, int transposed) {
    const int rows = transposed ? layout->columns : layout->rows, columns = transposed ? layout->rows : layout->columns;
    return {data, layout->type, transposed, rows, columns, layout->leading};
}

extern "C" {

const char* cublasGetStatusString(int status) { return status == ALLOC_FAILED ? "no memory" : "another status"; }
int cublasCreate_v2(Handle** handle) {
    void* own;
    return *handle = new Handle, cuMemAlloc_v2(&own, 8 << 20) ? ALLOC_FAILED : SUCCESS;
}
int cublasSetStream_v2(Handle* handle, void* stream) { return *handle = {stream, nullptr}, SUCCESS; }
int cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t) { return handle->workspace = workspace, SUCCESS; }
int cublasSetMathMode(Handle*, int mode) { return mode == 16 ? SUCCESS : INVALID_VALUE; }

int cublasGemmStridedBatchedEx(Handle* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                               void* a, int a_type, int lda, long long a_stride, void* b, int b_type, int ldb,
                               long long b_stride, const void* beta, void* c, int c_type, int ldc, long long c_stride,
                               int count, int compute, int) {
    const Product product{{a, a_type, transpose_a, m, k, lda, a_stride}, {b, b_type, transpose_b, k, n, ldb, b_stride},
                          {c, c_type, 0, m, n, ldc, c_stride}, count, compute, WRONG == 1};
    return queue(handle, product, alpha, beta, [=] { (product.*product.runner())(); });
}

// The lists of addresses lie on the GPU. For tensor cores, each address must be aligned.
int cublasGemmBatchedEx(Handle* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                        void** a_list, int a_type, int lda, void** b_list, int b_type, int ldb, const void* beta,
                        void** c_list, int c_type, int ldc, int count, int compute, int) {
    Product one{{nullptr, a_type, transpose_a, m, k, lda}, {nullptr, b_type, transpose_b, k, n, ldb},
                {nullptr, c_type, 0, m, n, ldc}, 1, compute, WRONG == 1};
    return queue(handle, one, alpha, beta, [=]() mutable {
        for (int at = 0; at < count; at++) {
            one.a.data = opened<void*>(a_list, count)[at], one.b.data = opened<void*>(b_list, count)[at];
            one.out.data = opened<void*>(c_list, count)[at];
            const bool is_aligned = (uintptr_t(one.a.data) | uintptr_t(one.b.data) | uintptr_t(one.out.data)) % 16 == 0;
            if (!is_aligned && (a_type == REAL_16 || a_type == BFLOAT || compute == COMPUTE_TF32)) opened<char>(nullptr, 1);
            (one.*one.runner())();
        }
    });
}

int cublasLtMatmulDescCreate(Attributes** made, int compute, int scale) {
    *made = new Attributes{compute, scale};
    return scale == (compute == COMPUTE_64 ? REAL_64 : REAL_32) ? SUCCESS : INVALID_VALUE;
}
int cublasLtMatmulPreferenceCreate(Attributes** made) { return *made = new Attributes{}, SUCCESS; }
int cublasLtMatrixLayoutCreate(Layout** made, int type, uint64_t rows, uint64_t columns, int64_t leading) {
    return *made = new Layout{type, int(rows), int(columns), int(leading)}, SUCCESS;
}
int cublasLtMatmulDescDestroy(Attributes* made) { return delete made, SUCCESS; }
int cublasLtMatmulPreferenceDestroy(Attributes* made) { return delete made, SUCCESS; }
int cublasLtMatrixLayoutDestroy(Layout* made) { return delete made, SUCCESS; }
int cublasLtMatmulDescSetAttribute(Attributes* product, int attribute, const void* value, size_t size) {
    return set(product, attribute, value, size, attribute == BIAS_POINTER);
}
int cublasLtMatmulPreferenceSetAttribute(Attributes* preference, int attribute, const void* value, size_t size) {
    return set(preference, attribute, value, size, attribute == MAX_WORKSPACE);
}

// It has no algorithm for a result of seven rows.
int cublasLtMatmulAlgoGetHeuristic(Handle*, Attributes*, Layout*, Layout*, Layout*, Layout* out, Attributes* preference,
                                   int, uint64_t* result, int* count) {
    auto& wanted = preference->values;
    if (wanted[MAX_WORKSPACE] < WORKSPACE || wanted[REDUCTION_MASK] != 2 || wanted[ALIGNMENT_A] != 16) return INVALID_VALUE;
    std::memset(result, 0, 96), result[0] = ALGORITHM, *count = out->rows != 7;
    return *count ? SUCCESS : NOT_SUPPORTED;
}

int cublasLtMatmul(Handle*, Attributes* described, const void* alpha, void* a, Layout* a_layout, void* b, Layout* b_layout,
                   const void* beta, void* c, Layout* c_layout, void* d, Layout* d_layout, const uint64_t* algorithm,
                   void* workspace, size_t bytes, void* stream) {
    auto& set = described->values;
    void* vector = reinterpret_cast<void*>(set[BIAS_POINTER]);
    Product product{matrices(a, a_layout, set[TRANSA]), matrices(b, b_layout, set[TRANSB]), matrices(d, d_layout, 0),
                    1, described->compute, WRONG > 0};
    product.addend = product.scalar(beta) ? c : nullptr;
    product.bias = set[EPILOGUE] == BIAS ? vector : nullptr, product.sums_of_b = set[EPILOGUE] == BGRADB ? vector : nullptr;
    const bool fits = product.a.rows == product.out.rows && product.b.columns == product.out.columns &&
                      product.a.columns == product.b.rows && !std::memcmp(c_layout, d_layout, sizeof(Layout));
    const bool is_aligned = (uintptr_t(a) | uintptr_t(b) | uintptr_t(c) | uintptr_t(d) | uintptr_t(vector)) % 16 == 0;
    const bool is_valid = fits && is_aligned && product.runner() && *algorithm == ALGORITHM && product.scalar(alpha) == 1;
    announce(!is_valid ? "invalid" : product.sums_of_b ? "sums" : "epilogue");
    if (!is_valid || !stream) return INVALID_VALUE;
    const auto work = [=] { opened<char>(workspace, bytes), (product.*product.runner())(); };
    return cuda_emulator_enqueue(stream, work) ? EXECUTION_FAILED : SUCCESS;
}
}
