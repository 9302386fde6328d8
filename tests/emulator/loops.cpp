// Loops whose accesses are proved before they start. With Proved false, each also makes a call that
// hides what it does, so that every access has its own check. The two must behave alike.
#include <poplar/Vertex.hpp>

using namespace poplar;

inline void hide(const void *) {}

#define PASS(statement)                                                                            \
  {                                                                                                \
    if constexpr (!Proved)                                                                         \
      hide(this);                                                                                  \
    statement;                                                                                     \
  }

template <typename T, bool Proved> struct Loops : MultiVertex {
  Input<Vector<T>> x;
  InOut<Vector<T>> v;
  Output<Vector<T>> y;
  InOut<unsigned> moving;
  Input<unsigned> count;
  int shift;
  unsigned form, begin, share, step, limit;

  void compute(unsigned worker) {
    if (worker > 1)
      return;
    const unsigned first = begin + worker * share, end = first + count;
    const int a = shift;
    T *out = &y[0], *state = &v[0], *in = const_cast<T *>(&x[0]);
    T buffer[8];
    switch (form) {
    case 0:
      for (unsigned i = first; i < end; i += step) PASS(y[i] = x[i + shift])
      break;
    case 1:
      for (unsigned i = first; i < end; i += step) PASS(out[i] = state[i + a] += in[i])
      break;
    case 2: // reads what an earlier or a later pass writes
      y[first] = 1;
      for (unsigned i = first; i < end; i += step) PASS(out[i] = out[i - a])
      break;
    case 3: // the same, in some passes only
      for (unsigned i = first; i < end; i += step) PASS(out[i] = i % 2 ? out[i + a] : in[i])
      break;
    case 4:
      for (unsigned i = first; i < end; i += step) PASS(in[i] = state[i])
      break;
    case 5:
      for (size_t i = 0; i < count; i += step) PASS(buffer[i] = in[i])
      for (int i = 0; i < int(count); ++i) PASS(out[first + i] = buffer[i + a])
      break;
    case 6: // a fixed address
      for (unsigned i = 0; i < count; ++i) PASS(state[first] += state[a] + in[i])
      break;
    case 7: // a bound that the loop moves, in an edge
      for (unsigned i = first; i < *moving; i += step) PASS(*moving = end; out[i] = 1)
      break;
    case 8: // and in a member
      for (unsigned i = first; i < limit; i += step) PASS(limit = end; out[i] = 1)
      break;
    case 9: { // and in a local
      unsigned stop = first + 1;
      for (unsigned i = first; i < stop; i += step) PASS(stop = end; out[i] = 1)
      break;
    }
    case 10: // an offset that moves
      for (unsigned i = first, k = 0; i < end; ++i) PASS(out[i + k] = 1; k += step)
      break;
    case 11: // a counter that moves twice
      for (unsigned i = first; i < end; ++i) PASS(i += step; out[i] = 1)
      break;
    case 12:
      for (unsigned i = first; i < end; i += step) PASS(if (i == a) break; out[i] = 1)
      break;
    case 13:
      for (unsigned i = first; i < end; i += step) PASS(if (i == a) continue; out[i] = 1)
      break;
    case 14: // a write, and then a read of it
      for (unsigned i = first; i < end; i += step) PASS(out[i] = in[i]; state[i] = out[i])
      break;
    case 15: // misaligned, for an odd shift
      out = reinterpret_cast<T *>(reinterpret_cast<char *>(out) + a);
      for (unsigned i = first; i < end; i += step) PASS(out[i] = 1)
      break;
    case 16: // a read that only some passes make
      for (unsigned i = first; i < end; i += step) PASS(state[i] += i == a ? state[i + 1] : in[i])
      break;
    case 17: // two writes to one word
      for (unsigned i = first; i < end; i += step) PASS(out[i] = 1; out[i + a] = 2)
    }
  }
};
