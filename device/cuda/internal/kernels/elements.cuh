// Finding, loading and storing elements. Kernels compute in float32 whatever an operand's kind, and
// branch on that kind as they run: every thread goes the same way, which costs far less than memory does.
#pragma once

#include "arguments.cuh"
#include "primitives.cuh"

// An Array is N elements that move in one aligned access.
template <typename T, int N>
struct alignas(sizeof(T) * N) Array {
  T at[N];
};

template <int N, typename T>
DEVICE Array<T, N> load_array(const T* from) {
  return *reinterpret_cast<const Array<T, N>*>(from);
}

template <int N, typename T>
DEVICE void store_array(T* to, const Array<T, N>& elements) {
  *reinterpret_cast<Array<T, N>*>(to) = elements;
}

DEVICE unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// take_remainder divides n in place.
DEVICE int take_remainder(unsigned& n, const Divisor& d) {
  const unsigned whole = n;
  n = (__umulhi(n, d.magic) + n) >> d.shift;
  return whole - n * d.value;
}

struct Offsets {
  int in[3];
};

DEVICE Offsets locate(const Walk& walk, unsigned index) {
  Offsets offsets = {};
#pragma unroll
  for (int d = 0; d < 8; d++) {
    if (d >= walk.rank) break;
    const int position = take_remainder(index, walk.sizes[d]);
#pragma unroll
    for (int i = 0; i < 3; i++) offsets.in[i] += position * walk.strides[i][d];
  }
  return offsets;
}

// A Corner is where the window of one output pixel begins, which may be in the padding.
struct Corner {
  int image;  // in pixels
  int y, x;
};

DEVICE Corner corner_of(const Window& w, unsigned pixel) {
  const int x = take_remainder(pixel, w.out_width), y = take_remainder(pixel, w.out_height);
  return {static_cast<int>(pixel) * w.in_height * w.in_width, y * w.stride_y - w.top, x * w.stride_x - w.left};
}

// pixel_under returns the input pixel under a tap of the window, or -1 in the padding.
DEVICE int pixel_under(const Window& w, const Corner& corner, int tap_y, int tap_x) {
  const unsigned y = corner.y + tap_y * w.dilation_y, x = corner.x + tap_x * w.dilation_x;
  const bool inside = y < static_cast<unsigned>(w.in_height) && x < static_cast<unsigned>(w.in_width);
  return inside ? static_cast<int>(corner.image + y * w.in_width + x) : -1;
}

// load reads N floats, halves or codes from an index that is a multiple of N.
template <int N>
DEVICE Array<float, N> load(const Operand& x, int index) {
  if (x.kind == Float32) return load_array<N>(static_cast<const float*>(x.data) + index);
  Array<float, N> floats;
  if (x.kind == Float16) {
    const auto halves = load_array<N>(static_cast<const unsigned short*>(x.data) + index);
#pragma unroll
    for (int i = 0; i < N; i++) floats.at[i] = from_half(halves.at[i]);
  } else {
    const auto codes = load_array<N>(static_cast<const unsigned char*>(x.data) + index);
#pragma unroll
    for (int i = 0; i < N; i++) floats.at[i] = (codes.at[i] - x.zero) * x.step;
  }
  return floats;
}

// store rounds to the nearest, ties to even. A NaN becomes the lowest code.
template <int N>
DEVICE void store(const Operand& out, int index, const Array<float, N>& floats) {
  if (out.kind == Float32) {
    store_array(static_cast<float*>(out.data) + index, floats);
  } else if (out.kind == Float16) {
    Array<unsigned short, N> halves;
#pragma unroll
    for (int i = 0; i < N; i++) halves.at[i] = to_half(floats.at[i]);
    store_array(static_cast<unsigned short*>(out.data) + index, halves);
  } else {
    Array<unsigned char, N> codes;
#pragma unroll
    for (int i = 0; i < N; i++) {
      const float position = fmaf(floats.at[i], out.per_step, out.zero);
      codes.at[i] = static_cast<int>(rintf(fminf(fmaxf(position, 0.0f), 255.0f)));
    }
    store_array(static_cast<unsigned char*>(out.data) + index, codes);
  }
}

DEVICE float load_one(const Operand& x, int index) { return load<1>(x, index).at[0]; }
DEVICE void store_one(const Operand& out, int index, float x) { store<1>(out, index, {{x}}); }

DEVICE long long load_integer(const Operand& x, int index) {
  if (x.kind == Int32) return static_cast<const int*>(x.data)[index];
  if (x.kind == Int64) return static_cast<const long long*>(x.data)[index];
  return static_cast<const unsigned char*>(x.data)[index];
}
