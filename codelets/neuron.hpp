// The equations of a group of neurons and their adjoints. Nothing here touches an edge.
//
// The switches are a template argument, and then cost nothing. Or they are a run-time value, so that
// one vertex serves all neurons, and each costs a branch for a group and step.
#pragma once

#include "lanes.hpp"

namespace snnref {

// The bits of a rule. ipu_codelets.rule() sets them; none set is the LIF neuron of Sun et al.
enum Switch : unsigned {
  kCurrent = 1u << 0,
  kSelfRecurrent = 1u << 1,
  kFiresOnTie = 1u << 2,
  kResetSets = 1u << 3,
  kResetNone = 1u << 4,
  kBeforeDecay = 1u << 5,
  kResetAttached = 1u << 6,
  kResetInvisible = 1u << 7,
  kReportPost = 1u << 8,
  kCountMulti = 1u << 9,
  kResetFromV0 = 1u << 10, // v0, not spikes0, decides whether the first step resets
  kOpenStep = 1u << 11,    // the Heaviside surrogate is 0 at a tie
};

// As a template argument: the bits are in a field.
constexpr unsigned kAtRunTime = 1u << 30;

// The surrogate's number is stored above the switches.
constexpr unsigned kSurrogateShift = 16;
enum Surrogate : unsigned {
  kFastSigmoid,
  kStraightThrough,
  kSigmoid,
  kAtan,
  kHeaviside,
  kRectangle,
  kExponential,
};

enum Parameter : unsigned {
  kBeta,
  kThreshold,
  kAlpha,
  kGain,
  kBias,
  kVReset,
  kRecurrent,
  kParameters,
};

// What one step leaves for the next.
template <typename Floats> struct StateOf {
  Floats i;      // synaptic current
  Floats h;      // the potential that was compared with the threshold
  Floats z;      // the spikes that reset it
  Floats spikes; // the spikes that are fed back: z, unless kResetFromV0 parts them at the start
  Floats r;      // h after its reset
};

// The gradient that later steps send back to a State.
template <typename Floats> struct AdjointOf {
  Floats i;
  Floats potential; // at r if the reset comes before the decay, and otherwise at h
  Floats z;
};

// Gradients at the reported values of one step: cotangents going in, or those of the start.
template <typename Floats> struct ReportedOf {
  Floats spikes, v, i;
};

// The parameters' gradients so far. Bit p of `wanted` asks for Parameter p.
template <typename Floats> struct SumsOf {
  unsigned wanted;
  Floats of[kParameters];

  SNNREF_INLINE void add(Parameter parameter, Floats term) {
    if (wanted >> parameter & 1)
      of[parameter] += term;
  }
};

using State = StateOf<Floats>;
using Adjoint = AdjointOf<Floats>;
using Reported = ReportedOf<Floats>;
using Sums = SumsOf<Floats>;

// Adding it changes no value, not even a zero's sign, so the compiler can drop the addition.
constexpr float kNothing = -0.0f;

// T is the storage type. State is rounded to it at every step, so a run in chunks equals a whole
// run, and the backward pass can recompute the spikes from the stored potential.
template <typename T, typename Floats = snnref::Floats, unsigned Rule = kAtRunTime> struct Neuron {
  using State = StateOf<Floats>;
  using Adjoint = AdjointOf<Floats>;
  using Reported = ReportedOf<Floats>;
  using Sums = SumsOf<Floats>;
  using Mask = MaskOf<Floats>;

  unsigned rule;
  float slope;
  Floats beta, threshold, alpha, gain, bias, v_reset, recurrent;

  static SNNREF_INLINE Floats all(float value) { return snnref::all<Floats>(value); }
  SNNREF_INLINE unsigned bits() const { return Rule == kAtRunTime ? rule : Rule; }
  SNNREF_INLINE bool is(unsigned switches) const { return (bits() & switches) != 0; }
  SNNREF_INLINE bool subtracts() const { return !is(kResetSets | kResetNone); }

  SNNREF_INLINE Mask exceeds(Floats h, Floats level) const {
    return is(kFiresOnTie) ? h >= level : h > level;
  }

  SNNREF_INLINE Floats fire(Floats h) const {
    if (!is(kCountMulti))
      return where(exceeds(h, threshold), all(1), all(0));
    const Floats nearest = each(h / threshold + 0.5f, [](float up) { return std::floor(up); });
    const Floats count = where(exceeds(h, nearest * threshold), nearest, nearest - 1.0f);
    return rounded<T>(where(count > 0.0f, count, all(0)));
  }

  SNNREF_INLINE Floats reset(Floats h, Floats z) const {
    if (subtracts())
      return h - threshold * z;
    return is(kResetSets) ? where(z > 0.0f, v_reset, h) : h;
  }

  // The state that reported values stand for.
  SNNREF_INLINE State resume(Floats v, Floats i, Floats z) const {
    if (!is(kReportPost))
      return {i, v, z, z, reset(v, z)};
    return {i, subtracts() ? v + threshold * z : v, z, z, v};
  }

  SNNREF_INLINE State start(Floats v0, Floats i0, Floats spikes0) const {
    State state = resume(v0, i0, is(kResetFromV0) ? fire(v0) : spikes0);
    state.spikes = spikes0;
    return state;
  }

  // The state of a step whose compared potential is known.
  SNNREF_INLINE State settle(Floats h, Floats i) const {
    const Floats z = fire(h);
    return {i, h, z, z, reset(h, z)};
  }

  SNNREF_INLINE Floats decaying(const State &last) const {
    return is(kBeforeDecay) ? last.r : last.h;
  }

  SNNREF_INLINE Floats integrate(const State &last, Floats i) const {
    return beta * decaying(last) + (gain * i + bias);
  }

  // `x` includes the product with a full recurrent matrix, if there is one.
  SNNREF_INLINE State step(const State &last, Floats x) const {
    Floats i = x;
    if (is(kSelfRecurrent))
      i += recurrent * last.spikes;
    if (is(kCurrent))
      i = rounded<T>(alpha * last.i + i);
    const Floats u = integrate(last, i);
    return settle(rounded<T>(is(kBeforeDecay) ? u : reset(u, last.z)), i);
  }

  SNNREF_INLINE Floats report(const State &now) const {
    return is(kReportPost) ? rounded<T>(now.r) : now.h;
  }

  SNNREF_INLINE Floats surrogate(Floats h) const {
    const Floats distance = slope * magnitude(h - threshold);
    const auto decay = [](float exponent) { return std::exp(-exponent); };
    switch (bits() >> kSurrogateShift) {
    case kFastSigmoid:
      return 1.0f / ((1.0f + distance) * (1.0f + distance));
    case kSigmoid: {
      const Floats tail = each(distance, decay); // the derivative is even; this side is finite
      return slope * tail / ((1.0f + tail) * (1.0f + tail));
    }
    case kAtan: {
      const Floats angle = 1.57079632679f * distance;
      return 0.5f * slope / (1.0f + angle * angle);
    }
    case kHeaviside:
      return where(is(kOpenStep) ? h > threshold : h >= threshold, all(1), all(0));
    case kRectangle:
      return where(distance < 0.5f, all(slope), all(0));
    case kExponential:
      return slope / threshold * each(distance / threshold, decay);
    default:
      return all(1);
    }
  }

  // Returns the part of `d`, the gradient at reset(h, z), that reaches h, and adds z's to `d_z`.
  SNNREF_INLINE Floats resetAdjoint(Floats h, Floats z, Floats d, Floats &d_z, Sums &sums) const {
    if (is(kResetNone | kResetInvisible))
      return d;
    if (is(kResetAttached))
      d_z += (subtracts() ? -threshold : v_reset - h) * d;
    if (subtracts()) {
      sums.add(kThreshold, -(d * z));
      return d;
    }
    sums.add(kVReset, where(z > 0.0f, d, all(0)));
    return where(z > 0.0f, all(0), d);
  }

  // Takes `d` from `now` back to `last`, and returns the gradient at the step's input.
  SNNREF_INLINE Floats stepAdjoint(const State &last, const State &now, const Reported &seed,
                                   Adjoint &d, Sums &sums) const {
    Floats d_z = d.z + seed.spikes, d_h = all(kNothing), d_r = all(kNothing);
    if (is(kBeforeDecay))
      d_r = d.potential;
    else
      d_h = d.potential;
    if (is(kReportPost))
      d_r += seed.v;
    else
      d_h += seed.v;
    if (is(kBeforeDecay | kReportPost))
      d_h += resetAdjoint(now.h, now.z, d_r, d_z, sums);
    const Floats through_spike = surrogate(now.h) * d_z;
    sums.add(kThreshold, -through_spike);
    d_h += through_spike;

    d.z = all(kNothing);
    const Floats d_u =
        is(kBeforeDecay) ? d_h : resetAdjoint(integrate(last, now.i), last.z, d_h, d.z, sums);
    const Floats d_i = (d.i + seed.i) + gain * d_u;
    if (sums.wanted != 0) {
      sums.add(kBeta, d_u * decaying(last));
      sums.add(kGain, d_u * now.i);
      sums.add(kBias, d_u);
      sums.add(kAlpha, d_i * last.i);
      sums.add(kRecurrent, d_i * last.spikes);
    }
    if (is(kSelfRecurrent))
      d.z += recurrent * d_i;
    if (is(kCurrent))
      d.i = alpha * d_i;
    d.potential = beta * d_u;
    return d_i;
  }

  // The gradients at spikes0, v0 and i0.
  SNNREF_INLINE Reported startAdjoint(const State &first, const Adjoint &d, Sums &sums) const {
    Reported at = {d.z, d.potential, d.i};
    if (is(kBeforeDecay) && !is(kReportPost))
      at.v = resetAdjoint(first.h, first.z, d.potential, at.spikes, sums);
    if (!is(kBeforeDecay) && is(kReportPost) && subtracts()) // resume() undid the subtraction
      resetAdjoint(first.h, first.z, -d.potential, at.spikes, sums);
    return at;
  }
};

} // namespace snnref
