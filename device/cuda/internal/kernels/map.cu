// Elementwise arithmetic with broadcasting.
#include "functions.cuh"

DEVICE float elu(float x) { return x < 0 ? expm1f(x) : x; }

OUT_OF_LINE float function(Operation operation, float x, float y) {
  switch (operation) {
    case Reciprocal: return 1.0f / x;
    case Sqrt: return sqrtf(x);
    case Rsqrt: return rsqrtf(x);
    case Floor: return floorf(x);
    case Ceil: return ceilf(x);
    case Round: return rintf(x);
    case Exp: return expf(x);
    case Log: return logf(x);
    case Power: return powf(x, y);
    case Sin: return sinf(x);
    case Cos: return cosf(x);
    case Tanh: return tanhf(x);
    case Sigmoid: return sigmoid(x);
    case HardSigmoid: return hard_sigmoid(x);
    case Erf: return erff(x);
    case Erfc: return erfcf(x);
    case ELU: return elu(x);
    case SELU: return 1.05070099f * (x < 0 ? 1.67326324f * elu(x) : x);
    default: return greater(x, 0.0f) + log1pf(expf(-fabsf(x)));  // Softplus
  }
}

// combine does the operations that floats and integers share. It adds and multiplies in Wrapping,
// since signed integers may not overflow.
template <typename T, typename Wrapping>
DEVICE T combine(Operation operation, T x, T y, T z) {
  switch (operation) {
    case Add: return static_cast<Wrapping>(x) + y;
    case Subtract: return static_cast<Wrapping>(x) - y;
    case Multiply: return static_cast<Wrapping>(x) * y;
    case Minimum: return lesser(x, y);
    case Maximum: return greater(x, y);
    case Equal: return x == y;
    case NotEqual: return x != y;
    case Less: return x < y;
    case LessEqual: return x <= y;
    case Greater: return x > y;
    case GreaterEqual: return x >= y;
    case Select: return x != 0 ? y : z;
    default: return x;
  }
}

DEVICE float compute(const Map& a, float x, float y, float z) {
  if (a.operation <= Select) return combine<float, float>(a.operation, x, y, z);
  switch (a.operation) {
    case MultiplyAdd: return fmaf(x, y, z);
    case Clip: return clip(x, y, z);
    case Divide: return x / y;
    case SquaredDifference: return (x - y) * (x - y);
    case Negate: return -x;
    case Square: return x * x;
    case Abs: return fabsf(x);
    case LeakyReLU: return x > 0 ? x : x * y;
    case Snap: return floorf((clip(x, a.grid.lo, a.grid.hi) - a.grid.lo) / a.grid.step - a.grid.zero + 0.5f) * a.grid.step;
    default: return function(a.operation, x, y);
  }
}

// map_floats makes N elements, along which each input is contiguous or constant.
template <int N>
DEVICE void map_floats(const Map& a) {
  const unsigned index = thread_index() * N;
  if (index >= static_cast<unsigned>(a.count)) return;
  const Offsets offsets = locate(a.walk, index);
  Array<float, N> inputs[3] = {}, y;
#pragma unroll
  for (int k = 0; k < 3; k++) {
    if (!a.inputs[k].data) break;
    if (N == 1 || a.walk.strides[k][0] != 0) {
      inputs[k] = load<N>(a.inputs[k], offsets.in[k]);
      continue;
    }
    const float x = load_one(a.inputs[k], offsets.in[k]);
#pragma unroll
    for (int i = 0; i < N; i++) inputs[k].at[i] = x;
  }
#pragma unroll
  for (int i = 0; i < N; i++) y.at[i] = compute(a, inputs[0].at[i], inputs[1].at[i], inputs[2].at[i]);
  activate(a.activation, y);
  store(a.out, index, y);
}

KERNEL(map_by_1, Map, 256) { map_floats<1>(a); }
KERNEL(map_by_4, Map, 256) { map_floats<4>(a); }

KERNEL(map_integers, Map, 256) {
  const unsigned index = thread_index();
  if (index >= static_cast<unsigned>(a.count)) return;
  const Offsets offsets = locate(a.walk, index);
  long long inputs[3] = {};
#pragma unroll
  for (int k = 0; k < 3; k++) {
    if (a.inputs[k].data) inputs[k] = load_integer(a.inputs[k], offsets.in[k]);
  }
  const long long y = combine<long long, unsigned long long>(a.operation, inputs[0], inputs[1], inputs[2]);
  switch (a.out.kind) {
    case Int32: static_cast<int*>(a.out.data)[index] = static_cast<int>(y); break;
    case Int64: static_cast<long long*>(a.out.data)[index] = y; break;
    case Code: static_cast<unsigned char*>(a.out.data)[index] = static_cast<unsigned char>(y); break;
    default: store_one(a.out, index, static_cast<float>(y));
  }
}
