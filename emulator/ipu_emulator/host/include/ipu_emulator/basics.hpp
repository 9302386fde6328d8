// Poplar's small value types and its exceptions. These headers are C++11, as many programs are.
#pragma once
#pragma GCC system_header

// Programs rely on Poplar's headers to include these.
#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>
#if __cplusplus >= 201703L
#include <optional>
#endif

namespace poplar {

struct poplar_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
#define IPU_EMULATOR_ERROR(Name)                                                                   \
  struct Name : poplar_error {                                                                     \
    using poplar_error::poplar_error;                                                              \
  };
IPU_EMULATOR_ERROR(graph_connection_error)
IPU_EMULATOR_ERROR(graph_memory_allocation_error)
IPU_EMULATOR_ERROR(graph_program_compilation_error)
IPU_EMULATOR_ERROR(index_error)
IPU_EMULATOR_ERROR(invalid_option)
IPU_EMULATOR_ERROR(invalid_tile_mapping)
IPU_EMULATOR_ERROR(runtime_error)
IPU_EMULATOR_ERROR(stream_connection_error)
IPU_EMULATOR_ERROR(type_error)
IPU_EMULATOR_ERROR(unknown_field)
IPU_EMULATOR_ERROR(unknown_vertex_type)
#undef IPU_EMULATOR_ERROR

template <typename T> class ArrayRef {
  const T *first = nullptr;
  std::size_t count = 0;

public:
  using value_type = T;
  ArrayRef() = default;
  ArrayRef(const T *first, std::size_t count) : first(first), count(count) {}
  ArrayRef(const std::vector<T> &items) : ArrayRef(items.data(), items.size()) {}
  ArrayRef(const std::initializer_list<T> &items) : ArrayRef(items.begin(), items.size()) {}
  template <std::size_t N> ArrayRef(const std::array<T, N> &items) : ArrayRef(items.data(), N) {}
  template <std::size_t N> ArrayRef(const T (&items)[N]) : ArrayRef(items, N) {}
  const T *data() const { return first; }
  const T *begin() const { return first; }
  const T *end() const { return first + count; }
  std::size_t size() const { return count; }
  bool empty() const { return count == 0; }
  const T &operator[](std::size_t index) const { return first[index]; }
  const T &front() const { return first[0]; }
  const T &back() const { return first[count - 1]; }
  std::vector<T> cloneAsVector() const { return std::vector<T>(begin(), end()); }
};

struct StringRef : std::string {
  StringRef(const char *text = "") : std::string(text) {}
  StringRef(const std::string &text) : std::string(text) {}
  std::string cloneAsString() const { return *this; }
};

class Type {
public:
  enum Kind { NONE, LOGICAL, SIGNED, UNSIGNED, REAL };
  constexpr Type() : Type("", 0, NONE) {}
  constexpr Type(const char *name, unsigned size, Kind kind) : name(name), size(size), kind(kind) {}
  StringRef toString() const { return name; }
  bool isFloatingPoint() const { return kind == REAL; }
  bool operator==(const Type &other) const { return !std::strcmp(name, other.name); }
  bool operator!=(const Type &other) const { return !(*this == other); }
  bool operator<(const Type &other) const { return std::strcmp(name, other.name) < 0; }

  const char *name;
  unsigned size;
  Kind kind;
};
inline std::ostream &operator<<(std::ostream &out, const Type &type) { return out << type.name; }

// They are not const, since programs bind them to plain references.
static Type BOOL{"bool", 1, Type::LOGICAL}, HALF{"half", 2, Type::REAL},
    FLOAT{"float", 4, Type::REAL}, CHAR{"char", 1, Type::SIGNED},
    SIGNED_CHAR{"signed char", 1, Type::SIGNED}, UNSIGNED_CHAR{"unsigned char", 1, Type::UNSIGNED},
    SHORT{"short", 2, Type::SIGNED}, UNSIGNED_SHORT{"unsigned short", 2, Type::UNSIGNED},
    INT{"int", 4, Type::SIGNED}, UNSIGNED_INT{"unsigned int", 4, Type::UNSIGNED},
    LONGLONG{"long long", 8, Type::SIGNED},
    UNSIGNED_LONGLONG{"unsigned long long", 8, Type::UNSIGNED};

// A half on the host. It rounds to nearest, and overflows to infinity.
class IeeeHalf {
  std::uint16_t bits = 0;

public:
  IeeeHalf() = default;
  IeeeHalf(float value);
  static IeeeHalf fromBits(std::uint16_t bits);
  std::uint16_t bit16() const { return bits; }
  operator float() const;
};

class Interval {
  std::size_t low, high;

public:
  Interval() : Interval(0, 0) {}
  Interval(std::size_t begin, std::size_t end) : low(begin), high(end) {}
  std::size_t begin() const { return low; }
  std::size_t end() const { return high; }
  std::size_t lower() const { return low; }
  std::size_t upper() const { return high; }
  std::size_t size() const { return high - low; }
  bool operator==(const Interval &other) const { return low == other.low && high == other.high; }
  bool operator!=(const Interval &other) const { return !(*this == other); }
  bool operator<(const Interval &b) const { return std::tie(low, high) < std::tie(b.low, b.high); }
};
inline std::ostream &operator<<(std::ostream &out, const Interval &interval) {
  return out << '[' << interval.begin() << ',' << interval.end() << ')';
}

// As a default argument, this is the caller's line.
class SourceLocation {
public:
  static SourceLocation Current(const char *file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char *file;
  int line;
};

// A name, and the line that gave it.
class DebugContext {
public:
  DebugContext(const char *name = "", SourceLocation at = SourceLocation::Current())
      : name(name), at(at) {}
  DebugContext(const std::string &name, SourceLocation at = SourceLocation::Current())
      : name(name), at(at) {}
  DebugContext(const DebugContext &parent, const std::string &name,
               SourceLocation at = SourceLocation::Current())
      : name(parent.name + (parent.name.empty() || name.empty() ? "" : "/") + name), at(at) {}
  std::string getPathName() const { return name; }

  std::string name;
  SourceLocation at;
};
using DebugNameAndId = DebugContext;
using DebugInfo = DebugContext;

class OptionFlags {
  std::map<std::string, std::string> flags;

public:
  using OptionFlag = std::pair<const std::string, std::string>;
  OptionFlags() = default;
  OptionFlags(std::initializer_list<OptionFlag> list) { set(list); }
  void set(const std::string &option, const std::string &value) { flags[option] = value; }
  void set(std::initializer_list<OptionFlag> list) {
    for (const OptionFlag &flag : list)
      set(flag.first, flag.second);
  }
  void clear() { flags.clear(); }
  StringRef at(const std::string &option) const { return flags.at(option); }
  std::map<std::string, std::string>::const_iterator begin() const { return flags.begin(); }
  std::map<std::string, std::string>::const_iterator end() const { return flags.end(); }
};

std::string versionString();
std::string packageHash();

namespace detail {

template <typename T>
using IsNumber = std::integral_constant<bool, std::is_arithmetic<T>::value || std::is_enum<T>::value ||
                                                  std::is_same<T, IeeeHalf>::value>;
template <typename T, typename Result = void>
using IfNumber = typename std::enable_if<IsNumber<T>::value, Result>::type;

// The element type that is nearest to one of the host's.
template <typename T> Type typeOf() {
  return std::is_same<T, bool>::value        ? BOOL
         : std::is_same<T, char>::value      ? CHAR
         : std::is_same<T, IeeeHalf>::value  ? HALF
         : std::is_floating_point<T>::value  ? FLOAT
         : sizeof(T) == 1 ? (std::is_signed<T>::value ? SIGNED_CHAR : UNSIGNED_CHAR)
         : sizeof(T) == 2 ? (std::is_signed<T>::value ? SHORT : UNSIGNED_SHORT)
         : sizeof(T) == 4 ? (std::is_unsigned<T>::value ? UNSIGNED_INT : INT)
                          : (std::is_signed<T>::value ? LONGLONG : UNSIGNED_LONGLONG);
}

// Numbers of any host type, held wide enough to convert to any element type.
struct Values {
  Type type;
  std::vector<long double> numbers;

  Values() = default;
  template <typename T> Values(const T *first, std::size_t count) : type(typeOf<T>()) {
    for (std::size_t k = 0; k < count; ++k)
      numbers.push_back(static_cast<long double>(first[k]));
  }
  static Values halves(const std::uint16_t *bits, std::size_t count);
};

} // namespace detail

template <typename T> struct equivalent_device_type {
  const Type value = detail::typeOf<T>();
};

} // namespace poplar
