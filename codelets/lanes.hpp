// A few floats that are worked on together, and the share of a vertex that each worker takes.
//
// Here values are widened to float when they are loaded and rounded once when they are stored. That
// gives the same result whether or not the compiler promotes half arithmetic.
#pragma once

#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include <cmath>
#include <type_traits>

#define SNNREF_INLINE inline __attribute__((always_inline))

namespace snnref {

#ifdef __IPU__
constexpr unsigned kWidth = 2; // a float2, the tile's vector register
#else
constexpr unsigned kWidth = 16; // a cache line of the host that models the tile
#pragma GCC diagnostic ignored "-Wpsabi"
#endif

// A tile stores whole words, so two workers must never write halves of the same one. They divide
// their work in multiples of this many elements, from the start of an edge that starts a word.
constexpr unsigned kGrain = 4;

template <typename T> using Read = poplar::Input<poplar::Vector<T>>;
template <typename T>
using Written = poplar::Output<poplar::Vector<T, poplar::VectorLayout::SPAN, 4>>;
template <typename T>
using Updated = poplar::InOut<poplar::Vector<T, poplar::VectorLayout::SPAN, 4>>;

template <unsigned Count> struct FloatsOf {
  typedef float type __attribute__((vector_size(Count * sizeof(float))));
};
typedef FloatsOf<kWidth>::type Floats;
template <typename Values> using MaskOf = decltype(Values{} > Values{});
typedef MaskOf<Floats> Mask;

template <typename Values = Floats> SNNREF_INLINE Values all(float value) {
  using Element = typename std::decay<decltype(Values{}[0])>::type;
  return static_cast<Element>(value) - Values{};
}

template <typename Values> SNNREF_INLINE Values where(MaskOf<Values> mask, Values yes, Values no) {
  return (Values)((mask & (MaskOf<Values>)yes) | (~mask & (MaskOf<Values>)no));
}

template <typename Values> SNNREF_INLINE Values magnitude(Values values) {
  return (Values)((MaskOf<Values>)values & 0x7fffffff);
}

template <typename Values, typename Function>
SNNREF_INLINE Values each(Values values, Function function) {
  Values results = {};
#pragma unroll
  for (unsigned k = 0; k < sizeof(Values) / sizeof(values[0]); ++k)
    results[k] = function(values[k]);
  return results;
}

// The values that storing as T and loading again would give.
template <typename T, typename Values> SNNREF_INLINE Values rounded(Values values) {
  if constexpr (sizeof(values[0]) == sizeof(T))
    return values;
  else
    return each(values, [](float value) { return static_cast<float>(static_cast<T>(value)); });
}

// Neighbouring elements [first, first + count) of an edge, with count <= kWidth.
struct Group {
  unsigned first, count;

  SNNREF_INLINE Group shifted(unsigned offset) const { return {first + offset, count}; }
};

// Lanes beyond `count` repeat the first, so that they raise no exception that it does not.
template <typename T>
__attribute__((noinline)) void loadPart(Floats &to, const T *from, unsigned count) {
  to = all(static_cast<float>(from[0]));
  for (unsigned k = 1; k < count; ++k)
    reinterpret_cast<float *>(&to)[k] = static_cast<float>(from[k]);
}

template <typename T>
__attribute__((noinline)) void storePart(T *to, const Floats &from, unsigned count) {
  for (unsigned k = 0; k < count; ++k)
    to[k] = static_cast<T>(reinterpret_cast<const float *>(&from)[k]);
}

template <typename Edge> SNNREF_INLINE Floats load(const Edge &edge, Group group) {
  const auto *from = &edge[group.first];
  if (group.count < kWidth) {
    Floats part;
    loadPart(part, from, group.count);
    return part;
  }
  Floats whole = {};
  for (unsigned k = 0; k < kWidth; ++k)
    whole[k] = static_cast<float>(from[k]);
  return whole;
}

template <typename Edge> SNNREF_INLINE void store(Edge &edge, Group group, Floats values) {
  auto *to = &edge[group.first];
  if (group.count < kWidth) {
    const Floats part = values;
    return storePart(to, part, group.count);
  }
#pragma unroll
  for (unsigned k = 0; k < kWidth; ++k)
    to[k] = static_cast<typename std::remove_pointer<decltype(to)>::type>(values[k]);
}

// One worker's part of a row of `length` elements, as a range of groups.
class Share {
public:
  SNNREF_INLINE Share(unsigned length, unsigned worker) {
    constexpr unsigned workers = poplar::MultiVertex::numWorkers();
    const unsigned grains = length / kGrain;
    first = grains * worker / workers * kGrain;
    last = grains * (worker + 1) / workers * kGrain;
    if (length % kGrain != 0) { // one row ends in the word where the next begins
      first = 0;
      last = worker == 0 ? length : 0;
    }
  }

  SNNREF_INLINE Share begin() const { return *this; }
  SNNREF_INLINE Share end() const { return *this; }
  SNNREF_INLINE bool operator!=(const Share &) const { return first < last; }
  SNNREF_INLINE void operator++() { first += kWidth; }
  SNNREF_INLINE Group operator*() const {
    return {first, last - first < kWidth ? last - first : kWidth};
  }

  unsigned first, last;
};

} // namespace snnref
