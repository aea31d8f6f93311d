// The cuDNN calls that ndgrad makes, as NVIDIA documents them, computed on the host. It prints a line for each pass,
// adds WRONG to each result, and has no dilated convolution.
#include "stand_in.hpp"

enum { SUCCESS = 0, NOT_SUPPORTED = 3000, FAILED = 5000 };  // ndgrad would pass over a BAD_PARAM in silence
enum { FLOAT, DOUBLE, HALF, BFLOAT = 9 };
enum { DEFAULT_MATH = 0, TENSOR_OP_MATH = 1, FMA_MATH = 3 };
enum Result { X, W, Y };
constexpr size_t WORKSPACE = 48;

using Ints = std::vector<int>;
struct Tensor {
    int type;
    Ints shape;  // with three axes of space
};
struct Convolution {
    Ints pad, stride, dilate;
    int type, groups = 1, math = DEFAULT_MATH;
};

static int set_shape(Tensor* tensor, int type, int rank, const int* shape) {
    *tensor = {type, Ints(shape, shape + rank)};
    tensor->shape.resize(5, 1);
    return rank == 4 || rank == 5 ? SUCCESS : FAILED;
}

static size_t size_of(const Tensor& tensor) {
    size_t size = 1;
    for (int length : tensor.shape) size *= length;
    return size;
}

// Calls `visit` with the places in x, w and y of each term.
template <class Visit> void each_term(const Ints& x, const Ints& w, const Ints& y, const Convolution& c, Visit visit) {
    const long positions = long(y[2]) * y[3] * y[4], taps = long(w[2]) * w[3] * w[4];
    for (long out = 0; out < y[0] * y[1] * positions; out++)
        for (long in = 0; in < w[1] * taps; in++) {
            const long image = out / positions / y[1], filter = out / positions % y[1];
            long place = image * x[1] + filter / (y[1] / c.groups) * w[1] + in / taps, later = positions, later_taps = taps;
            for (int axis = 0; axis < 3 && place >= 0; axis++) {
                later /= y[2 + axis], later_taps /= w[2 + axis];
                const long at = out / later % y[2 + axis] * c.stride[axis] + in / later_taps % w[2 + axis] - c.pad[axis];
                place = 0 <= at && at < x[2 + axis] ? place * x[2 + axis] + at : -1;
            }
            if (place >= 0) visit(place, filter * w[1] * taps + in, out);
        }
}

template <class T, class Scalar>
int compute(void* stream, Result result, const Tensor* const (&tensors)[3], void* const (&data)[3],
            const Convolution& convolution, void* workspace, const void* alpha, const void* beta) {
    if (*(const Scalar*)alpha != 1 || *(const Scalar*)beta != 0) return FAILED;
    const std::vector<Tensor> shapes{*tensors[X], *tensors[W], *tensors[Y]};
    const auto work = [=, addresses = std::vector<void*>(data, data + 3)] {
        T* arrays[3];
        for (int at = 0; at < 3; at++) arrays[at] = opened<T>(addresses[at], size_of(shapes[at]));
        opened<char>(workspace, WORKSPACE);
        std::vector<double> sums(size_of(shapes[result]), WRONG);
        each_term(shapes[X].shape, shapes[W].shape, shapes[Y].shape, convolution, [&](long x, long w, long y) {
            const long at[] = {x, w, y};
            const int first = (result + 1) % 3, second = (result + 2) % 3;
            sums[at[result]] += double(arrays[first][at[first]]) * double(arrays[second][at[second]]);
        });
        for (size_t at = 0; at < sums.size(); at++) arrays[result][at] = T(sums[at]);
    };
    return cuda_emulator_enqueue(stream, work) ? FAILED : SUCCESS;
}

static int measure(const Convolution* convolution, int algorithm, size_t* bytes) {
    *bytes = WORKSPACE;
    return algorithm != 1 ? FAILED : convolution->dilate == Ints(3, 1) ? SUCCESS : NOT_SUPPORTED;
}

static int run(void* stream, Result result, const Tensor* const (&tensors)[3], void* const (&data)[3],
               const Convolution* convolution, int algorithm, void* workspace, size_t bytes, const void* alpha,
               const void* beta) {
    const int type = tensors[X]->type, math = convolution->math;
    if (!stream || algorithm != 1 || bytes < WORKSPACE) return FAILED;
    if (tensors[W]->type != type || tensors[Y]->type != type || convolution->type != (type == DOUBLE ? DOUBLE : FLOAT))
        return FAILED;
    announce(math == FMA_MATH ? "convolution" : type == HALF || type == BFLOAT ? "tensor cores" : "TF32");
    const auto chosen = type == DOUBLE ? compute<double, double> : type == FLOAT ? compute<float, float>
                        : type == HALF ? compute<_Float16, float> : compute<Bfloat, float>;
    return chosen(stream, result, tensors, data, *convolution, workspace, alpha, beta);
}

extern "C" {

size_t cudnnGetCudartVersion() { return 12000; }
const char* cudnnGetErrorString(int) { return "a status"; }
int cudnnCreate(void*** handle) { return *handle = new void*{}, SUCCESS; }  // a handle holds its stream
int cudnnSetStream(void** handle, void* stream) { return *handle = stream, SUCCESS; }
int cudnnCreateTensorDescriptor(Tensor** made) { return *made = new Tensor, SUCCESS; }
int cudnnCreateFilterDescriptor(Tensor** made) { return *made = new Tensor, SUCCESS; }
int cudnnCreateConvolutionDescriptor(Convolution** made) { return *made = new Convolution, SUCCESS; }

int cudnnSetTensorNdDescriptor(Tensor* tensor, int type, int rank, const int* shape, const int* strides) {
    for (int axis = rank - 1, step = 1; axis >= 0; step *= shape[axis--])
        if (strides[axis] != step) return FAILED;
    return set_shape(tensor, type, rank, shape);
}
int cudnnSetFilterNdDescriptor(Tensor* tensor, int type, int format, int rank, const int* shape) {
    return format == 0 ? set_shape(tensor, type, rank, shape) : FAILED;
}
int cudnnSetConvolutionNdDescriptor(Convolution* convolution, int count, const int* pad, const int* stride,
                                    const int* dilate, int mode, int type) {
    *convolution = {Ints(pad, pad + count), Ints(stride, stride + count), Ints(dilate, dilate + count), type};
    convolution->pad.resize(3, 0), convolution->stride.resize(3, 1), convolution->dilate.resize(3, 1);
    return mode == 1 ? SUCCESS : FAILED;
}
int cudnnSetConvolutionGroupCount(Convolution* convolution, int groups) { return convolution->groups = groups, SUCCESS; }
int cudnnSetConvolutionMathType(Convolution* convolution, int math) { return convolution->math = math, SUCCESS; }

#define MEASURE(Pass) \
    int cudnnGetConvolution##Pass##WorkspaceSize(void*, Tensor*, Tensor*, Convolution* convolution, Tensor*, int algorithm, \
                                                 size_t* bytes) { \
        return measure(convolution, algorithm, bytes); \
    }
MEASURE(Forward)
MEASURE(BackwardData)
MEASURE(BackwardFilter)

#define PASS(Pass, result, first, second, last) \
    int cudnnConvolution##Pass(void** handle, const void* alpha, Tensor* first##_shape, void* first, Tensor* second##_shape, \
                               void* second, Convolution* convolution, int algorithm, void* workspace, size_t bytes, \
                               const void* beta, Tensor* last##_shape, void* last) { \
        return run(*handle, result, {x_shape, w_shape, y_shape}, {x, w, y}, convolution, algorithm, workspace, bytes, \
                   alpha, beta); \
    }
PASS(Forward, Y, x, w, y)
PASS(BackwardData, X, w, y, x)
PASS(BackwardFilter, W, x, y, w)
}
