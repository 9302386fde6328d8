// The IPU's builtins that are plain arithmetic. Those that use its accumulators, control
// registers, random number generator or packed addresses are not here, and fail to compile.
#pragma once

#include <ipu_vector_math>

template <typename T> T __builtin_ipu_max(T a, T b) { return ipu::fmax(a, b); }
template <typename T> T __builtin_ipu_min(T a, T b) { return ipu::fmin(a, b); }
template <typename T> T __builtin_ipu_exp(T x) { return ipu::exp(x); }
template <typename T> T __builtin_ipu_exp2(T x) { return ipu::exp2(x); }
template <typename T> T __builtin_ipu_ln(T x) { return ipu::log(x); }
template <typename T> T __builtin_ipu_log2(T x) { return ipu::log2(x); }
template <typename T> T __builtin_ipu_rsqrt(T x) { return ipu::rsqrt(x); }
template <typename T> T __builtin_ipu_sigm(T x) { return ipu::sigmoid(x); }
template <typename T> T __builtin_ipu_tanh(T x) { return ipu::tanh(x); }

// A test gives 1 for a scalar, and a mask of all ones for each lane of a vector.
#define IPU_EMULATOR_TEST(name)                                                                    \
  template <typename T> auto __builtin_ipu_##name(T value) {                                       \
    constexpr int yes = __ipu::Lanes<T>::count ? -1 : 1;                                           \
    const auto test = [](float x) { return std::name(x) ? yes : 0; };                              \
    return __ipu::eachLane<decltype(value == value)>(test, value);                                 \
  }
IPU_EMULATOR_TEST(isfinite)
IPU_EMULATOR_TEST(isinf)
IPU_EMULATOR_TEST(isnan)
#undef IPU_EMULATOR_TEST
