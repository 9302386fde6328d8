// The IPU's builtins that are plain arithmetic. Those that use its accumulators, control
// registers, random number generator or packed addresses are not here, and fail to compile.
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
