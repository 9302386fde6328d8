// The forward pass of one pack, in the storage type's own arithmetic: each operation rounds to T.
#pragma once

#include "lif_edges.hpp"

namespace snnref {

template <typename T, unsigned Rule, unsigned Edges, bool Stepwise> struct ForwardPass {
  template <typename Lanes, typename Values>
  static SNNREF_INLINE Values fire(unsigned rule, Values h, Values threshold) {
    if (rule & kCountMulti) { // by the backward pass's own function, so that the two agree
      const Neuron<T, typename Lanes::Wide, Rule> neuron = {rule, 0, {}, Lanes::widen(threshold)};
      return Lanes::narrow(neuron.fire(Lanes::widen(h)));
    }
    return where(rule & kFiresOnTie ? h >= threshold : h > threshold, all<Values>(1), Values{});
  }

  template <typename Values> static SNNREF_INLINE Values plus(Values a, Values b) {
    return rounded<T>(a + b);
  }

  template <typename Values> static SNNREF_INLINE Values times(Values a, Values b) {
    return rounded<T>(a * b);
  }

  // What spikes take from the potential. Only a count can make the product inexact.
  template <typename Values>
  static SNNREF_INLINE Values drop(unsigned rule, Values z, Values threshold) {
    return rule & kCountMulti ? times(threshold, z) : threshold * z;
  }

  template <typename Values>
  static SNNREF_INLINE Values reset(unsigned rule, Values h, Values z, Values threshold,
                                    Values v_reset) {
    if (rule & kResetSets)
      return where(z > Values{}, v_reset, h);
    return rule & kResetNone ? h : rounded<T>(h - drop(rule, z, threshold));
  }

  // Stepwise, call 0 only publishes spikes0, and each later call takes one step from the traces.
  template <unsigned Count, typename Vertex>
  static SNNREF_INLINE void run(Vertex &vertex, unsigned lane, unsigned call) {
    using Lanes = Pack<T, Count>;
    using Values = typename Lanes::Native;
    SNNREF_SWITCHES(vertex);
    const unsigned in = edges & kForwardIn, out = edges & kForwardOut, lanes = vertex.lanes;
    const Values beta = steady<Lanes>(vertex.in, in, kBeta, lane);
    const Values threshold = steady<Lanes>(vertex.in, in, kThreshold, lane, 1);
    const Values alpha = steady<Lanes>(vertex.in, in, kAlpha, lane);
    const Values gain = steady<Lanes>(vertex.in, in, kGain, lane, 1);
    const Values bias = steady<Lanes>(vertex.in, in, kBias, lane);
    const Values v_reset = steady<Lanes>(vertex.in, in, kVReset, lane);
    const Values recurrent = steady<Lanes>(vertex.in, in, kRecurrent, lane);
    const T *const x = laneOf(vertex.in, in, kX, lane);
    const unsigned x_stride = vertex.in[rowOf(in, kX)].size() == lanes ? 0 : lanes;
    T *const spikes_out = laneOf(vertex.out, out, kSpikes, lane);
    T *const v_out = laneOf(vertex.out, out, kV, lane);
    T *const h_out = laneOf(vertex.out, out, kH, lane);
    T *const i_out = laneOf(vertex.out, out, kI, lane);

    // `spikes` are fed back and `z` reset the potential. Only at the start can they differ.
    const unsigned first = call ? call - 1 : 0, end = Stepwise ? call : vertex.steps;
    Values v, i, spikes, z;
    if (first == 0) {
      v = steady<Lanes>(vertex.in, in, kV0, lane);
      i = steady<Lanes>(vertex.in, in, kI0, lane);
      spikes = steady<Lanes>(vertex.in, in, kSpikes0, lane);
      z = rule & kResetFromV0 ? fire<Lanes>(rule, v, threshold) : spikes;
    } else {
      const unsigned before = (first - 1) * lanes;
      v = Lanes::load(v_out + before);
      i = rule & kCurrent ? Lanes::load(i_out + before) : Values{};
      z = spikes = Lanes::load(spikes_out + before);
    }

    for (unsigned t = first; t < end; ++t) {
      Values input = Lanes::load(x + t * x_stride);
      if constexpr (Stepwise) {
        const auto fed_back = sumOfRows<Count>(vertex.feedback, lanes, lane);
        input = rounded<T>(Lanes::narrow(Lanes::widen(input) + fed_back));
      }
      if (rule & kSelfRecurrent)
        input = plus(input, times(recurrent, spikes));
      i = rule & kCurrent ? plus(times(alpha, i), input) : input;
      Values drive = has(in, kGain) ? times(gain, i) : i;
      if (has(in, kBias))
        drive = plus(drive, bias);

      const bool early = rule & kBeforeDecay, post = rule & kReportPost;
      if (early && !post)
        v = reset(rule, v, z, threshold, v_reset);
      if (post && !early && !(rule & (kResetSets | kResetNone))) // undo the reported reset
        v = plus(v, drop(rule, z, threshold));
      const Values u = plus(times(beta, v), drive);
      const Values h = early ? u : reset(rule, u, z, threshold, v_reset);
      z = spikes = fire<Lanes>(rule, h, threshold);
      v = post ? reset(rule, h, z, threshold, v_reset) : h;

      const unsigned at = t * lanes;
      if (has(out, kSpikes))
        Lanes::store(spikes_out + at, z);
      if (has(out, kV))
        Lanes::store(v_out + at, v);
      if (has(out, kH))
        Lanes::store(h_out + at, h);
      if (has(out, kI))
        Lanes::store(i_out + at, i);
    }
    if constexpr (Stepwise)
      Lanes::store(&vertex.published[lane], spikes);
  }
};

} // namespace snnref
