// half is the compiler's own 16-bit type, as it is under popc. The emulator makes every rounding
// to it follow the chosen floating-point profile.
#pragma once

#include <cmath>
#include <limits>

typedef __fp16 half;

namespace poplar {
using ::half;
}

constexpr half operator""_h(long double value) { return static_cast<half>(value); }

// Without these, a call on a half would be ambiguous between float and double. They work in float.
namespace ipu_emulator_half {
template <typename Value> constexpr bool isHalf = std::is_same<Value, half>::value;
template <typename Result, typename... Values>
using IfAnyHalf = std::enable_if_t<(isHalf<Values> || ...), Result>;
template <typename Value> using Wide = std::conditional_t<isHalf<Value>, float, Value>;
} // namespace ipu_emulator_half

#define IPU_EMULATOR_EXPORT(name, ...)                                                             \
  namespace ipu_emulator_half {                                                                    \
  __VA_ARGS__                                                                                      \
  }                                                                                                \
  using ipu_emulator_half::name;                                                                   \
  namespace std {                                                                                  \
  using ipu_emulator_half::name;                                                                   \
  }
#define IPU_EMULATOR_FUNCTION(name, Result)                                                        \
  IPU_EMULATOR_EXPORT(                                                                             \
      name, template <typename A> IfAnyHalf<Result, A> name(A a) { return std::name(float(a)); })
#define IPU_EMULATOR_UNARY(name) IPU_EMULATOR_FUNCTION(name, half)
#define IPU_EMULATOR_TEST(name) IPU_EMULATOR_FUNCTION(name, bool)
#define IPU_EMULATOR_BINARY(name)                                                                  \
  IPU_EMULATOR_EXPORT(                                                                             \
      name, template <typename A, typename B>                                                      \
      auto name(A a, B b)->IfAnyHalf<decltype(a + b), A, B> {                                      \
        return std::name(Wide<decltype(a + b)>(a), Wide<decltype(a + b)>(b));                      \
      })
// clang-format off
IPU_EMULATOR_UNARY(abs) IPU_EMULATOR_UNARY(fabs) IPU_EMULATOR_UNARY(sqrt) IPU_EMULATOR_UNARY(cbrt)
IPU_EMULATOR_UNARY(exp) IPU_EMULATOR_UNARY(exp2) IPU_EMULATOR_UNARY(expm1) IPU_EMULATOR_UNARY(log)
IPU_EMULATOR_UNARY(log2) IPU_EMULATOR_UNARY(log10) IPU_EMULATOR_UNARY(log1p) IPU_EMULATOR_UNARY(erf)
IPU_EMULATOR_UNARY(sin) IPU_EMULATOR_UNARY(cos) IPU_EMULATOR_UNARY(tan) IPU_EMULATOR_UNARY(asin)
IPU_EMULATOR_UNARY(acos) IPU_EMULATOR_UNARY(atan) IPU_EMULATOR_UNARY(sinh) IPU_EMULATOR_UNARY(cosh)
IPU_EMULATOR_UNARY(tanh) IPU_EMULATOR_UNARY(floor) IPU_EMULATOR_UNARY(ceil)
IPU_EMULATOR_UNARY(trunc) IPU_EMULATOR_UNARY(round) IPU_EMULATOR_UNARY(rint)
IPU_EMULATOR_UNARY(nearbyint)
IPU_EMULATOR_BINARY(pow) IPU_EMULATOR_BINARY(fmod) IPU_EMULATOR_BINARY(fmin)
IPU_EMULATOR_BINARY(fmax) IPU_EMULATOR_BINARY(atan2) IPU_EMULATOR_BINARY(copysign)
IPU_EMULATOR_BINARY(hypot) IPU_EMULATOR_BINARY(remainder)
IPU_EMULATOR_TEST(isnan) IPU_EMULATOR_TEST(isinf) IPU_EMULATOR_TEST(isfinite)
IPU_EMULATOR_TEST(signbit)
// clang-format on
#undef IPU_EMULATOR_TEST
#undef IPU_EMULATOR_BINARY
#undef IPU_EMULATOR_UNARY
#undef IPU_EMULATOR_EXPORT
#undef IPU_EMULATOR_FUNCTION

template <> class std::numeric_limits<half> : public std::numeric_limits<float> {
public:
  static constexpr int digits = 11, digits10 = 3, max_digits10 = 5;
  static constexpr int min_exponent = -13, max_exponent = 16;
  static constexpr int min_exponent10 = -4, max_exponent10 = 4;
  static constexpr half min() { return 0x1p-14f; }
  static constexpr half max() { return 65504.0f; }
  static constexpr half lowest() { return -65504.0f; }
  static constexpr half epsilon() { return 0x1p-10f; }
  static constexpr half denorm_min() { return 0x1p-24f; }
  static constexpr half round_error() { return 0.5f; }
  static constexpr half infinity() { return __builtin_inff(); }
  static constexpr half quiet_NaN() { return __builtin_nanf(""); }
  static constexpr half signaling_NaN() { return __builtin_nansf(""); }
};
