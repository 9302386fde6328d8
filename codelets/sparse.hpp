// Spike lists on a tile, and the clock that tells a vertex which step it is at.
//
// A list is a row of 16-bit words: where its spikes end, where its gradient-only neurons end, and
// then its slots. Each group is in ascending order. A row is a whole number of 32-bit words.
#pragma once

#include "lanes.hpp"

namespace snnref {

using Index = unsigned short;
constexpr unsigned kCounts = 2;  // the words before a list's slots
constexpr unsigned kMarked = 16; // the neurons in a word of marks: spikes low, gradient-only high
constexpr unsigned kWorkers = poplar::MultiVertex::numWorkers();

SNNREF_INLINE unsigned least(unsigned a, unsigned b) { return a < b ? a : b; }

struct List {
  const Index *slots;
  unsigned spikes, listed;

  // Row `row` of an edge whose rows are `pitch` apart.
  template <typename Edge>
  static SNNREF_INLINE List of(const Edge &lists, unsigned row, unsigned pitch) {
    const Index *counts = &lists[row * pitch];
    return {counts + kCounts, counts[0], counts[1]};
  }

  // The first of slots [begin, end) that holds `neuron` or a later one.
  SNNREF_INLINE unsigned find(unsigned begin, unsigned end, unsigned neuron) const {
    if (begin == end)
      return end;
    for (unsigned length = end - begin; length > 1; length -= length / 2)
      begin += slots[begin + length / 2] < neuron ? length / 2 : 0;
    return begin + (slots[begin] < neuron);
  }

  // Calls visit(slot, neuron) for those of slots [begin, end) with first <= neuron < last.
  template <typename Visit>
  SNNREF_INLINE void within(unsigned begin, unsigned end, unsigned first, unsigned last,
                            Visit visit) const {
    for (unsigned k = find(begin, end, first); k < end && slots[k] < last; ++k)
      visit(k, slots[k]);
  }

  SNNREF_INLINE bool fired(unsigned neuron) const {
    const unsigned k = find(0, spikes, neuron);
    return k < spikes && slots[k] == neuron;
  }
};

// A Repeat has no loop index, so each worker counts its calls in `clock`, which is back at zero
// after `ticks` of them. Layers lag behind each other, and idle while their step is out of range.
#define SNNREF_CLOCK_FIELDS                                                                        \
  snnref::Updated<unsigned> clock;                                                                 \
  int start, direction;                                                                            \
  unsigned ticks, steps

// This call's step. One before the first wraps round, so `step < steps` is the only test needed.
template <typename Vertex> SNNREF_INLINE unsigned tick(Vertex &vertex, unsigned worker = 0) {
  const unsigned calls = vertex.clock[worker];
  vertex.clock[worker] = calls + 1 == vertex.ticks ? 0 : calls + 1;
  return static_cast<unsigned>(vertex.start + vertex.direction * static_cast<int>(calls));
}

// A worker's part of [0, count), in multiples of `grain`.
struct Range {
  unsigned begin, end;

  SNNREF_INLINE Range(unsigned count, unsigned worker, unsigned grain = 1)
      : begin(count / grain * worker / kWorkers * grain),
        end(count / grain * (worker + 1) / kWorkers * grain) {}

  // Calls visit(group) for its elements, where each item of the range has `each` of them.
  template <typename Visit> SNNREF_INLINE void groups(unsigned each, Visit visit) const {
    for (unsigned first = begin * each; first < end * each; first += kWidth)
      visit(Group{first, least(kWidth, end * each - first)});
  }
};

} // namespace snnref
