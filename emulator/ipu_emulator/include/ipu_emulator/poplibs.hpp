// The vertices behind the C++ front end's PopLibs functions (see host/library/poplibs).
#pragma once

#include <poplar/Vertex.hpp>

#include <cassert>

namespace poplibs {

using namespace poplar;

template <typename T> constexpr bool isReal = std::is_floating_point_v<T> || std::is_same_v<T, half>;

template <typename T> T fromBits(unsigned long long bits) {
  using Word = std::conditional_t<sizeof(T) == 2, unsigned short, unsigned>;
  if constexpr (isReal<T>)
    return __builtin_bit_cast(T, Word(bits));
  else
    return T(bits);
}

template <typename T> auto asUnsigned(T value) {
  return std::make_unsigned_t<std::conditional_t<std::is_same_v<T, bool>, int, T>>(value);
}

// A real number becomes an integer by dropping its fraction. It saturates, and NaN gives 0.
template <typename To, typename From> To convert(From value) {
  if constexpr (isReal<From> && !isReal<To> && !std::is_same_v<To, bool>) {
    constexpr To least = std::numeric_limits<To>::min(), most = std::numeric_limits<To>::max();
    const float wide = value;
    return wide != wide ? 0 : wide <= float(least) ? least : wide >= float(most) ? most : To(wide);
  } else {
    return To(value);
  }
}

enum Operation { Sum, Product, Least, Most, All, Any, SumOfSquares };

template <Operation Op, typename T> T identity() {
  using Limits = std::numeric_limits<T>;
  if constexpr (Op == Least)
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  else if constexpr (Op == Most)
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  else
    return Op == Product || Op == All;
}

template <Operation Op, typename T> T combine(T total, T value) {
  switch (Op) {
  case Sum:
    return total + value;
  case SumOfSquares:
    return total + value * value;
  case Product:
    return total * value;
  case Least:
    return value < total ? value : total;
  case Most:
    return value > total ? value : total;
  case All:
    return total && value;
  case Any:
    return total || value;
  }
}

// `in` has a row of `width` for each result, or a column if it is turned. `scale` may be empty.
template <Operation Op, typename In, typename Total, typename Out,
          template <typename, unsigned, bool> class Edge>
struct Reduce : Vertex {
  Input<Vector<In>> in;
  Edge<Vector<Out>, 1, false> out;
  Input<Vector<float>> scale;
  unsigned width;
  bool turned;

  void compute() {
    const unsigned results = out.size(), down = turned ? 1 : width, across = turned ? results : 1;
    for (unsigned row = 0, count = width; row < results; ++row) {
      Total total = identity<Op, Total>();
      for (unsigned k = 0; k < count; ++k)
        total = combine<Op, Total>(total, in[row * down + k * across]);
      if (scale.size())
        store(row, total * scale[0]);
      else
        store(row, total);
    }
  }

  template <typename Value> void store(unsigned row, Value value) {
    if constexpr (std::is_same_v<decltype(out), InOut<Vector<Out>>>)
      out[row] = convert<Out>(out[row] + value);
    else
      out[row] = convert<Out>(value);
  }
};

template <typename In, typename Out> struct MatMul : Vertex {
  Input<Vector<In>> a, b;
  Output<Vector<Out>> out;
  unsigned columns;

  void compute() {
    const unsigned width = columns, depth = b.size() / width;
    for (unsigned i = 0; i < out.size(); ++i) {
      const In *left = &a[i / width * depth], *right = &b[i % width];
      float total = 0;
      for (unsigned k = 0; k < depth; ++k)
        total += float(left[k]) * float(right[k * width]);
      out[i] = total;
    }
  }
};

// Where element i of a slice lies in the whole. As in PopLibs, a slice wraps round the end.
inline unsigned slicePosition(unsigned i, unsigned offset, unsigned width, unsigned wholeSize) {
  const unsigned extent = wholeSize / width;
  assert(offset < extent && "a dynamic offset must lie within the dimension that is sliced");
  return (offset * width + i) % wholeSize;
}

template <typename T> struct DynamicSlice : Vertex {
  Input<Vector<T>> whole;
  Output<Vector<T>> part;
  Input<unsigned> offset;
  unsigned width;

  void compute() {
    for (unsigned i = 0; i < part.size(); ++i)
      part[i] = whole[slicePosition(i, offset, width, whole.size())];
  }
};

template <typename T> struct DynamicUpdate : Vertex {
  InOut<Vector<T>> whole;
  Input<Vector<T>> part;
  Input<unsigned> offset;
  unsigned width;

  void compute() {
    for (unsigned i = 0; i < part.size(); ++i)
      whole[slicePosition(i, offset, width, whole.size())] = part[i];
  }
};

inline unsigned long long mix(unsigned long long z) { // SplitMix64
  z += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

// With a seed, every call gives the same values. With none, each call gives new ones.
template <typename T> struct Uniform : Vertex {
  using Bound = std::conditional_t<isReal<T>, float, int>;
  Input<Vector<unsigned>> seed;
  Output<Vector<T>> out;
  unsigned long long stream, position, calls;
  Bound low, high;

  void compute() {
    const unsigned long long key = seed.size() ? mix(seed[0]) ^ seed[1] : calls++;
    const unsigned long long start = mix(mix(key) ^ stream) + position;
    for (unsigned i = 0; i < out.size(); ++i) {
      const unsigned long long bits = mix(start + i);
      if constexpr (isReal<T>)
        out[i] = low + (double(high) - low) * ((bits >> 11) * 0x1p-53);
      else
        out[i] = low + (long long)(bits % ((long long)high - low + 1));
    }
  }
};

} // namespace poplibs
