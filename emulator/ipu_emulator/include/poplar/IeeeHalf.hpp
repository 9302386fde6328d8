// A half with access to its bits.
#pragma once

#include <poplar/HalfFloat.hpp>

#include <cstdint>

namespace poplar {

class IeeeHalf {
  half value_;

public:
  IeeeHalf() = default;
  IeeeHalf(float value) : value_(value) {}
  static IeeeHalf fromBits(std::uint16_t bits) { return __builtin_bit_cast(IeeeHalf, bits); }
  std::uint16_t bit16() const { return __builtin_bit_cast(std::uint16_t, value_); }
  operator float() const { return value_; }
};

} // namespace poplar
