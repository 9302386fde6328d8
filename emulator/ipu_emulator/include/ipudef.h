// The IPU's vector types. Its long is 32 bits, so the long vectors here hold int.
#pragma once

#include <poplar/HalfFloat.hpp>
#include <poplar/Loops.hpp>

#define IPU_EMULATOR_VECTOR(name, Value, lanes)                                                        \
  typedef Value name##lanes __attribute__((vector_size(sizeof(Value) * lanes)));
#define IPU_EMULATOR_VECTORS(name, Value) IPU_EMULATOR_VECTOR(name, Value, 2) IPU_EMULATOR_VECTOR(name, Value, 4)
IPU_EMULATOR_VECTORS(char, char)
IPU_EMULATOR_VECTORS(uchar, unsigned char)
IPU_EMULATOR_VECTORS(short, short)
IPU_EMULATOR_VECTORS(ushort, unsigned short)
IPU_EMULATOR_VECTORS(int, int)
IPU_EMULATOR_VECTORS(uint, unsigned)
IPU_EMULATOR_VECTORS(long, int)
IPU_EMULATOR_VECTORS(ulong, unsigned)
IPU_EMULATOR_VECTORS(longlong, long long)
IPU_EMULATOR_VECTORS(ulonglong, unsigned long long)
IPU_EMULATOR_VECTORS(half, half)
IPU_EMULATOR_VECTORS(float, float)
IPU_EMULATOR_VECTOR(half, half, 8)
#undef IPU_EMULATOR_VECTORS
#undef IPU_EMULATOR_VECTOR

namespace __ipu {

template <typename Value, typename = void> struct Lanes {
  static constexpr unsigned count = 0;
};
template <typename Value>
struct Lanes<Value, std::enable_if_t<!std::is_pointer<Value>::value && !std::is_class<Value>::value,
                                 decltype(void(std::declval<Value>()[0]))>> {
  static constexpr unsigned count = sizeof(Value) / sizeof(std::declval<Value>()[0]);
};

// Applies a function to scalars, or to each lane of vectors.
template <typename Result, typename Function, typename... Value>
Result eachLane(Function function, Value... operands) {
  if constexpr (Lanes<Result>::count == 0) {
    return function(operands...);
  } else {
    Result result = {};
    for (unsigned lane = 0; lane != Lanes<Result>::count; ++lane)
      result[lane] = function(operands[lane]...);
    return result;
  }
}

} // namespace __ipu
