// Numbers and text.
#include "record.hpp"

namespace poplar {

std::string versionString() { return "ipu_emulator"; }
std::string packageHash() { return "ipu_emulator"; }

IeeeHalf::IeeeHalf(float value) {
  const float size = std::fabs(value);
  if (std::isnan(size) || size >= 65520) {
    bits = std::isnan(size) ? 0x7e00 : 0x7c00;
  } else if (size != 0) { // a carry out of the fraction is the next exponent
    const int exponent = std::max(std::ilogb(size), -14);
    bits = (exponent + 14) * 1024 + int(std::nearbyint(std::ldexp(size, 10 - exponent)));
  }
  bits |= std::signbit(value) << 15;
}

IeeeHalf IeeeHalf::fromBits(std::uint16_t bits) {
  IeeeHalf value;
  value.bits = bits;
  return value;
}

IeeeHalf::operator float() const {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = std::ldexp(float(fraction + (exponent ? 1024 : 0)), std::max(exponent, 1) - 25);
  if (exponent == 31)
    size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

namespace detail {

void unsupported(const string &what) { refuse(what, " is not supported by the emulator"); }

string describe(const Shape &shape) {
  string extents;
  for (size_t extent : shape)
    extents += text(extents.empty() ? "" : ",", extent);
  return "{" + extents + "}";
}

string describe(const Tensor &tensor) {
  return tensor.valid() ? text(tensor.elementType(), describe(tensor.shape())) : "an empty Tensor";
}

size_t product(ArrayRef<size_t> shape) {
  size_t count = 1;
  for (size_t extent : shape)
    if (__builtin_mul_overflow(count, extent, &count) || count > size_t(1) << 36)
      refuse("a tensor cannot have the shape ", describe(shape.cloneAsVector()));
  return count;
}

constexpr char DIGITS[] = "0123456789abcdef";

string quote(const string &plain) {
  string word;
  for (unsigned char c : plain)
    if (c > ' ' && c < 127 && c != '%')
      word += c;
    else
      word += {'%', DIGITS[c >> 4], DIGITS[c & 15]};
  return word;
}

string unquote(const string &word) {
  string plain;
  for (size_t k = 0; k < word.size(); k += word[k] == '%' ? 3 : 1)
    plain += word[k] == '%' ? char(std::stoi(word.substr(k + 1, 2), nullptr, 16)) : word[k];
  return plain;
}

Values Values::halves(const std::uint16_t *bits, size_t count) {
  Values values;
  values.type = HALF;
  for (size_t k = 0; k < count; ++k)
    values.numbers.push_back(IeeeHalf::fromBits(bits[k]));
  return values;
}

// An integer converts as it does in C++. Anything else must be in range.
static std::uint64_t integerBits(long double number, const Type &from, const Type &to) {
  if (to == BOOL)
    return number != 0;
  const long double range = std::ldexp(1.0L, 8 * to.size), whole = std::trunc(number);
  const long double least = to.kind == Type::SIGNED ? -range / 2 : 0;
  if (from.isFloatingPoint() && !(whole >= least && whole < least + range))
    refuse<type_error>(to, " cannot hold ", number);
  return whole < 0 ? std::uint64_t(std::int64_t(whole)) : std::uint64_t(whole);
}

string encode(const Values &values, const Type &type) {
  string bytes;
  for (long double number : values.numbers) {
    std::uint64_t bits = 0;
    const float single = number;
    if (type == FLOAT)
      std::memcpy(&bits, &single, sizeof single);
    else
      bits = type == HALF ? IeeeHalf(single).bit16() : integerBits(number, values.type, type);
    bytes.append(reinterpret_cast<const char *>(&bits), type.size);
  }
  return bytes;
}

} // namespace detail
} // namespace poplar
