// The instructions that C++ has no words for. Compiled for a CPU, they come from tools/standin.
#pragma once

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

#ifdef __CUDACC__

#define DEVICE static __device__ __forceinline__
#define OUT_OF_LINE static __device__ __noinline__
#define KERNEL(name, Arguments, threads) \
  extern "C" __global__ void __launch_bounds__(threads) name(const Arguments a)

DEVICE float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

DEVICE unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// In the matrix instructions, a warp's lane has the row g = lane/4 and the place t = lane%4.

// load_matrices takes a chunk in shared memory from each lane. It sets r[i] to word t of lane 8i + g's.
DEVICE void load_matrices(unsigned* r, const uint4* chunk) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(chunk)))
               : "memory");
}

// multiply_halves adds the products of 16 chunks of a with 8 of b, held as load_matrices leaves them.
// Upper has columns 2t and 2t + 1 of row g, and lower those of row g + 8.
DEVICE void multiply_halves(float* upper, float* lower, const unsigned* a, unsigned b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
               : "r"(a[0]), "r"(a[1]), "r"(b));
}

// multiply_bytes is the same for 8 chunks of unsigned bytes and 8 of signed ones.
DEVICE void multiply_bytes(int* sums, unsigned a, unsigned b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(sums[0]), "+r"(sums[1])
               : "r"(a), "r"(b));
}

#endif
