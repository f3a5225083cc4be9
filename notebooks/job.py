"""One rank of a data-parallel job: `mpiexec -n 8 python job.py SHARED_FILE`, on one machine.

In place of RCCL, a small kernel adds up the gradients through a file that every rank maps. Like RCCL's, it
stays on the GPU until the last rank has joined. Rank 5 is given four times the others' work.
"""

import mmap
import os
import sys
import time
from pathlib import Path

from rocnb import demo, roctx
from rocnb.demo import hip

RANKS, STEPS, N = 8, 8, 32
RANK = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
BATCHES = 8 if RANK == 5 else 2

ALL_REDUCE = """
struct Shared { int ready[8], joined[8]; float values[2][8][64]; };

__global__ void one_shot_all_reduce(float* gradient, Shared* shared, int rank, int turn) {
    int i = threadIdx.x;
    volatile float (*values)[64] = shared->values[turn % 2];
    volatile int* joined = shared->joined;
    values[rank][i] = gradient[i];
    __threadfence_system();
    __syncthreads();
    joined[rank] = turn;
    float sum = 0;
    for (int other = 0; other < 8; other++) {
        // Bounded, so that a rank that died cannot hang the GPU.
        for (int tries = 0; joined[other] < turn && tries < 1 << 22; tries++) {
            __builtin_amdgcn_s_sleep(32);
            __threadfence_system();
        }
        __threadfence_system();
        sum += values[other][i];
    }
    gradient[i] = sum / 8;
}
"""

with Path(sys.argv[1]).open("r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)

with roctx.range("set-up"):
    kernels = demo.kernels()
    all_reduce = hip.compile(ALL_REDUCE, ["one_shot_all_reduce"])["one_shot_all_reduce"]
    inputs, weights, gradient = (hip.Buffer(4 * N * N) for _ in range(3))
    shared = hip.HostBuffer(memory)
    kernels["nothing"](1, 64)
    hip.synchronize()
    ready = memoryview(memory).cast("i")[:RANKS]
    ready[RANK] = 1
    while not all(ready):
        time.sleep(0.001)

for step in range(STEPS):
    with roctx.range("step"):
        for _ in range(BATCHES):
            kernels["matmul_tiled<16>"]((N // 16, N // 16), (16, 16), inputs, weights, gradient, N)
        all_reduce(1, 64, gradient, shared, RANK, step + 1)
        kernels["saxpy"](1, 64, -0.01, gradient, weights)
        hip.synchronize()
