// A pack is the lanes that one instruction works on: a float2 or a half4, which fill 64 bits.
//
// A host that models the tile has wider packs of floats, and rounds after each operation, so that
// both give the same bits. A block whose rows are not whole packs is worked a lane at a time.
#pragma once

#include "lanes.hpp"

namespace snnref {

// Packs are loaded from an edge that starts on 64 bits.
template <typename T> using Row = poplar::Vector<T, poplar::VectorLayout::SPAN, 8>;

// Count lanes of T. `Wide` holds them as floats, and `Native` as the tile computes with them.
template <typename T, unsigned Count> struct Pack {
  using Element = T;
  using Wide = typename FloatsOf<Count>::type;
  using Native = Wide;

  static SNNREF_INLINE Wide widen(Native values) { return values; }
  static SNNREF_INLINE Native narrow(Wide values) { return values; } // `store` rounds them

  static SNNREF_INLINE Native load(const T *from) {
    Native values = {};
#pragma unroll
    for (unsigned k = 0; k < Count; ++k)
      values[k] = static_cast<float>(from[k]);
    return values;
  }

  static SNNREF_INLINE void store(T *to, Native values) {
#pragma unroll
    for (unsigned k = 0; k < Count; ++k)
      to[k] = static_cast<T>(values[k]);
  }
};

#ifdef __IPU__
template <typename T, typename Values, typename Floats> struct TilePack {
  using Element = T;
  using Wide = Floats;
  using Native = Values;

  static SNNREF_INLINE Wide widen(Native values) { return __builtin_convertvector(values, Wide); }
  static SNNREF_INLINE Native narrow(Wide values) {
    return __builtin_convertvector(values, Native);
  }
  static SNNREF_INLINE Native load(const T *from) {
    return *reinterpret_cast<const Native *>(from);
  }
  static SNNREF_INLINE void store(T *to, Native values) { *reinterpret_cast<Native *>(to) = values; }
};

typedef float AlignedFloat4 __attribute__((vector_size(16), aligned(8)));

template <> struct Pack<float, 2> : TilePack<float, float2, float2> {};
template <> struct Pack<half, 4> : TilePack<half, half4, float4> {};
template <> struct Pack<float, 4> : TilePack<float, float4, float4> { // the sums beside a half4
  static SNNREF_INLINE float4 load(const float *from) {
    return *reinterpret_cast<const AlignedFloat4 *>(from);
  }
  static SNNREF_INLINE void store(float *to, float4 values) {
    *reinterpret_cast<AlignedFloat4 *>(to) = values;
  }
};

template <typename T> constexpr unsigned kPack = 8 / sizeof(T);
template <typename T> constexpr unsigned kWholeRow = kPack<T>;
#else
template <typename T> constexpr unsigned kPack = kWidth;
template <typename T> constexpr unsigned kWholeRow = 1;
#endif

// Calls Pass::run<Count>(vertex, lane, call) for each pack of one worker's lanes.
template <typename T, typename Pass, typename Vertex>
SNNREF_INLINE void eachPack(Vertex &vertex, unsigned worker, unsigned call = 0) {
  const Share share(vertex.lanes, worker);
  const unsigned last = share.last;
  unsigned lane = share.first;
  if (vertex.lanes % kWholeRow<T> == 0)
    for (; lane + kPack<T> <= last; lane += kPack<T>)
      Pass::template run<kPack<T>>(vertex, lane, call);
  for (; lane < last; ++lane)
    Pass::template run<1>(vertex, lane, call);
}

} // namespace snnref
