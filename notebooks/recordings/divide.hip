#include <hip/hip_runtime.h>

extern "C" __global__ void divide(unsigned long *data, int rounds) {
    unsigned long x = data[threadIdx.x] + threadIdx.x;
    #pragma nounroll
    for (int round = 0; round < rounds; ++round) {
        x ^= x << 7 | 1;
        if (round % 16 == 0)
            x += ~0ul / (x | 1ul << 33);
    }
    data[threadIdx.x] = x;
}

int main() {
    unsigned long *data;
    if (hipMalloc(&data, 64 * sizeof *data)) return 1;
    divide<<<8, 64>>>(data, 20000);
    return hipDeviceSynchronize();
}
