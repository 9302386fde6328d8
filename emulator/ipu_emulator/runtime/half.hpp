// Random bits, and rounding to half in every profile, with integers only.
#pragma once

#include "faults.hpp"

// SplitMix64, on the state of the running tile and worker.
EXPORT uint64_t __ipu_random() {
  const i64 stream = now.group ? at(now.group->tiles)[now.vertex] * 8 + __ipu_worker : 0;
  uint64_t z = at<uint64_t>(now.settings->generators)[stream] += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

static uint16_t roundToHalf(float value, i64 overflow, bool stochastic) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, value), magnitude = bits & 0x7fffffff;
  const uint16_t sign = bits >> 16 & 0x8000;
  if (magnitude > 0x7f800000)
    return sign | 0x7e00 | (magnitude >> 13 & 0x1ff);
  // The result's encoding in fixed point, with 32 bits after the point.
  const int exponent = int(magnitude >> 23) - 112;
  uint64_t fixed = 0;
  if (exponent > 0)
    fixed = uint64_t(magnitude - (112 << 23)) << 19;
  else if (exponent > -43)
    fixed = uint64_t((magnitude & 0x7fffff) | 0x800000) << 19 >> (1 - exponent);
  fixed += stochastic ? __ipu_random() >> 32 : 0x7fffffff + (fixed >> 32 & 1);
  if (fixed >> 32 < 0x7c00)
    return sign | fixed >> 32;
  return overflow == TO_NAN ? 0x7e00 : sign | (overflow == SATURATE ? 0x7bff : 0x7c00);
}

EXPORT uint16_t __ipu_round(float value) {
  return roundToHalf(value, now.settings->overflow, now.settings->stochastic && now.group);
}

// Rounds to odd, after which rounding to half gives what one direct rounding would.
EXPORT float __ipu_narrow(double value) {
  const float nearest = float(value);
  if (double(nearest) == value || value != value)
    return nearest;
  const uint32_t bits = __builtin_bit_cast(uint32_t, nearest);
  return __builtin_bit_cast(float, (bits - (__builtin_fabs(nearest) > __builtin_fabs(value))) | 1);
}

// The compiler calls these on processors that have no conversion instructions.
EXPORT _Float16 __truncsfhf2(float value) {
  return __builtin_bit_cast(_Float16, roundToHalf(value, TO_INFINITY, false));
}
EXPORT _Float16 __truncdfhf2(double value) { return __truncsfhf2(__ipu_narrow(value)); }
EXPORT float __extendhfsf2(_Float16 value) {
  const uint32_t bits = __builtin_bit_cast(uint16_t, value), magnitude = bits & 0x7fff;
  const uint32_t wide = magnitude < 0x400 ? __builtin_bit_cast(uint32_t, magnitude * 0x1p-24f)
                                          : (magnitude << 13) + ((magnitude < 0x7c00 ? 112 : 224) << 23);
  return __builtin_bit_cast(float, wide | (bits & 0x8000) << 16);
}
EXPORT double __extendhfdf2(_Float16 value) { return __extendhfsf2(value); }

static void flushSubnormals(bool flush) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x8040u) | (flush ? 0x8040u : 0));
#else
  const uint64_t bit = 1 << 24;
  __builtin_arm_wsr64("fpcr", (__builtin_arm_rsr64("fpcr") & ~bit) | (flush ? bit : 0));
#endif
}
