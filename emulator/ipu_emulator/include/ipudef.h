// The IPU's vector types. Its long is 32 bits, so the long vectors here hold int.
#pragma once

#include <poplar/HalfFloat.hpp>

#define IPU_EMULATOR_VECTOR(name, T, lanes)                                                        \
  typedef T name##lanes __attribute__((vector_size(sizeof(T) * lanes)));
#define IPU_EMULATOR_VECTORS(name, T) IPU_EMULATOR_VECTOR(name, T, 2) IPU_EMULATOR_VECTOR(name, T, 4)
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

template <typename T, typename = void> struct Lanes {
  static constexpr unsigned count = 0;
};
template <typename T>
struct Lanes<T, std::enable_if_t<!std::is_pointer<T>::value && !std::is_class<T>::value,
                                 decltype(void(std::declval<T>()[0]))>> {
  static constexpr unsigned count = sizeof(T) / sizeof(std::declval<T>()[0]);
};

// Applies a function to scalars, or to each lane of vectors.
template <typename Result, typename Function, typename... T>
Result eachLane(Function function, T... operands) {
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
