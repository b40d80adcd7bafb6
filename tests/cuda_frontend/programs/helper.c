#include <cuda_runtime.h>

int total_in_c(const int* on_device, int count) {
    int class[8], total = 0;
    cudaMemcpy(class, on_device, count * sizeof(int), cudaMemcpyDeviceToHost);
    while (count--) total += class[count];
    return total;
}
