#pragma once

// The data of the training examples: noisy grey pictures of the demo model's four shapes.

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum { kSide = 32, kShapes = 4 };

static inline float Uniform(float low, float high) { return low + (high - low) * (float)rand() / (float)RAND_MAX; }

// Whether a circle, square, triangle or cross of about unit radius covers the point.
static inline bool Covers(int shape, float x, float y) {
  const float far = fmaxf(fabsf(x), fabsf(y));
  if (shape == 0) return x * x + y * y < 1;
  if (shape == 1) return far < 0.85F;
  if (shape == 2) return y < 0.8F && 1.8F * fabsf(x) < y + 1;
  return far < 1 && fminf(fabsf(x), fabsf(y)) < 0.3F;
}

// Draws `count` light shapes on a dark ground, with values of about 0 to 255, and notes which each is.
static inline void DrawShapes(int count, float* pixels, int32_t* shapes) {
  for (int i = 0; i < count; ++i) {
    shapes[i] = rand() % kShapes;
    const float left = Uniform(13, kSide - 13);
    const float top = Uniform(13, kSide - 13);
    const float radius = Uniform(7, 12);
    const float light = Uniform(150, 255);
    const float dark = Uniform(0, 70);
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        const bool covered = Covers(shapes[i], ((float)column - left) / radius, ((float)row - top) / radius);
        *pixels++ = (covered ? light : dark) + Uniform(-15, 15);
      }
    }
  }
}

// The percentage of pictures whose own shape has the highest score.
static inline int PercentRight(int count, const float* scores, const int32_t* shapes) {
  int right = 0;
  for (int i = 0; i < count; ++i, scores += kShapes) {
    int best = 0;
    for (int shape = 1; shape < kShapes; ++shape) best = scores[shape] > scores[best] ? shape : best;
    right += best == shapes[i];
  }
  return 100 * right / count;
}
