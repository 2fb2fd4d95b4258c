// Kernels that move elements: slices, joins, padding, transposes and gathers.
#include "elements.cuh"

// with_word calls use with a zero of the type that has the given size.
template <typename Use>
DEVICE void with_word(int size, Use use) {
  switch (size) {
    case 1: return use(static_cast<unsigned char>(0));
    case 2: return use(static_cast<unsigned short>(0));
    case 4: return use(0u);
    case 8: return use(0ull);
    default: return use(make_uint4(0, 0, 0, 0));
  }
}

DEVICE void move_word(int size, void* out, int to, const void* x, int from) {
  with_word(size, [=](auto word) {
    using Word = decltype(word);
    static_cast<Word*>(out)[to] = static_cast<const Word*>(x)[from];
  });
}

KERNEL(copy_words, Copy, 256) {
  if (thread_index() >= static_cast<unsigned>(a.count)) return;
  const Offsets offsets = locate(a.walk, thread_index());
  move_word(a.word_size, a.out, offsets.in[0], a.x, offsets.in[1]);
}

KERNEL(gather_words, Gather, 256) {
  if (thread_index() >= static_cast<unsigned>(a.count)) return;
  const Offsets offsets = locate(a.walk, thread_index());
  long long slice = load_integer(a.indices, offsets.in[1]);
  if (slice < 0 || slice >= a.slices) *a.fault = slice, slice = 0;  // any one of several will do
  move_word(a.word_size, a.out, thread_index(), a.table, offsets.in[0] + static_cast<int>(slice) * a.slice_size);
}

// A block passes a 32×32 tile through shared memory, so that its reads and its writes are both contiguous.
template <typename Word>
DEVICE void transpose(const Transpose& a, unsigned (&tile)[kWarp][kWarp + 1]) {
  const int across = (a.columns + kWarp - 1) / kWarp, tiles = across * ((a.rows + kWarp - 1) / kWarp);
  const int top = blockIdx.x % tiles / across * kWarp, left = blockIdx.x % across * kWarp;
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp, warps = blockDim.x / kWarp;
  const Offsets batch = locate(a.batch, blockIdx.x / tiles);
  for (int i = warp; i < kWarp && left + i < a.columns && top + lane < a.rows; i += warps) {
    tile[lane][i] = static_cast<const Word*>(a.x)[batch.in[1] + (left + i) * a.x_stride + top + lane];
  }
  __syncthreads();
  for (int i = warp; i < kWarp && top + i < a.rows && left + lane < a.columns; i += warps) {
    static_cast<Word*>(a.out)[batch.in[0] + (top + i) * a.out_stride + left + lane] = static_cast<Word>(tile[i][lane]);
  }
}

KERNEL(transpose_words, Transpose, 256) {
  __shared__ unsigned tile[kWarp][kWarp + 1];  // the extra column spreads a column over the banks
  switch (a.word_size) {
    case 1: return transpose<unsigned char>(a, tile);
    case 2: return transpose<unsigned short>(a, tile);
    default: return transpose<unsigned>(a, tile);
  }
}

KERNEL(pack_rows, Pack, 256) {
  const unsigned index = thread_index() * 4;
  if (index >= static_cast<unsigned>(a.count)) return;
  unsigned row = index;
  const int column = take_remainder(row, a.padded), start = locate(a.rows, row).in[0];
  Array<float, 4> four = {};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (column + i < a.length) four.at[i] = load_one(a.x, start + locate(a.columns, column + i).in[0]);
  }
  store(a.out, index, four);
}
