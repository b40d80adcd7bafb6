// Stands in for the headers of ATen, c10 and torch. What kernels use is real. What host code uses is
// only declared, so that it parses and its launches instantiate their templates.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cfloat>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__
#define C10_ALWAYS_INLINE inline
#define C10_RESTRICT __restrict__
#define C10_UNUSED
#define C10_WARP_SIZE 32
#define C10_LIKELY(x) (x)
#define C10_UNLIKELY(x) (x)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(test) ((test) ? void() : __gb_fail("assertion failed: ", #test))
#define CUDA_KERNEL_LOOP_TYPE(i, n, T)                                                            \
    for (int64_t __gb_##i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; __gb_##i < (n);       \
         __gb_##i += int64_t(blockDim.x) * gridDim.x)                                             \
        if (T i = __gb_##i; true)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

namespace c10 {

// As in PyTorch, an operation with a float or a double has that type, and any other is rounded.
#define __GB_TORCH_OPERATOR(H, op)                                                                \
    __GB_BOTH H operator op(H a, H b) { return float(a) op float(b); }                            \
    template <class T, __GB_NUMBER(T)> __GB_BOTH auto operator op(H a, T b) {                     \
        if constexpr (__is_integral(T)) return a op H(b);                                         \
        else return T(float(a)) op b;                                                             \
    }                                                                                             \
    template <class T, __GB_NUMBER(T)> __GB_BOTH auto operator op(T a, H b) {                     \
        if constexpr (__is_integral(T)) return H(a) op b;                                         \
        else return a op T(float(b));                                                             \
    }                                                                                             \
    __GB_BOTH H& operator op##=(H& a, H b) { return a = a op b; }
#define __GB_TORCH_FLOAT(H, Cuda)                                                                 \
    struct H {                                                                                    \
        Cuda __x;                                                                                 \
        H() = default;                                                                            \
        __GB_NARROW_MEMBER H(float v) : __x(v) {}                                                 \
        template <class T, typename __gb_when<__is_same(T, Cuda)>::type = 0>                      \
        __GB_NARROW_MEMBER H(T v) : __x(v) {}                                                     \
        __GB_NARROW_MEMBER operator float() const { return __x; }                                 \
        __GB_NARROW_MEMBER operator Cuda() const { return __x; }                                  \
    };                                                                                            \
    __GB_BOTH H operator-(H a) { return -float(a); }                                              \
    __GB_TORCH_OPERATOR(H, +) __GB_TORCH_OPERATOR(H, -) __GB_TORCH_OPERATOR(H, *) __GB_TORCH_OPERATOR(H, /) \
    __GB_TORCH_RELATION(H, ==) __GB_TORCH_RELATION(H, !=) __GB_TORCH_RELATION(H, <)               \
    __GB_TORCH_RELATION(H, <=) __GB_TORCH_RELATION(H, >) __GB_TORCH_RELATION(H, >=)
#define __GB_TORCH_RELATION(H, op) __GB_BOTH bool operator op(H a, H b) { return float(a) op float(b); }
__GB_TORCH_FLOAT(Half, __half)
__GB_TORCH_FLOAT(BFloat16, __nv_bfloat16)

#define __GB_SCALAR_TYPES(X)                                                                      \
    X(Byte, uint8_t) X(Char, int8_t) X(Short, int16_t) X(Int, int) X(Long, int64_t) X(Half, Half) \
    X(Float, float) X(Double, double) X(Bool, bool) X(BFloat16, BFloat16)
#define __GB_ENUMERATOR(name, T) name,
enum class ScalarType : int8_t { __GB_SCALAR_TYPES(__GB_ENUMERATOR) };
template <ScalarType> struct __gb_scalar;
#define __GB_SCALAR(name, T)                                                                      \
    constexpr ScalarType k##name = ScalarType::name;                                              \
    template <> struct __gb_scalar<k##name> { using type = T; };
__GB_SCALAR_TYPES(__GB_SCALAR)
constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong,
                     kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;

// A parameter that takes any argument, a list in braces too.
struct __gb_any {
    __gb_any();
    __gb_any(std::initializer_list<__gb_any>);
    template <class T> __gb_any(const T&) {}
};
#define __GB_ANY_ARGUMENTS                                                                        \
    c10::__gb_any = {}, c10::__gb_any = {}, c10::__gb_any = {}, c10::__gb_any = {}, c10::__gb_any = {}, c10::__gb_any = {}

enum class DeviceType { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
struct Device { Device(__GB_ANY_ARGUMENTS); int index() const; bool is_cuda() const, operator==(Device) const; };
struct Scalar : __gb_any {
    using __gb_any::__gb_any;
    template <class T> T to() const;
    double toDouble() const;
    float toFloat() const;
    int64_t toLong() const;
    int toInt() const;
};
template <class T> struct ArrayRef : std::vector<T> {
    using std::vector<T>::vector;
    ArrayRef(const std::vector<T>&);
    std::vector<T> vec() const;
};
using IntArrayRef = ArrayRef<int64_t>;
using std::nullopt, std::optional;

namespace cuda {
struct CUDAStream { operator cudaStream_t() const; cudaStream_t stream() const; };
struct CUDAGuard { CUDAGuard(__GB_ANY_ARGUMENTS); };
using OptionalCUDAGuard = CUDAGuard;
CUDAStream getCurrentCUDAStream(__GB_ANY_ARGUMENTS), getDefaultCUDAStream(__GB_ANY_ARGUMENTS);
cudaDeviceProp* getCurrentDeviceProperties();
int current_device();
template <class T> __GB_BOTH T ATenCeilDiv(T a, T b) { return (a + b - 1) / b; }
}  // namespace cuda
}  // namespace c10

namespace at {
using namespace c10;
namespace cuda = c10::cuda;
namespace native {}

template <class T> using opmath_type = std::conditional_t<std::is_class_v<T>, float, T>;
template <class T, bool> using acc_type = std::conditional_t<std::is_integral_v<T> && !__is_same(T, bool), int64_t, opmath_type<T>>;
template <class T> __GB_BOTH T ceil_div(T a, T b) { return (a + b - 1) / b; }

template <class T> struct DefaultPtrTraits { typedef T* PtrType; };
template <class T> struct RestrictPtrTraits { typedef T* __restrict__ PtrType; };

#define __GB_ACCESSOR_MEMBERS                                                                     \
    __GB_NARROW_MEMBER Index size(Index axis) const { return sizes_[axis]; }                      \
    __GB_NARROW_MEMBER Index stride(Index axis) const { return strides_[axis]; }                  \
    __GB_NARROW_MEMBER T* data() const { return data_; }                                          \
    __GB_NARROW_MEMBER decltype(auto) operator[](Index i) const {                                 \
        if constexpr (N == 1) return data_[strides_[0] * i];                                      \
        else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * i, sizes_ + 1, strides_ + 1}; \
    }
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
    T* data_;
    const Index *sizes_, *strides_;
    __GB_ACCESSOR_MEMBERS
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
    T* data_;
    Index sizes_[N], strides_[N];
    __GB_ACCESSOR_MEMBERS
};
#define __GB_PACKED_ACCESSOR(name, Default)                                                       \
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = Default> \
    using name = GenericPackedTensorAccessor<T, N, Traits, Index>;
__GB_PACKED_ACCESSOR(PackedTensorAccessor, int64_t)
__GB_PACKED_ACCESSOR(PackedTensorAccessor32, int32_t)
__GB_PACKED_ACCESSOR(PackedTensorAccessor64, int64_t)

struct TensorOptions {
    TensorOptions(__GB_ANY_ARGUMENTS);
    TensorOptions dtype(__GB_ANY_ARGUMENTS) const, device(__GB_ANY_ARGUMENTS) const, requires_grad(bool) const;
};
TensorOptions dtype(__GB_ANY_ARGUMENTS), device(__GB_ANY_ARGUMENTS);

struct Tensor {
    Tensor();
    int64_t size(int64_t) const, stride(int64_t) const, numel() const, dim() const, ndimension() const,
        element_size() const, get_device() const;
    IntArrayRef sizes() const, strides() const;
    bool is_cuda() const, is_cpu() const, defined() const, is_contiguous(__GB_ANY_ARGUMENTS) const, requires_grad() const;
    ScalarType scalar_type() const, dtype() const;
    struct Type { bool is_cuda() const; ScalarType scalarType() const; };
    Type type() const;
    Device device() const;
    TensorOptions options() const;
    template <class T = Scalar> T item() const;
    template <class T = void> T *data_ptr() const;
    template <class T = void> T *mutable_data_ptr() const;
    template <class T = void> const T *const_data_ptr() const;
    template <class T> T* data() const;
    template <class T, size_t N> TensorAccessor<T, N> accessor() const;
#define __GB_ACCESS(name, Default)                                                                \
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = Default> \
    GenericPackedTensorAccessor<T, N, Traits, Index> name() const;
    __GB_ACCESS(packed_accessor, int64_t) __GB_ACCESS(generic_packed_accessor, int64_t)
    __GB_ACCESS(packed_accessor32, int32_t) __GB_ACCESS(packed_accessor64, int64_t)
    Tensor operator[](__gb_any) const, operator-() const;

    // The frontend adds the other methods, and below the other functions, when a file names them.
#define __GB_TENSOR_METHOD(name) Tensor name(__GB_ANY_ARGUMENTS) const;
    __GB_TENSOR_METHOD(contiguous) __GB_TENSOR_METHOD(to) __GB_TENSOR_METHOD(view) __GB_TENSOR_METHOD(reshape)
#if __has_include(<__gb_tensor_methods.h>)
#include <__gb_tensor_methods.h>
#endif
};
using TensorBase = Tensor;
using TensorList = ArrayRef<Tensor>;
struct TensorArg { TensorArg(__GB_ANY_ARGUMENTS); };
using CheckedFrom = const char*;
struct Context { void alertNotDeterministic(const char*); bool deterministicAlgorithms(); };
Context& globalContext();
namespace indexing {
struct Slice { Slice(__GB_ANY_ARGUMENTS); };
extern int None, Ellipsis;
}

#define __GB_TENSOR_OPERATOR(op)                                                                  \
    template <class A, class B, typename __gb_when<__is_same(A, Tensor) || __is_same(B, Tensor)>::type = 0> \
    Tensor operator op(const A&, const B&);
__GB_TENSOR_OPERATOR(+) __GB_TENSOR_OPERATOR(-) __GB_TENSOR_OPERATOR(*) __GB_TENSOR_OPERATOR(/)
#define __GB_TENSOR_FUNCTION(name) Tensor name(__GB_ANY_ARGUMENTS);
__GB_TENSOR_FUNCTION(empty) __GB_TENSOR_FUNCTION(zeros) __GB_TENSOR_FUNCTION(ones) __GB_TENSOR_FUNCTION(full)
__GB_TENSOR_FUNCTION(empty_like) __GB_TENSOR_FUNCTION(zeros_like) __GB_TENSOR_FUNCTION(device_of)
__GB_TENSOR_FUNCTION(checkAllSameGPU) __GB_TENSOR_FUNCTION(checkAllSameType)
#if __has_include(<__gb_tensor_functions.h>)
#include <__gb_tensor_functions.h>
#endif
}  // namespace at

namespace torch {
using namespace at;
}

#define __GB_TORCH_LIMITS(H, least, most, step, infinite)                                         \
    template <> struct std::numeric_limits<c10::H> {                                              \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true; \
        __GB_BOTH c10::H min() { return least; }                                                  \
        __GB_BOTH c10::H max() { return most; }                                                   \
        __GB_BOTH c10::H lowest() { return -most; }                                               \
        __GB_BOTH c10::H epsilon() { return step; }                                               \
        __GB_BOTH c10::H infinity() { return infinite; }                                          \
    };
__GB_TORCH_LIMITS(Half, 0x1p-14f, 65504.f, 0x1p-10f, INFINITY)
__GB_TORCH_LIMITS(BFloat16, 0x1p-126f, 0x1.fep127f, 0x1p-7f, INFINITY)

template <class T> __GB_DEVICE T gpuAtomicAdd(T* at, std::common_type_t<T> v) {
    if constexpr (std::is_class_v<T>) return atomicAdd(&at->__x, v.__x);
    else if constexpr (__is_same(T, int64_t)) return atomicAdd((long long*)at, v);
    else return atomicAdd(at, v);
}
template <class T> __GB_DEVICE void gpuAtomicAddNoReturn(T* at, std::common_type_t<T> v) { gpuAtomicAdd(at, v); }
__GB_DEVICE c10::Half atomicAdd(c10::Half* at, c10::Half v) { return gpuAtomicAdd(at, v); }
__GB_DEVICE c10::BFloat16 atomicAdd(c10::BFloat16* at, c10::BFloat16 v) { return gpuAtomicAdd(at, v); }
__GB_DEVICE int64_t atomicAdd(int64_t* at, int64_t v) { return gpuAtomicAdd(at, v); }

// Host code never runs, so its checks and its bindings are dropped.
#define TORCH_CHECK(...) void()
#define TORCH_INTERNAL_ASSERT(...) void()
#define TORCH_WARN(...) void()
#define AT_ASSERT(...) void()
#define AT_ASSERTM(...) void()
#define AT_ERROR(...) void()
#define AT_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_KERNEL_LAUNCH_CHECK() void()
#define PYBIND11_MODULE(name, m) template <class M> void __gb_module(M& m)
#define TORCH_LIBRARY(name, m) template <class M> void __gb_library_##name(M& m)
#define TORCH_LIBRARY_IMPL(name, key, m) template <class M> void __gb_library_##name##_##key(M& m)

// A dispatch compiles its body once for each of its types.
#define __GB_CASE_OF(which, alias, ...)                                                           \
    case which: {                                                                                 \
        using alias = typename c10::__gb_scalar<which>::type;                                     \
        return __VA_ARGS__();                                                                     \
    }
#define AT_DISPATCH_SWITCH(given, name, ...) [&] { switch (c10::ScalarType()) { __VA_ARGS__ } }()
#define AT_DISPATCH_CASE(given, ...) __GB_CASE_OF(given, scalar_t, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES(...) AT_DISPATCH_CASE(c10::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) AT_DISPATCH_CASE(c10::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(c10::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                                                      \
    AT_DISPATCH_CASE(c10::kByte, __VA_ARGS__) AT_DISPATCH_CASE(c10::kChar, __VA_ARGS__) AT_DISPATCH_CASE(c10::kShort, __VA_ARGS__) \
    AT_DISPATCH_CASE(c10::kInt, __VA_ARGS__) AT_DISPATCH_CASE(c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)
#define AT_DISPATCH_INDEX_TYPES(given, name, ...)                                                 \
    AT_DISPATCH_SWITCH(, , __GB_CASE_OF(c10::kInt, index_t, __VA_ARGS__) __GB_CASE_OF(c10::kLong, index_t, __VA_ARGS__))
#define __GB_DISPATCH0(types, given, name, ...) AT_DISPATCH_SWITCH(, , AT_DISPATCH_CASE_##types(__VA_ARGS__))
#define __GB_DISPATCH1(types, a, given, name, ...) AT_DISPATCH_SWITCH(, , AT_DISPATCH_CASE_##types(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__))
#define __GB_DISPATCH2(types, a, b, given, name, ...)                                             \
    AT_DISPATCH_SWITCH(, , AT_DISPATCH_CASE_##types(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__) AT_DISPATCH_CASE(b, __VA_ARGS__))
#define __GB_DISPATCH3(types, a, b, c, given, name, ...)                                          \
    AT_DISPATCH_SWITCH(, , AT_DISPATCH_CASE_##types(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__) \
                       AT_DISPATCH_CASE(b, __VA_ARGS__) AT_DISPATCH_CASE(c, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) __GB_DISPATCH1(FLOATING_TYPES, c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) __GB_DISPATCH0(REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES(...) __GB_DISPATCH0(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) __GB_DISPATCH1(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) __GB_DISPATCH2(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) __GB_DISPATCH3(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) __GB_DISPATCH0(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) __GB_DISPATCH1(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND2(...) __GB_DISPATCH2(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND3(...) __GB_DISPATCH3(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) __GB_DISPATCH0(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) __GB_DISPATCH1(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) __GB_DISPATCH2(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) __GB_DISPATCH3(ALL_TYPES, __VA_ARGS__)
