// One tile's neurons, for the whole batch and one step a call: forward, backward, and the gradient
// of their weights. A matrix has a row of `width` for each input, so one event reads one row.
//
// A lane is one neuron of one sample, and a trace is [steps, batch, width]. One that only a record
// needs may be a single row instead. Workers take samples in pairs, so that none share a word.
#include "neuron.hpp"
#include "sparse.hpp"

// `heard` has the lists of the layer before. `earlier` has this layer's from one step back, if it
// is recurrent. Self-recurrence is a `recurrent` of one row.
#define SNNREF_SPARSE_FIELDS(T)                                                                    \
  SNNREF_CLOCK_FIELDS;                                                                             \
  snnref::Read<snnref::Index> heard, earlier;                                                      \
  snnref::Read<T> weights, recurrent;                                                              \
  unsigned batch, width, first, heard_pitch, own_pitch, rule;                                      \
  bool diagonal;                                                                                   \
  float slope, beta, threshold, alpha, gain, bias, v_reset

namespace snnref {

template <template <typename> class Tile, typename T>
SNNREF_INLINE Neuron<T> neuronOf(const Tile<T> &tile) {
  return {tile.rule,           tile.slope,        all(tile.beta),
          all(tile.threshold), all(tile.alpha),   all(tile.gain),
          all(tile.bias),      all(tile.v_reset), all(0)};
}

// The state after `done` steps.
template <typename Tile, typename T>
SNNREF_INLINE State stateOf(const Tile &tile, const Neuron<T> &neuron, Group group, unsigned done) {
  if (done == 0)
    return neuron.start(all(0), all(0), all(0));
  const Group at = group.shifted((done - 1) * tile.batch * tile.width);
  return neuron.settle(load(tile.h, at), tile.i.size() != 0 ? load(tile.i, at) : all(0));
}

template <typename Edge>
SNNREF_INLINE unsigned rowOf(const Edge &trace, unsigned t, unsigned lanes) {
  return trace.size() > lanes ? t * lanes : 0;
}

template <unsigned Count, typename T>
SNNREF_INLINE void addRows(float (&sums)[Count], const List &list, const T *matrix,
                           unsigned width) {
  for (unsigned k = 0; k < list.spikes; ++k) {
    const T *row = matrix + list.slots[k] * width;
    for (unsigned c = 0; c < Count; ++c)
      sums[c] += static_cast<float>(row[c]);
  }
}

template <typename T> class SparseForward : public poplar::MultiVertex {
public:
  SNNREF_SPARSE_FIELDS(T);
  Read<T> offsets;   // the synapses' bias, if any
  Read<float> level; // the second threshold
  Updated<T> x, h, i, spikes;
  Written<unsigned> marks; // [batch, words]
  unsigned words;

  // The input of `Count` neurons of sample b, from neuron c on. It takes additions only.
  template <unsigned Count> SNNREF_INLINE unsigned drive(unsigned b, unsigned c, T *out) {
    float sums[Count];
    for (unsigned k = 0; k < Count; ++k)
      sums[k] = offsets.size() != 0 ? static_cast<float>(offsets[c + k]) : 0.0f;
    addRows(sums, List::of(heard, b, heard_pitch), &weights[c], width);
    if (recurrent.size() != 0) {
      const List own = List::of(earlier, b, own_pitch);
      if (!diagonal)
        addRows(sums, own, &recurrent[c], width);
      else
        for (unsigned k = 0; k < Count; ++k)
          sums[k] += own.fired(first + c + k) ? static_cast<float>(recurrent[c + k]) : 0.0f;
    }
    for (unsigned k = 0; k < Count; ++k)
      out[c + k] = static_cast<T>(sums[k]);
    return Count;
  }

  SNNREF_INLINE void mark(unsigned b, unsigned t) {
    const bool ties = (rule & kFiresOnTie) != 0;
    for (unsigned word = 0; word < words; ++word) {
      unsigned bits = 0;
      for (unsigned c = word * kMarked; t < steps && c < least(width, (word + 1) * kMarked); ++c) {
        const float potential = static_cast<float>(h[(t * batch + b) * width + c]);
        const bool fired = ties ? potential >= threshold : potential > threshold;
        bits |= (fired ? 1u : potential > level[0] ? 1u << kMarked : 0u) << c % kMarked;
      }
      marks[b * words + word] = bits;
    }
  }

  bool compute(unsigned worker) {
    const unsigned t = tick(*this, worker), lanes = batch * width;
    const Range samples(batch, worker, 2);
    if (t < steps) {
      const unsigned row = rowOf(x, t, lanes);
      for (unsigned b = samples.begin; b < samples.end; ++b) {
        T *out = &x[row + b * width];
        for (unsigned c = 0; c < width;)
          c += width - c >= 8   ? drive<8>(b, c, out)
               : width - c >= 2 ? drive<2>(b, c, out)
                                : drive<1>(b, c, out);
      }
      const Neuron<T> neuron = neuronOf(*this);
      samples.groups(width, [&](Group group) {
        const State now =
            neuron.step(stateOf(*this, neuron, group, t), load(x, group.shifted(row)));
        store(h, group.shifted(t * lanes), now.h);
        if (i.size() != 0)
          store(i, group.shifted(t * lanes), now.i);
        if (spikes.size() != 0)
          store(spikes, group.shifted(t * lanes), now.z);
      });
    }
    for (unsigned b = samples.begin; b < samples.end; ++b)
      mark(b, t);
    return true;
  }
};

// Last step first. The first call is idle, which clears `delta` and `carry`.
template <typename T> class SparseBackward : public poplar::MultiVertex {
public:
  SNNREF_SPARSE_FIELDS(T);
  Read<T> h, i;
  Read<Index> own;  // this step's lists
  Read<T> gradient; // [batch, capacity]: slot by slot beside them
  Updated<T> d_spikes, grad_x;
  Updated<T> delta;                    // this step's row of grad_x
  Updated<float> carry;                // the three rows of an Adjoint
  Written<float> to_heard, to_earlier; // this tile's share of those lists' gradients
  unsigned capacity, heard_capacity;

  // Finds this tile's neurons in a list. Those that are not there get no gradient.
  SNNREF_INLINE void receive(unsigned b, T *out) {
    for (unsigned c = 0; c < width; ++c)
      out[c] = static_cast<T>(0.0f);
    const List list = List::of(own, b, own_pitch);
    const auto take = [&](unsigned slot, unsigned neuron) {
      const unsigned c = neuron - first;
      float value = static_cast<float>(gradient[b * capacity + slot]);
      if (diagonal)
        value += static_cast<float>(recurrent[c]) * static_cast<float>(delta[b * width + c]);
      out[c] = static_cast<T>(value);
    };
    list.within(0, list.spikes, first, first + width, take);
    list.within(list.spikes, list.listed, first, first + width, take);
  }

  SNNREF_INLINE void send(unsigned b, const List &list, const T *matrix, float *out,
                          unsigned slots) {
    const T *d = &delta[b * width];
    const unsigned count = width;
    if (count == 2) { // the usual width, with its factors in registers
      const float d0 = static_cast<float>(d[0]), d1 = static_cast<float>(d[1]);
      for (unsigned k = 0; k < list.listed; ++k) {
        const T *row = matrix + 2 * list.slots[k];
        out[k] = d0 * static_cast<float>(row[0]) + d1 * static_cast<float>(row[1]);
      }
    } else {
      for (unsigned k = 0; k < list.listed; ++k) {
        const T *row = matrix + count * list.slots[k];
        float sum = 0;
        for (unsigned c = 0; c < count; ++c)
          sum += static_cast<float>(d[c]) * static_cast<float>(row[c]);
        out[k] = sum;
      }
    }
    for (unsigned k = list.listed; k < slots; ++k)
      out[k] = 0;
  }

  bool compute(unsigned worker) {
    const unsigned t = tick(*this, worker), lanes = batch * width, row = rowOf(d_spikes, t, lanes);
    const Range samples(batch, worker, 2);
    for (unsigned b = samples.begin; t < steps && b < samples.end; ++b)
      receive(b, &d_spikes[row + b * width]);
    const Neuron<T> neuron = neuronOf(*this);
    samples.groups(width, [&](Group group) {
      Adjoint d = {};
      Floats d_x = {};
      if (t < steps) {
        d = {load(carry, group), load(carry, group.shifted(lanes)),
             load(carry, group.shifted(2 * lanes))};
        const Reported seed = {load(d_spikes, group.shifted(row)), all(0), all(0)};
        const State last = stateOf(*this, neuron, group, t),
                    now = stateOf(*this, neuron, group, t + 1);
        Sums none = {};
        d_x = rounded<T>(neuron.stepAdjoint(last, now, seed, d, none));
        if (grad_x.size() != 0)
          store(grad_x, group.shifted(t * lanes), d_x);
      }
      store(delta, group, d_x);
      store(carry, group, d.i);
      store(carry, group.shifted(lanes), d.potential);
      store(carry, group.shifted(2 * lanes), d.z);
    });
    for (unsigned b = samples.begin; b < samples.end; ++b) {
      if (to_heard.size() != 0)
        send(b, List::of(heard, b, heard_pitch), &weights[0], &to_heard[b * heard_capacity],
             heard_capacity);
      if (to_earlier.size() != 0)
        send(b, List::of(earlier, b, own_pitch), &recurrent[0], &to_earlier[b * capacity],
             capacity);
    }
    return true;
  }
};

// Adds `delta` to the rows of `total` that spiked. Without lists it sums a bias's gradient.
template <typename T> class SparseOuter : public poplar::MultiVertex {
public:
  Read<Index> lists;
  Read<T> delta;        // [batch, width]
  Updated<float> total; // [rows, width]
  unsigned batch, width, rows, first, pitch;
  bool diagonal;

  bool compute(unsigned worker) {
    const unsigned count = width;
    if (diagonal || lists.size() == 0) {
      for (unsigned c = worker; c < count; c += kWorkers)
        for (unsigned b = 0; b < batch; ++b)
          if (!diagonal || List::of(lists, b, pitch).fired(first + c))
            total[c] += static_cast<float>(delta[b * count + c]);
      return true;
    }
    const Range mine(rows, worker);
    float *sums = &total[0];
    for (unsigned b = 0; b < batch; ++b) {
      const List list = List::of(lists, b, pitch);
      const T *d = &delta[b * count];
      if (count == 2) {
        const float d0 = static_cast<float>(d[0]), d1 = static_cast<float>(d[1]);
        list.within(0, list.spikes, mine.begin, mine.end, [&](unsigned, unsigned row) {
          sums[2 * row] += d0;
          sums[2 * row + 1] += d1;
        });
      } else {
        list.within(0, list.spikes, mine.begin, mine.end, [&](unsigned, unsigned row) {
          for (unsigned c = 0; c < count; ++c)
            sums[row * count + c] += static_cast<float>(d[c]);
        });
      }
    }
    return true;
  }
};

template class SparseForward<float>;
template class SparseForward<half>;
template class SparseBackward<float>;
template class SparseBackward<half>;
template class SparseOuter<float>;
template class SparseOuter<half>;

} // namespace snnref
