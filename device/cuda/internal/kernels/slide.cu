// Depthwise convolutions and pools. A thread makes N neighbouring channels of one pixel.
#include "functions.cuh"

template <int N>
DEVICE void slide(const Slide& a) {
  const unsigned index = thread_index() * N;
  if (index >= static_cast<unsigned>(a.count)) return;
  unsigned out_pixel = index;
  const int channel = take_remainder(out_pixel, a.channels), channels = a.channels.value;
  const int in_channel = N > 1 ? channel : channel / a.multiplier, in_channels = N > 1 ? channels : channels / a.multiplier;
  const Corner corner = corner_of(a.window, out_pixel);

  Array<float, N> y;
#pragma unroll
  for (int i = 0; i < N; i++) y.at[i] = a.pooling == Largest ? -3.40282347e38f : 0.0f;
  if (a.bias) y = load_array<N>(a.bias + channel);
  int covered = 0;
  for (int tap_y = 0; tap_y < a.window.height; tap_y++) {
    for (int tap_x = 0; tap_x < a.window.width; tap_x++) {
      const int pixel = pixel_under(a.window, corner, tap_y, tap_x);
      if (pixel < 0) continue;
      covered++;
      const auto x = load<N>(a.x, pixel * in_channels + in_channel);
      if (a.pooling == Weighted) {
        const auto weights = load_array<N>(a.weights + (tap_y * a.window.width + tap_x) * channels + channel);
#pragma unroll
        for (int i = 0; i < N; i++) y.at[i] += x.at[i] * weights.at[i];
      } else {
#pragma unroll
        for (int i = 0; i < N; i++) y.at[i] = a.pooling == Largest ? fmaxf(y.at[i], x.at[i]) : y.at[i] + x.at[i];
      }
    }
  }
  if (a.pooling == Average) {
#pragma unroll
    for (int i = 0; i < N; i++) y.at[i] /= covered;
  }
  finish_layer(a.out, a.residual, a.activation, index, y);
}

KERNEL(slide_by_1, Slide, 256) { slide<1>(a); }
KERNEL(slide_by_4, Slide, 256) { slide<4>(a); }  // needs a multiplier of 1
