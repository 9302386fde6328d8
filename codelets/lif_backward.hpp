// The backward pass of one pack. It loads and stores whole packs, but adjoints and sums are float:
// a half would lose the small gradients that reach the early steps, and a tile divides only floats.
#pragma once

#include "lif_edges.hpp"

namespace snnref {

// A pack's neurons and traces, and the gradients so far.
template <typename T, unsigned Rule, unsigned Edges, unsigned Count> struct Descent {
  using Lanes = Pack<T, Count>;
  using Wide = typename Lanes::Wide;
  using Cell = Neuron<T, Wide, Rule>;
  using State = typename Cell::State;

  Cell neuron;
  State start;
  unsigned edges, lanes;
  const T *h, *i, *d_spikes, *d_v, *d_i;
  T *grad_x;
  typename Cell::Adjoint d;
  typename Cell::Sums sums;
  Wide over_time;

  template <typename Vertex> SNNREF_INLINE Descent(Vertex &vertex, unsigned lane) {
    SNNREF_SWITCHES(vertex);
    const unsigned in = edges & kBackwardIn;
    const auto given = [&](unsigned edge, float neutral) __attribute__((always_inline)) {
      return Lanes::widen(steady<Lanes>(vertex.in, in, edge, lane, neutral));
    };
    neuron = {rule,
              vertex.slope,
              given(kBeta, 0),
              given(kThreshold, 1),
              given(kAlpha, 0),
              given(kGain, 1),
              given(kBias, kNothing),
              given(kVReset, 0),
              given(kRecurrent, 0)};
    start = neuron.start(given(kV0, 0), given(kI0, 0), given(kSpikes0, 0));
    this->edges = edges;
    lanes = vertex.lanes;
    h = laneOf(vertex.in, in, kSavedH, lane);
    i = laneOf(vertex.in, in, kSavedI, lane);
    d_spikes = laneOf(vertex.in, in, kDSpikes, lane);
    d_v = laneOf(vertex.in, in, kDV, lane);
    d_i = laneOf(vertex.in, in, kDI, lane);
    grad_x = laneOf(vertex.out, edges & kBackwardOut, kGradX, lane);
    d = {all<Wide>(kNothing), all<Wide>(kNothing), all<Wide>(kNothing)};
    sums = {edges >> kWanted, {}};
    over_time = Wide{};
  }

  SNNREF_INLINE bool uses(unsigned edge) const {
    return has(Rule == kAtRunTime ? edges : Edges, edge);
  }

  SNNREF_INLINE Wide read(unsigned edge, const T *trace, unsigned at) const {
    return uses(edge) ? Lanes::widen(Lanes::load(trace + at)) : all<Wide>(kNothing);
  }

  SNNREF_INLINE State stateAt(unsigned at) const {
    return neuron.settle(read(kSavedH, h, at), read(kSavedI, i, at));
  }

  // The gradient at the input of the step whose traces are `at`.
  SNNREF_INLINE Wide undo(const State &last, const State &now, unsigned at) {
    const typename Cell::Reported seed = {read(kDSpikes, d_spikes, at), read(kDV, d_v, at),
                                          read(kDI, d_i, at)};
    return neuron.stepAdjoint(last, now, seed, d, sums);
  }

  SNNREF_INLINE void give(Wide gradient, unsigned at) {
    if (uses(kHeld))
      over_time += gradient;
    else if (uses(kGradX))
      Lanes::store(grad_x + at, Lanes::narrow(gradient));
  }

  template <typename Vertex> SNNREF_INLINE void finish(Vertex &vertex, unsigned lane) {
    const auto at_start = neuron.startAdjoint(start, d, sums);
    const auto put = [&](unsigned edge, Wide gradient) __attribute__((always_inline)) {
      if (uses(edge))
        Lanes::store(laneOf(vertex.out, edges & kBackwardOut, edge, lane), Lanes::narrow(gradient));
    };
    if (uses(kHeld))
      put(kGradX, over_time);
    put(kGradV0, at_start.v);
    put(kGradI0, at_start.i);
    put(kGradSpikes0, at_start.spikes);
  }

  SNNREF_INLINE void loadSums(const float *rows) {
#pragma unroll
    for (unsigned parameter = 0; parameter < kParameters; ++parameter)
      if (has(sums.wanted, parameter))
        sums.of[parameter] = Pack<float, Count>::load(rows + rowOf(sums.wanted, parameter) * lanes);
  }

  SNNREF_INLINE void storeSums(float *rows) const {
#pragma unroll
    for (unsigned parameter = 0; parameter < kParameters; ++parameter)
      if (has(sums.wanted, parameter))
        Pack<float, Count>::store(rows + rowOf(sums.wanted, parameter) * lanes, sums.of[parameter]);
  }
};

// The first step is taken outside the loop, since it alone starts from the starting state.
template <typename T, unsigned Rule, unsigned Edges, bool Sums> struct BackwardPass {
  template <unsigned Count, typename Vertex>
  static SNNREF_INLINE void run(Vertex &vertex, unsigned lane, unsigned) {
    Descent<T, Rule, Edges, Count> descent(vertex, lane);
    const unsigned lanes = vertex.lanes;
    unsigned at = (vertex.steps - 1) * lanes;
    auto now = descent.stateAt(at);
    for (unsigned left = vertex.steps - 1; left != 0; --left, at -= lanes) {
      const auto last = descent.stateAt(at - lanes);
      descent.give(descent.undo(last, now, at), at);
      now = last;
    }
    descent.give(descent.undo(descent.start, now, 0), 0);
    descent.finish(vertex, lane);
    if constexpr (Sums)
      descent.storeSums(&vertex.sums[lane]);
  }
};

// One step a call, the last step first. Call number `steps` reaches the starting state.
template <typename T, unsigned Rule, unsigned Edges> struct BackwardStepPass {
  template <unsigned Count, typename Vertex>
  static SNNREF_INLINE void run(Vertex &vertex, unsigned lane, unsigned call) {
    using Lanes = Pack<T, Count>;
    using Carried = Pack<float, Count>;
    Descent<T, Rule, Edges, Count> descent(vertex, lane);
    const unsigned lanes = vertex.lanes, left = vertex.steps - call;
    float *const carry = &vertex.carry[lane];
    if (call != 0) {
      descent.d = {Carried::load(carry), Carried::load(carry + lanes),
                   Carried::load(carry + 2 * lanes)};
      descent.d.z += sumOfRows<Count>(vertex.feedback, lanes, lane);
      descent.loadSums(carry + 3 * lanes);
    }
    const auto last = left < 2 ? descent.start : descent.stateAt((left - 2) * lanes);
    typename Lanes::Native gradient = {};
    if (left == 0) {
      descent.finish(vertex, lane);
    } else {
      const unsigned at = (left - 1) * lanes;
      gradient = rounded<T>(Lanes::narrow(descent.undo(last, descent.stateAt(at), at)));
      descent.give(Lanes::widen(gradient), at);
    }
    Lanes::store(&vertex.published[lane], gradient);
    Lanes::store(&vertex.last_spikes[lane], Lanes::narrow(last.spikes));
    Carried::store(carry, descent.d.i);
    Carried::store(carry + lanes, descent.d.potential);
    Carried::store(carry + 2 * lanes, descent.d.z);
    descent.storeSums(carry + 3 * lanes);
  }
};

} // namespace snnref
