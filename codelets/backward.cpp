// Surrogate backpropagation through time for a block of lanes. Adjoints and sums stay in float.
//
// `h` and `i` were saved by the forward pass. `sums` has a row for each bit of `wanted`: that
// parameter's gradient in each lane.
#include "block.hpp"

namespace snnref {

// The state that step t starts from.
template <typename Block, typename T>
SNNREF_INLINE State before(const Block &block, const Neuron<T> &neuron, Column column, unsigned t) {
  if (t == 0)
    return startOf(block, neuron, column.group);
  return neuron.settle(column.get(block.h, t - 1), column.get(block.i, t - 1));
}

template <typename Block>
SNNREF_INLINE Reported seed(const Block &block, Column column, unsigned t) {
  return {column.get(block.d_spikes, t), column.get(block.d_v, t), column.get(block.d_i, t)};
}

template <typename Block>
SNNREF_INLINE void storeStart(Block &block, Column column, const Reported &gradient) {
  column.set(block.grad_v0, 0, gradient.v);
  column.set(block.grad_i0, 0, gradient.i);
  column.set(block.grad_spikes0, 0, gradient.spikes);
}

template <typename Block>
SNNREF_INLINE void storeSums(Block &block, Column column, const Sums &total) {
  for (unsigned parameter = 0, row = 0; parameter < kParameters; ++parameter)
    if (total.wanted >> parameter & 1)
      column.set(block.sums, row++, total.of[parameter]);
}

// All steps in one call. A grad_x of a single row gets the sum over time: that of a held input.
template <typename T> class Backward : public poplar::MultiVertex {
public:
  SNNREF_BLOCK_FIELDS(T);
  Read<T> h, i, d_spikes, d_v, d_i;
  Written<T> grad_x, grad_v0, grad_i0, grad_spikes0;
  Written<float> sums;
  unsigned wanted;

  bool compute(unsigned worker) {
    const bool held = grad_x.size() == lanes;
    for (const Group group : Share(lanes, worker)) {
      const Column column = {group, lanes};
      const Neuron<T> neuron = neuronsOf(*this, group);
      Adjoint d = {};
      Sums total = {wanted, {}};
      Floats over_time = {};
      State now = neuron.settle(column.get(h, steps - 1), column.get(i, steps - 1));
      for (unsigned t = steps; t-- > 0;) {
        const State last = before(*this, neuron, column, t);
        const Floats d_x = neuron.stepAdjoint(last, now, seed(*this, column, t), d, total);
        if (held)
          over_time += d_x;
        else
          column.set(grad_x, t, d_x);
        now = last;
      }
      if (held)
        column.set(grad_x, 0, over_time);
      storeStart(*this, column, neuron.startAdjoint(now, d, total));
      storeSums(*this, column, total);
    }
    return true;
  }
};

// One step a call, last step first, for a fully recurrent layer. The last of its steps + 1 calls
// reaches the starting state. Between calls Products turn `published` into `feedback`, and
// OuterProducts of `published` and `last_spikes` add to the matrix's gradient.
template <typename T> class BackwardStep : public poplar::MultiVertex {
public:
  SNNREF_BLOCK_FIELDS(T);
  Read<T> h, i, d_spikes, d_v, d_i;
  Updated<T> grad_x, grad_v0, grad_i0, grad_spikes0;
  Updated<float> sums;
  unsigned wanted;
  Updated<unsigned> clock; // the calls so far, as each worker has counted them
  Updated<float> carry;    // the three rows of an Adjoint
  Read<float> feedback;    // rows of partial products
  Written<T> published, last_spikes;

  bool compute(unsigned worker) {
    const unsigned call = clock[worker]++, remaining = steps - call;
    for (const Group group : Share(lanes, worker)) {
      const Column column = {group, lanes};
      const Neuron<T> neuron = neuronsOf(*this, group);
      Adjoint d = {};
      Sums total = {wanted, {}};
      if (call != 0) {
        d = {column.get(carry, 0), column.get(carry, 1), column.get(carry, 2)};
        d.z += column.sum(feedback);
        for (unsigned parameter = 0, row = 0; parameter < kParameters; ++parameter)
          if (wanted >> parameter & 1)
            total.of[parameter] = column.get(sums, row++);
      }
      const unsigned t = remaining == 0 ? 0 : remaining - 1;
      const State last = before(*this, neuron, column, t);
      Floats d_x = {};
      if (remaining == 0) {
        storeStart(*this, column, neuron.startAdjoint(last, d, total));
      } else {
        const State now = neuron.settle(column.get(h, t), column.get(i, t));
        d_x = rounded<T>(neuron.stepAdjoint(last, now, seed(*this, column, t), d, total));
        column.set(grad_x, t, d_x);
      }
      store(published, group, d_x);
      store(last_spikes, group, last.spikes);
      column.set(carry, 0, d.i);
      column.set(carry, 1, d.potential);
      column.set(carry, 2, d.z);
      storeSums(*this, column, total);
    }
    return true;
  }
};

template class Backward<float>;
template class Backward<half>;
template class BackwardStep<float>;
template class BackwardStep<half>;

} // namespace snnref
