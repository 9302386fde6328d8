// The IPU's builtins that are plain arithmetic, and its random numbers. Those that use its
// accumulators, control registers or packed addresses are not here, and fail to compile.
#pragma once

#include <ipu_vector_math>

template <typename Value> Value __builtin_ipu_max(Value a, Value b) { return ipu::fmax(a, b); }
template <typename Value> Value __builtin_ipu_min(Value a, Value b) { return ipu::fmin(a, b); }
template <typename Value> Value __builtin_ipu_exp(Value x) { return ipu::exp(x); }
template <typename Value> Value __builtin_ipu_exp2(Value x) { return ipu::exp2(x); }
template <typename Value> Value __builtin_ipu_ln(Value x) { return ipu::log(x); }
template <typename Value> Value __builtin_ipu_log2(Value x) { return ipu::log2(x); }
template <typename Value> Value __builtin_ipu_rsqrt(Value x) { return ipu::rsqrt(x); }
template <typename Value> Value __builtin_ipu_sigm(Value x) { return ipu::sigmoid(x); }
template <typename Value> Value __builtin_ipu_tanh(Value x) { return ipu::tanh(x); }

inline float __builtin_ipu_f16tof32(half x) { return x; }
inline float2 __builtin_ipu_f16v2tof32(half2 x) { return float2{x[0], x[1]}; }
inline half2 __builtin_ipu_f32tof16(float x) { // into both lanes
  const half rounded = x;
  return half2{rounded, rounded};
}
inline half2 __builtin_ipu_f32v2tof16(float2 x) { return half2{half(x[0]), half(x[1])}; }

// The bits are the emulator's: each worker of each tile has a stream, fixed by the engine's seed.
extern "C" unsigned long long __ipu_random();
inline unsigned long long __builtin_ipu_urand64() { return __ipu_random(); }
inline unsigned __builtin_ipu_urand32() { return __ipu_random(); }
// Uniform between -0.5 and 0.5.
inline float __builtin_ipu_urand_f32() { return (int(__ipu_random() >> 40) - 0x800000 + 0.5f) * 0x1p-24f; }
inline half __builtin_ipu_urand_f16() { return (int(__ipu_random() >> 53) - 0x400 + 0.5f) * 0x1p-11f; }
// Close to normal: a sum of twelve uniform values.
inline float __ipu_normal() {
  int sum = 0;
  for (unsigned long long bits = __ipu_random() >> 4; bits; bits >>= 5)
    sum += bits & 31;
  return (sum - 186) / 32.0f;
}
inline float2 __builtin_ipu_f32v2grand() { return float2{__ipu_normal(), __ipu_normal()}; }
inline half2 __builtin_ipu_f16v2grand() { return __builtin_ipu_f32v2tof16(__builtin_ipu_f32v2grand()); }

// A test gives 1 for a scalar, and a mask of all ones for each lane of a vector.
#define IPU_EMULATOR_TEST(name)                                                                    \
  template <typename Value> auto __builtin_ipu_##name(Value value) {                                       \
    constexpr int yes = __ipu::Lanes<Value>::count ? -1 : 1;                                           \
    const auto test = [](float x) { return std::name(x) ? yes : 0; };                              \
    return __ipu::eachLane<decltype(value == value)>(test, value);                                 \
  }
IPU_EMULATOR_TEST(isfinite)
IPU_EMULATOR_TEST(isinf)
IPU_EMULATOR_TEST(isnan)
#undef IPU_EMULATOR_TEST
