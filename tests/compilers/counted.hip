// Runs `spin` on 16 workgroups of 64 work-items, for 100 rounds.
#include <hip/hip_runtime.h>

#include "../hotspots/kernels.hip"

int main() {
    float *data;
    if (hipMalloc(&data, 128 * sizeof(float)) || hipMemset(data, 0, 128 * sizeof(float))) return 1;
    spin<<<16, 64>>>(data, data + 64, 100);
    return hipDeviceSynchronize();
}
