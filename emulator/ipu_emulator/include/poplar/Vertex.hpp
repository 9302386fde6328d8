// Poplar's vertex API, for codelets that the emulator compiles for the host.
//
// Every edge is a pointer and a count, whatever layout it declares. The emulator reads each
// field's direction, rank, element and alignment from the arguments of vertex_api::Field.
#pragma once

#include <poplar/HalfFloat.hpp>
#include <poplar/QuarterFloat.hpp>
#include <poplar/VectorLayout.hpp>

#include <__algorithm/max.h>
#include <__algorithm/min.h>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

extern "C" {
// Notes an index beyond a field. Taking such an address is legal, so only its use is reported.
void __ipu_stray(const void *field, const void *element);
[[noreturn]] void __ipu_bad_row(const void *rows, long long index);
}

// size_t is unsigned on the IPU, so code written for it mixes the two in std::min and std::max.
namespace std {
template <typename First, typename Second>
using __ipu_mixed_size = enable_if_t<is_same<First, unsigned>::value     ? is_same<Second, size_t>::value
                                     : is_same<Second, unsigned>::value ? is_same<First, size_t>::value
                                                                        : false,
                                     unsigned>;
template <typename First, typename Second>
constexpr __ipu_mixed_size<First, Second> min(First first, Second second) {
  return second < first ? second : first;
}
template <typename First, typename Second>
constexpr __ipu_mixed_size<First, Second> max(First first, Second second) {
  return first < second ? second : first;
}
} // namespace std

#define WORKER_ALIGN
#define SUPERVISOR_ALIGN

namespace poplar {

class Vertex {};
class SupervisorVertex {};
class MultiVertex {
public:
  static constexpr unsigned numWorkers() { return __IPU_EMULATOR_WORKERS__; }
};
template <bool Supervisor>
using SupervisorVertexIf = std::conditional_t<Supervisor, SupervisorVertex, Vertex>;

template <typename T, VectorLayout L = VectorLayout::SPAN, unsigned MinAlign = 1,
          bool Interleaved = false>
class Vector;
template <typename T, VectorListLayout L, unsigned MinAlign = 1, bool Interleaved = false>
class VectorList;
template <typename T, unsigned MinAlign = 1, bool Interleaved = false> class Input;
template <typename T, unsigned MinAlign = 1, bool Interleaved = false> class Output;
template <typename T, unsigned MinAlign = 1, bool Interleaved = false> class InOut;

namespace vertex_api {

enum Direction { STATE, INPUT, OUTPUT, INOUT };

template <typename Element, int Dir, int Rank, int Layout, unsigned Align> struct Field {};

#ifdef IPU_EMULATOR_WRITABLE_INPUTS
template <typename T, int Dir> using Access = T;
#else
template <typename T, int Dir> using Access = std::conditional_t<Dir == INPUT, const T, T>;
#endif

// Addresses on the IPU are 32 bits, so an unsigned index that has wrapped round is negative.
template <typename Index> long long position(const Index &index) {
#ifdef __IPU_EMULATOR_CHECKS__
  return static_cast<int>(static_cast<long long>(index));
#else
  return static_cast<long long>(index);
#endif
}

constexpr bool hasSize(VectorLayout layout) {
  return layout == VectorLayout::SPAN || layout == VectorLayout::SHORT_SPAN;
}

template <typename T, int Dir, unsigned Align> class Scalar : Field<T, Dir, 0, 0, Align> {
  using Element = Access<T, Dir>;
  Element *data_;
  unsigned size_;

public:
  using value_type = T;
  operator Element &() const { return *data_; }
  Element &operator*() const { return *data_; }
  Element *operator->() const { return data_; }
  Element *operator&() const { return data_; }

#define IPU_EMULATOR_ASSIGN(op)                                                                    \
  template <typename Value> Element &operator op(const Value &value) const {                       \
    return *data_ op value;                                                                        \
  }
  IPU_EMULATOR_ASSIGN(+=)
  IPU_EMULATOR_ASSIGN(-=)
  IPU_EMULATOR_ASSIGN(*=)
  IPU_EMULATOR_ASSIGN(/=)
#undef IPU_EMULATOR_ASSIGN
};

// Items are the elements of a vector (Rank 1) or the rows of a two-dimensional field (Rank 2).
template <typename Item, int Rank, bool Sized> class Items {
  Item *data_;
  unsigned size_;

public:
  using value_type = std::remove_const_t<Item>;
  using size_type = unsigned;
  using reference = Item &;
  using const_reference = const Item &;
  using iterator = Item *;
  using const_iterator = const Item *;

  template <typename Index> Item &operator[](Index index) const {
    const long long at = position(index);
#ifdef __IPU_EMULATOR_CHECKS__
    if (static_cast<unsigned long long>(at) >= size_) {
      if constexpr (Rank == 2)
        __ipu_bad_row(data_, at);
      else
        __ipu_stray(data_, data_ + at);
    }
#endif
    return data_[at];
  }
  template <bool Known = Sized> unsigned size() const {
    static_assert(Known, "only the SPAN and SHORT_SPAN layouts know their size");
    return size_;
  }
  template <bool Known = Sized> bool empty() const { return size<Known>() == 0; }
  template <bool Known = Sized> Item *end() const { return data_ + size<Known>(); }
  Item *begin() const { return data_; }
  Item *data() const { return data_; }
  const Items *operator->() const { return this; }
  const Items &operator*() const { return *this; }
  MetadataType *getMetadata() const; // of fp8 values, which are not emulated
};

template <typename T, int Dir, VectorLayout L, unsigned Align>
class Row : Field<T, Dir, 1, int(L), Align>, public Items<Access<T, Dir>, 1, hasSize(L)> {};

template <typename T, int Dir, unsigned Align>
class Jagged : Field<T, Dir, 2, int(VectorLayout::SHORT_SPAN), Align>,
               public Items<Row<T, Dir, VectorLayout::SPAN, Align>, 2, true> {};

// A vector of plain values is state; a vector of edges has a row for each, of one element or more.
template <typename T, VectorLayout L, unsigned Align> struct Contents {
  using type = Row<T, STATE, L, Align>;
};
template <typename Edge, typename T, int Dir, VectorLayout Outer, int Inner, unsigned Align>
class Rows : Field<T, Dir, 2, Inner, Align>, public Items<Edge, 2, hasSize(Outer)> {};

template <typename T> struct RowOf {
  using Element = T;
  static constexpr int layout = -1;
  static constexpr unsigned align = 1;
};
template <typename T, VectorLayout L, unsigned A, bool I> struct RowOf<Vector<T, L, A, I>> {
  using Element = T;
  static constexpr int layout = int(L);
  static constexpr unsigned align = A;
};

} // namespace vertex_api

#define IPU_EMULATOR_EDGE(Edge, Dir)                                                               \
  template <typename T, unsigned A, bool I> class Edge : public vertex_api::Scalar<T, Dir, A> {        \
  public:                                                                                          \
    T &operator=(const T &value) { return **this = value; }                                        \
    T &operator=(const Edge &other) { return **this = *other; }                                    \
  };                                                                                               \
  template <typename T, VectorLayout L, unsigned A, bool I, unsigned B, bool J>                    \
  class Edge<Vector<T, L, A, I>, B, J> : public vertex_api::Row<T, Dir, L, (A > B ? A : B)> {      \
    using Plain = vertex_api::Access<Vector<T, L, A, I>, Dir>;                                     \
                                                                                                   \
  public:                                                                                          \
    operator Plain &() const { return *(Plain *)this; }                                            \
  };                                                                                               \
  template <typename T, VectorListLayout L, unsigned A, bool I, unsigned B, bool J>                \
  class Edge<VectorList<T, L, A, I>, B, J> : public vertex_api::Jagged<T, Dir, (A > B ? A : B)> {};    \
  template <typename T, unsigned B, bool J, VectorLayout L, unsigned A>                            \
  struct vertex_api::Contents<Edge<T, B, J>, L, A> {                                                   \
    using type = Rows<Edge<T, B, J>, typename RowOf<T>::Element, Dir, L, RowOf<T>::layout,         \
                      (RowOf<T>::align > B ? RowOf<T>::align : B)>;                                \
  };
IPU_EMULATOR_EDGE(Input, vertex_api::INPUT)
IPU_EMULATOR_EDGE(Output, vertex_api::OUTPUT)
IPU_EMULATOR_EDGE(InOut, vertex_api::INOUT)
#undef IPU_EMULATOR_EDGE

template <typename T, VectorLayout L, unsigned MinAlign, bool Interleaved>
class Vector : public vertex_api::Contents<T, L, MinAlign>::type {};

} // namespace poplar
