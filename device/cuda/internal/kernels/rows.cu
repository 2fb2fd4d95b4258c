// Reductions, softmax and layer norm. Those along rows take a block, of any whole number of warps, for each.
#include "functions.cuh"

DEVICE float fold(Operation operation, float x, float y) {
  switch (operation) {
    case Add: return x + y;
    case Multiply: return x * y;
    case Minimum: return lesser(x, y);
    default: return greater(x, y);
  }
}

DEVICE float identity_of(Operation operation) {
  const float infinity = __int_as_float(0x7f800000);
  return operation == Add ? 0.0f : operation == Multiply ? 1.0f : operation == Minimum ? infinity : -infinity;
}

// fold_block gives every thread the fold of all their x.
DEVICE float fold_block(Operation operation, float x) {
  __shared__ float of_warp[kWarp];
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    x = fold(operation, x, __shfl_xor_sync(kAllLanes, x, distance));
  }
  if (blockDim.x == kWarp) return x;
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = x;
  __syncthreads();
  x = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; warp++) x = fold(operation, x, of_warp[warp]);
  __syncthreads();  // before the next fold writes there
  return x;
}

// fold_row folds term(x) for each x in the block's row.
template <typename Term>
DEVICE float fold_row(const Rows& a, Operation operation, Term term) {
  float total = identity_of(operation);
  for (int i = threadIdx.x; i < a.length; i += blockDim.x) {
    total = fold(operation, total, term(load_one(a.x, blockIdx.x * a.length + i)));
  }
  return fold_block(operation, total);
}

// map_row stores result(x, its column) for each x in the block's row.
template <typename Result>
DEVICE void map_row(const Rows& a, Result result) {
  for (int i = threadIdx.x; i < a.length; i += blockDim.x) {
    const int index = blockIdx.x * a.length + i;
    store_one(a.out, index, result(load_one(a.x, index), i));
  }
}

KERNEL(reduce_rows, Rows, 1024) {
  const float total = fold_row(a, a.operation, [](float x) { return x; });
  if (threadIdx.x == 0) store_one(a.out, blockIdx.x, total / a.constant);
}

// A block takes 32 neighbouring columns, and its warps take their rows in turn.
KERNEL(reduce_columns, Rows, 256) {
  constexpr int kWarps = 256 / kWarp;
  __shared__ float of_warp[kWarps][kWarp];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp, across = (a.inner + kWarp - 1) / kWarp;
  const int outer = blockIdx.x / across, column = blockIdx.x % across * kWarp + lane;
  float total = identity_of(a.operation);
  for (int row = warp; row < a.length && column < a.inner; row += kWarps) {
    total = fold(a.operation, total, load_one(a.x, (outer * a.length + row) * a.inner + column));
  }
  of_warp[warp][lane] = total;
  __syncthreads();
  if (warp > 0 || column >= a.inner) return;
  for (int other = 1; other < kWarps; other++) total = fold(a.operation, total, of_warp[other][lane]);
  store_one(a.out, outer * a.inner + column, total / a.constant);
}

KERNEL(softmax, Rows, 1024) {
  const float scale = a.constant, most = fold_row(a, Maximum, [](float x) { return x; });
  const float sum = fold_row(a, Add, [=](float x) { return expf((x - most) * scale); });
  if (a.operation == Log) {
    map_row(a, [=, log_sum = logf(sum)](float x, int) { return (x - most) * scale - log_sum; });
  } else {
    map_row(a, [=, share = 1.0f / sum](float x, int) { return expf((x - most) * scale) * share; });
  }
}

// The variance takes a pass of its own, since the mean of squares would lose it beside a large mean.
KERNEL(layer_norm, Rows, 1024) {
  const float mean = fold_row(a, Add, [](float x) { return x; }) / a.length;
  const float variance = fold_row(a, Add, [=](float x) { return (x - mean) * (x - mean); }) / a.length;
  const float factor = rsqrtf(variance + a.constant), *gamma = a.gamma, *beta = a.beta;
  map_row(a, [=](float x, int column) { return fmaf((x - mean) * factor, gamma[column], beta[column]); });
}
