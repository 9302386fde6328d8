// From the marks that neurons leave to one list a sample, and back out of the record of past lists.
#include "sparse.hpp"

namespace snnref {

// Closes the gaps in the marks that neighbouring tiles made for one sample.
class PackMarks : public poplar::MultiVertex {
public:
  Read<unsigned> marks; // [tiles, words]
  Written<unsigned> packed;
  unsigned width, words; // neurons and words from each tile
  unsigned neurons;      // without the padding at the end of a layer

  bool compute(unsigned worker) {
    const Range range(packed.size(), worker);
    unsigned neuron = range.begin * kMarked, tile = neuron / width, local = neuron % width;
    for (unsigned word = range.begin; word < range.end; ++word) {
      unsigned bits = 0;
      for (const unsigned end = least(neuron + kMarked, neurons); neuron < end;) {
        const unsigned take = least(least(end - neuron, width - local), kMarked - local % kMarked);
        const unsigned part = marks[tile * words + local / kMarked] >> local % kMarked;
        bits |= (part & ((1u << take) - 1) * 0x10001u) << neuron % kMarked;
        neuron += take;
        local += take;
        if (local == width) {
          local = 0;
          ++tile;
        }
      }
      packed[word] = bits;
    }
    return true;
  }
};

// Stirs a number into a key, with MurmurHash3's finaliser.
SNNREF_INLINE unsigned fold(unsigned key, unsigned value) {
  unsigned word = key + value + 0x9e3779b9u;
  word = (word ^ word >> 16) * 0x85ebca6bu;
  word = (word ^ word >> 13) * 0xc2b2ae35u;
  return word ^ word >> 16;
}

// Writes one row of `history` to `list`, or an empty list if there is no such row.
template <typename History>
SNNREF_INLINE void publish(const History &history, unsigned t, unsigned steps,
                           Written<Index> &list) {
  const unsigned pitch = list.size();
  for (unsigned k = 0; k < pitch; ++k)
    list[k] = t < steps ? history[t * pitch + k] : Index(0);
}

// Makes one sample's list, keeps it for the backward pass, and counts what did not fit.
class BuildList : public poplar::Vertex {
public:
  SNNREF_CLOCK_FIELDS;
  Read<unsigned> packed;
  Read<unsigned> key;     // the layer's, and the number of the batch's first sample
  Updated<Index> history; // [steps, list.size()]
  Updated<Index> tallies; // [steps, 4]: the two counts, and how many of each group were dropped
  Written<Index> list;
  unsigned capacity, sample;
  bool random;

  // Appends the group whose marks lie at `shift`, and returns how many it has.
  SNNREF_INLINE unsigned append(unsigned shift, unsigned seed, Index *slots, unsigned &used) {
    unsigned total = 0;
    for (unsigned word = 0; word < packed.size(); ++word)
      total += __builtin_popcount(packed[word] >> shift & 0xffff);
    const bool draws = random && total > capacity - used;
    for (unsigned word = 0, left = total; left != 0 && used < capacity; ++word)
      for (unsigned bits = packed[word] >> shift & 0xffff; bits != 0; bits &= bits - 1, --left) {
        const unsigned neuron = word * kMarked + __builtin_ctz(bits);
        const unsigned draw = draws ? fold(seed, neuron) >> 16 : 0;
        if (draw * left >> 16 < capacity - used) // selection sampling
          slots[used++] = static_cast<Index>(neuron);
      }
    return total;
  }

  bool compute() {
    const unsigned t = tick(*this);
    if (t < steps) {
      Index *row = &history[t * list.size()], *tally = &tallies[4 * t];
      const unsigned seed = fold(fold(key[0], t), key[1] + sample);
      unsigned used = 0;
      const unsigned fired = append(0, seed, row + kCounts, used), sent = used;
      const unsigned near = append(kMarked, seed, row + kCounts, used);
      tally[0] = row[0] = static_cast<Index>(sent);
      tally[1] = row[1] = static_cast<Index>(used);
      tally[2] = static_cast<Index>(fired - sent);
      tally[3] = static_cast<Index>(near - (used - sent));
    }
    publish(history, t, steps, list);
    return true;
  }
};

// Sends one sample's list of this step out again, and that of the next step as `later`.
class RecallList : public poplar::Vertex {
public:
  SNNREF_CLOCK_FIELDS;
  Read<Index> history;
  Written<Index> list, later;

  bool compute() {
    const unsigned t = tick(*this);
    publish(history, t, steps, list);
    publish(history, t + 1, steps, later);
    return true;
  }
};

} // namespace snnref
