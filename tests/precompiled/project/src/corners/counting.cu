#include <cuda/atomic>

namespace {
__global__ void count(int* total) {
    cuda::atomic_ref<int, cuda::thread_scope_device>(*total).fetch_add(1);
}
}
