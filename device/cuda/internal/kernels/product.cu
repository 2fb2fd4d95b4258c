// Convolutions and matrix products, as one implicit GEMM for all three precisions.
//
// A block makes one tile of the output. In each step it takes 4 chunks of 16 bytes from every row
// of a and b that the tile needs, through registers into one of two buffers in shared memory, so
// the next step's loads are in flight while this one multiplies. Precisions differ only in how a
// warp multiplies chunks; they all keep their sums where the tensor cores' instructions do.
#include "functions.cuh"

constexpr int kStepChunks = 4;
constexpr int kWarpColumns = 32;

// slot places a chunk so that one chunk of 8 rows, or all chunks of 2, covers each bank once.
DEVICE int slot(int row, int chunk) { return row * kStepChunks + (chunk ^ (row / 2 % kStepChunks)); }

// A lane's sums[i][j][k] is row 8i + lane/4 and column 8j + 2·(lane%4) + k of its warp's part of the tile.
template <typename Sum, int Rows>
using Sums = Sum[Rows / 8][kWarpColumns / 8][2];

struct Floats {
  using Sum = float;
  static constexpr int kChunksAtOnce = 2;

  template <int Rows>
  DEVICE void multiply(Sums<float, Rows>& sums, const uint4* a, const uint4* b, int chunk, int lane) {
    Array<float, 4> columns[kWarpColumns / 4];
#pragma unroll
    for (int j = 0; j < kWarpColumns / 4; j++) {
      columns[j] = load_array<4>(reinterpret_cast<const float*>(b + slot(j / 2 * 8 + lane % 4 * 2 + j % 2, chunk)));
    }
#pragma unroll
    for (int i = 0; i < Rows / 8; i++) {
      const auto row = load_array<4>(reinterpret_cast<const float*>(a + slot(8 * i + lane / 4, chunk)));
#pragma unroll
      for (int k = 0; k < 4; k++) {
#pragma unroll
        for (int j = 0; j < kWarpColumns / 4; j++) sums[i][j / 2][j % 2] += row.at[k] * columns[j].at[k];
      }
    }
  }
};

template <int Rows>
DEVICE void load_rows(unsigned (&words)[Rows / 8], const uint4* tile, int chunk, int lane) {
#pragma unroll
  for (int row = 0; row < Rows; row += kWarp) load_matrices(words + row / 8, tile + slot(row + lane, chunk));
}

struct Halves {
  using Sum = float;
  static constexpr int kChunksAtOnce = 2;

  template <int Rows>
  DEVICE void multiply(Sums<float, Rows>& sums, const uint4* a, const uint4* b, int chunk, int lane) {
    unsigned rows[Rows / 8], columns[kWarpColumns / 8];
    load_rows<Rows>(rows, a, chunk, lane);
    load_rows<kWarpColumns>(columns, b, chunk, lane);
#pragma unroll
    for (int i = 0; i < Rows / 8; i += 2) {
#pragma unroll
      for (int j = 0; j < kWarpColumns / 8; j++) multiply_halves(sums[i][j], sums[i + 1][j], rows + i, columns[j]);
    }
  }
};

struct Bytes {
  using Sum = int;
  static constexpr int kChunksAtOnce = 1;  // with more, the largest tile spills registers

  template <int Rows>
  DEVICE void multiply(Sums<int, Rows>& sums, const uint4* a, const uint4* b, int chunk, int lane) {
    unsigned rows[Rows / 8], columns[kWarpColumns / 8];
    load_rows<Rows>(rows, a, chunk, lane);
    load_rows<kWarpColumns>(columns, b, chunk, lane);
#pragma unroll
    for (int i = 0; i < Rows / 8; i++) {
#pragma unroll
      for (int j = 0; j < kWarpColumns / 8; j++) multiply_bytes(sums[i][j], rows[i], columns[j]);
    }
  }
};

// A Loader is one thread's share of each step: the same chunk of every Threads/4-th row.
template <int Rows, int Columns, int Threads>
struct Loader {
  static constexpr int kSpacing = Threads / kStepChunks, kOfA = Rows / kSpacing, kOfB = Columns / kSpacing;

  const uint4 *a, *b;
  Corner corners[kOfA];
  int b_rows[kOfB];
  int depth, tap_y, tap_x, in_tap;  // where the next chunk is
  uint4 from_a[kOfA], from_b[kOfB];

  // Rows and columns past the edge repeat the last, which keeps their loads in bounds. They are never stored.
  __device__ __forceinline__ Loader(const Product& p, const Offsets& batch, int top, int left, int first_chunk) {
    a = static_cast<const uint4*>(p.a) + batch.in[0];
    b = static_cast<const uint4*>(p.b) + batch.in[1];
    const int row = threadIdx.x / kStepChunks;
#pragma unroll
    for (int i = 0; i < kOfA; i++) corners[i] = corner_of(p.window, lesser(top + row + i * kSpacing, p.rows - 1));
#pragma unroll
    for (int i = 0; i < kOfB; i++) b_rows[i] = lesser(left + row + i * kSpacing, p.columns - 1) * p.b_stride;
    depth = first_chunk + threadIdx.x % kStepChunks;
    const int tap = depth / p.tap_depth;
    tap_y = tap / p.window.width, tap_x = tap % p.window.width, in_tap = depth % p.tap_depth;
  }

  __device__ __forceinline__ void fetch(const Product& p) {
    const bool within = depth < p.depth;
#pragma unroll
    for (int i = 0; i < kOfA; i++) {
      const int pixel = pixel_under(p.window, corners[i], tap_y, tap_x);
      from_a[i] = make_uint4(p.padding, p.padding, p.padding, p.padding);
      if (within && pixel >= 0) from_a[i] = a[pixel * p.a_stride + in_tap];
    }
#pragma unroll
    for (int i = 0; i < kOfB; i++) {
      from_b[i] = make_uint4(0, 0, 0, 0);
      if (within) from_b[i] = b[b_rows[i] + depth];
    }
    depth += kStepChunks;
#pragma unroll 1
    for (in_tap += kStepChunks; in_tap >= p.tap_depth; in_tap -= p.tap_depth) {
      if (++tap_x == p.window.width) tap_x = 0, tap_y++;
    }
  }

  __device__ __forceinline__ void deliver(uint4* buffer) const {
    const int row = threadIdx.x / kStepChunks, chunk = threadIdx.x % kStepChunks;
#pragma unroll
    for (int i = 0; i < kOfA; i++) buffer[slot(row + i * kSpacing, chunk)] = from_a[i];
#pragma unroll
    for (int i = 0; i < kOfB; i++) buffer[slot(Rows + row + i * kSpacing, chunk)] = from_b[i];
  }
};

// A Finisher turns the sums of four neighbouring columns into outputs.
template <typename Sum>
struct Finisher {
  int start, count;
  Sum offset[4];
  float scale[4], bias[4];

  __device__ __forceinline__ Finisher(const Product& p, const Offsets& batch, int column) {
    start = batch.in[2] + column, count = p.columns - column;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      offset[i] = p.offset && i < count ? p.offset[start + i] : 0;
      scale[i] = p.scale && i < count ? p.scale[start + i] : 1.0f;
      bias[i] = p.bias && i < count ? p.bias[start + i] : 0.0f;
    }
  }

  __device__ __forceinline__ void finish(const Product& p, int row, const Array<Sum, 4>& sums) const {
    Array<float, 4> y;
#pragma unroll
    for (int i = 0; i < 4; i++) y.at[i] = fmaf(static_cast<float>(sums.at[i] + offset[i]), scale[i], bias[i]);
    const int index = start + row * p.out_stride;
    if (p.wide) return finish_layer(p.out, p.residual, p.activation, index, y);
#pragma unroll 1
    for (int i = 0; i < lesser(count, 4); i++) {
      finish_layer<1>(p.out, p.residual, p.activation, index + i, {{y.at[0]}});
      y = {{y.at[1], y.at[2], y.at[3]}};  // indexing by i would move y out of registers
    }
  }
};

template <typename Sum>
DEVICE Sum* partial_sums(const Product& p, int batch, int split, int row, int column) {
  return static_cast<Sum*>(p.partial) + ((batch * p.splits + split) * p.rows + row) * ((p.columns + 3) / 4 * 4) + column;
}

// A warp's sums leave by way of shared memory, 16 rows at a time, so that 8 lanes write each whole row.
constexpr int kStagedRows = 16;
constexpr int kStagedStride = kWarpColumns + 8;  // which puts 4 rows' pairs in different banks

template <int Rows, typename Sum>
DEVICE void stage(Sum* staged, const Sums<Sum, Rows>& sums, int first_row, int lane) {
#pragma unroll
  for (int i = 0; i < Rows / 8; i++) {
    if (8 * i / kStagedRows != first_row / kStagedRows) continue;
    Sum* row = staged + (8 * i % kStagedRows + lane / 4) * kStagedStride + lane % 4 * 2;
#pragma unroll
    for (int j = 0; j < kWarpColumns / 8; j++) store_array<2, Sum>(row + 8 * j, {{sums[i][j][0], sums[i][j][1]}});
  }
}

template <typename Precision, int Rows, int Columns, int WarpRows>
DEVICE void product(const Product& p) {
  using Sum = typename Precision::Sum;
  constexpr int kAcross = Columns / kWarpColumns, kWarps = Rows / WarpRows * kAcross;
  __shared__ uint4 buffers[2][(Rows + Columns) * kStepChunks];
  static_assert(sizeof buffers >= kWarps * kStagedRows * kStagedStride * sizeof(Sum), "the sums are staged there too");

  // Blocks that run together share rows of a.
  const int across = (p.columns + Columns - 1) / Columns, down = (p.rows + Rows - 1) / Rows;
  const int tile = blockIdx.x % (across * down), layer = blockIdx.x / (across * down);
  const int top = tile / across * Rows, left = tile % across * Columns;
  const int batch = layer / p.splits, split = layer % p.splits;
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int warp_top = warp / kAcross * WarpRows, warp_left = warp % kAcross * kWarpColumns;
  const bool has_work = top + warp_top < p.rows && left + warp_left < p.columns;
  const int first = split * p.split_depth, end = lesser(first + p.split_depth, p.depth);

  Sums<Sum, WarpRows> sums = {};
  Loader<Rows, Columns, kWarps * kWarp> loader(p, locate(p.batch, batch), top, left, first);
  loader.fetch(p);
#pragma unroll 1
  for (int depth = first, turn = 0; depth < end; depth += kStepChunks, turn ^= 1) {
    // One barrier is enough: no thread passes it until all are done with the other buffer.
    loader.deliver(buffers[turn]);
    __syncthreads();
    if (depth + kStepChunks < end) loader.fetch(p);
    if (!has_work) continue;
    const uint4 *a = buffers[turn] + warp_top * kStepChunks, *b = buffers[turn] + (Rows + warp_left) * kStepChunks;
#pragma unroll Precision::kChunksAtOnce
    for (int chunk = 0; chunk < kStepChunks; chunk++) Precision::template multiply<WarpRows>(sums, a, b, chunk, lane);
  }
  __syncthreads();
  if (!has_work) return;

  Sum* staged = reinterpret_cast<Sum*>(buffers) + warp * kStagedRows * kStagedStride;
  const int column = left + warp_left + lane % 8 * 4;
  const Finisher<Sum> finisher(p, locate(p.batch, batch), column);
#pragma unroll 1
  for (int first_row = 0; first_row < WarpRows; first_row += kStagedRows) {
    stage<WarpRows>(staged, sums, first_row, lane);
    __syncwarp();
#pragma unroll 1
    for (int i = lane / 8; i < kStagedRows; i += kWarp / 8) {
      const int row = top + warp_top + first_row + i;
      if (row >= p.rows || column >= p.columns) break;
      const auto four = load_array<4>(staged + i * kStagedStride + lane % 8 * 4);
      if (p.splits > 1) {
        store_array(partial_sums<Sum>(p, batch, split, row, column), four);
      } else {
        finisher.finish(p, row, four);
      }
    }
    __syncwarp();
  }
}

// join_splits adds partial sums in a fixed order, so that every run gives the same bits.
template <typename Sum>
DEVICE void join_splits(const Product& p) {
  const int across = (p.columns + 3) / 4, line = thread_index() / across, column = thread_index() % across * 4;
  const int batch = line / p.rows, row = line % p.rows;
  if (batch >= p.batches) return;
  Array<Sum, 4> sums = {};
  for (int split = 0; split < p.splits; split++) {
    const auto part = load_array<4>(partial_sums<Sum>(p, batch, split, row, column));
#pragma unroll
    for (int i = 0; i < 4; i++) sums.at[i] += part.at[i];
  }
  Finisher<Sum>(p, locate(p.batch, batch), column).finish(p, row, sums);
}

KERNEL(floats_128x128, Product, 256) { product<Floats, 128, 128, 64>(a); }
KERNEL(floats_128x64, Product, 128) { product<Floats, 128, 64, 64>(a); }
KERNEL(floats_64x64, Product, 128) { product<Floats, 64, 64, 32>(a); }
KERNEL(halves_128x128, Product, 256) { product<Halves, 128, 128, 64>(a); }
KERNEL(halves_128x64, Product, 128) { product<Halves, 128, 64, 64>(a); }
KERNEL(halves_64x64, Product, 128) { product<Halves, 64, 64, 32>(a); }
KERNEL(bytes_128x128, Product, 256) { product<Bytes, 128, 128, 64>(a); }
KERNEL(bytes_128x64, Product, 128) { product<Bytes, 128, 64, 64>(a); }
KERNEL(bytes_64x64, Product, 128) { product<Bytes, 64, 64, 32>(a); }
KERNEL(join_floats, Product, 256) { join_splits<float>(a); }
KERNEL(join_integers, Product, 256) { join_splits<int>(a); }
