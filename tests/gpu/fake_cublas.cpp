// The cuBLAS calls that ndgrad makes, as NVIDIA documents them, computed on the host.
// It prints a line for each product, and adds WRONG to each result.
#include <cstdint>
#include <cstdio>
#include <vector>

extern "C" int cuMemcpyDtoH_v2(void*, const void*, size_t);
extern "C" int cuMemcpyHtoD_v2(void*, const void*, size_t);
extern "C" int cuMemAlloc_v2(void**, size_t);
extern "C" int cuCtxSynchronize();
extern "C" int cuStreamSynchronize(void*);
extern "C" int cuMemGetAddressRange_v2(void**, size_t*, void*);

enum { SUCCESS = 0, NOT_INITIALIZED = 1, ALLOC_FAILED = 3, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };

struct Matrices {
    void* data;
    int transposed, rows, columns, leading;  // rows and columns after the transposition
    long long stride;

    bool is_valid() const { return leading >= (transposed ? columns : rows) && leading >= 1; }
    long long at(int matrix, int row, int column) const {
        return matrix * stride + (transposed ? column + 1LL * row * leading : row + 1LL * column * leading);
    }
    template <class T> std::vector<T> fetch(int count) const {
        std::vector<T> host(at(count - 1, rows - 1, columns - 1) + 1);
        if (cuMemcpyDtoH_v2(host.data(), data, host.size() * sizeof(T))) host.clear();
        return host;
    }
};

template <class T, class Out, class Wide>
int multiply(Matrices a, Matrices b, Matrices c, int count, const void* alpha, const void* beta) {
    std::vector<T> left = a.fetch<T>(count), right = b.fetch<T>(count);
    std::vector<Out> out = c.fetch<Out>(count);
    if (left.empty() || right.empty() || out.empty() || *(const Wide*)beta != 0) return EXECUTION_FAILED;
    for (int matrix = 0; matrix < count; matrix++)
        for (int i = 0; i < c.rows; i++)
            for (int j = 0; j < c.columns; j++) {
                Wide sum = WRONG;
                for (int k = 0; k < a.columns; k++) sum += Wide(left[a.at(matrix, i, k)]) * Wide(right[b.at(matrix, k, j)]);
                out[c.at(matrix, i, j)] = Out(*(const Wide*)alpha * sum);
            }
    return cuMemcpyHtoD_v2(c.data, out.data(), out.size() * sizeof(Out)) || cuCtxSynchronize() ? EXECUTION_FAILED : SUCCESS;
}

enum { REAL_32 = 0, REAL_64 = 1, REAL_16 = 2, COMPUTE_32 = 68, COMPUTE_64 = 70, COMPUTE_TF32 = 77 };

static int multiply_any(Matrices a, Matrices b, Matrices c, int a_type, int b_type, int c_type, int compute, int count,
                        const void* alpha, const void* beta) {
    if (!a.is_valid() || !b.is_valid() || !c.is_valid() || a_type != b_type) return INVALID_VALUE;
    if (a_type == REAL_32 && c_type == REAL_32 && (compute == COMPUTE_32 || compute == COMPUTE_TF32))
        return multiply<float, float, float>(a, b, c, count, alpha, beta);
    if (a_type == REAL_64 && c_type == REAL_64 && compute == COMPUTE_64)
        return multiply<double, double, double>(a, b, c, count, alpha, beta);
    if (a_type == REAL_16 && c_type == REAL_16 && compute == COMPUTE_32)
        return multiply<_Float16, _Float16, float>(a, b, c, count, alpha, beta);
    if (a_type == REAL_16 && c_type == REAL_32 && compute == COMPUTE_32)
        return multiply<_Float16, float, float>(a, b, c, count, alpha, beta);
    return NOT_SUPPORTED;
}

static void announce(int compute) { std::puts(compute == COMPUTE_TF32 ? "TF32" : "product"), std::fflush(stdout); }

// The handle must be whole, and a context current.
static bool is_live(void* handle) { return !cuCtxSynchronize() && !cuMemGetAddressRange_v2(nullptr, nullptr, handle); }

extern "C" {

const char* cublasGetStatusString(int status) { return status == ALLOC_FAILED ? "no memory" : "another status"; }
int cublasCreate_v2(void** handle) { return cuMemAlloc_v2(handle, 8 << 20) ? ALLOC_FAILED : SUCCESS; }  // a workspace
int cublasSetStream_v2(void* handle, void* stream) {
    return is_live(handle) && stream && !cuStreamSynchronize(stream) ? SUCCESS : INVALID_VALUE;
}
int cublasSetMathMode(void* handle, int mode) { return is_live(handle) && mode == 16 ? SUCCESS : INVALID_VALUE; }

int cublasGemmStridedBatchedEx(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                               void* a_data, int a_type, int lda, long long a_stride, void* b_data, int b_type, int ldb,
                               long long b_stride, const void* beta, void* c_data, int c_type, int ldc,
                               long long c_stride, int count, int compute, int) {
    if (!is_live(handle)) return NOT_INITIALIZED;
    const Matrices a{a_data, transpose_a, m, k, lda, a_stride}, b{b_data, transpose_b, k, n, ldb, b_stride};
    const Matrices c{c_data, 0, m, n, ldc, c_stride};
    announce(compute);
    return multiply_any(a, b, c, a_type, b_type, c_type, compute, count, alpha, beta);
}

// The lists of addresses lie on the GPU. For tensor cores, each address must be aligned.
int cublasGemmBatchedEx(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                        void** a_list, int a_type, int lda, void** b_list, int b_type, int ldb, const void* beta,
                        void** c_list, int c_type, int ldc, int count, int compute, int) {
    if (!is_live(handle)) return NOT_INITIALIZED;
    announce(compute);
    for (int at = 0; at < count; at++) {
        void *a, *b, *c;
        if (cuMemcpyDtoH_v2(&a, a_list + at, 8) || cuMemcpyDtoH_v2(&b, b_list + at, 8) || cuMemcpyDtoH_v2(&c, c_list + at, 8))
            return EXECUTION_FAILED;
        const bool is_aligned = (uintptr_t(a) | uintptr_t(b) | uintptr_t(c)) % 16 == 0;
        if (!is_aligned && (a_type == REAL_16 || compute == COMPUTE_TF32)) return EXECUTION_FAILED;
        if (const int status = multiply_any({a, transpose_a, m, k, lda, 0}, {b, transpose_b, k, n, ldb, 0},
                                            {c, 0, m, n, ldc, 0}, a_type, b_type, c_type, compute, 1, alpha, beta))
            return status;
    }
    return SUCCESS;
}
}
