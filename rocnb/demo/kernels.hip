// The layers of a very small neural network. Matrices are square, of side n, in rows.

__global__ void matmul(const float* a, const float* b, float* out, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    out[row * n + column] = sum;
}

template <int Tile>
__global__ void matmul_tiled(const float* a, const float* b, float* out, int n) {
    __shared__ float tile_a[Tile][Tile], tile_b[Tile][Tile];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * Tile + y, column = blockIdx.x * Tile + x;
    float sum = 0;
    for (int first = 0; first < n; first += Tile) {
        tile_a[y][x] = a[row * n + first + x];
        tile_b[y][x] = b[(first + y) * n + column];
        __syncthreads();
        for (int k = 0; k < Tile; k++)
            sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    out[row * n + column] = sum;
}

__global__ void relu(float* values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = values[i] > 0 ? values[i] : 0;
}

__global__ void saxpy(float factor, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += factor * x[i];
}

__global__ void nothing() {}
