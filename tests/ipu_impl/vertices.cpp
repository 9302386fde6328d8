// Neuron vertices in the styles that users write.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

using namespace poplar;

#ifndef EXTRA
#define EXTRA 0
#endif

// A whole sequence of the whole batch, in flat edges.
class Whole : public Vertex {
public:
  Input<Vector<float>> in, decay, start;
  Output<Vector<float>> out, trace;
  unsigned steps, batch;
  Input<unsigned> size;
  float level;

  bool compute() {
    const unsigned lanes = batch * *size;
    for (unsigned k = 0; k < lanes + EXTRA; ++k) {
      float v = start[k], z = 0;
      for (unsigned t = 0; t < steps; ++t) {
        v = decay[k % *size] * v + in[t * lanes + k] - level * z;
        z = v > level;
        out[t * lanes + k] = z;
        trace[t * lanes + k] = v;
      }
    }
    return true;
  }
};

// Its straight-through gradient for one sample, with a row for each step.
class Rows : public Vertex {
public:
  Vector<Input<Vector<float>>> trace, seed;
  Vector<Output<Vector<float>>> gradient;
  Input<Vector<float>> decay, start;
  Output<Vector<float>> decayGradient;

  bool compute() {
    for (unsigned n = 0; n < decay.size(); ++n) {
      float d = 0, total = 0;
      for (unsigned t = trace.size(); t-- > 0;) {
        d = decay[n] * d + seed[t][n];
        gradient[t][n] = d;
        total += d * (t ? trace[t - 1][n] : start[n]);
      }
      decayGradient[n] = total;
    }
    return true;
  }
};

// One neuron and one step, with the state passed in and out.
class Single : public Vertex {
public:
  Input<float> in, before, decay;
  Input<bool> firedBefore;
  Output<float> after;
  Output<bool> fired;

  bool compute() {
    const float v = *decay * *before + *in - (*firedBefore ? 1.0f : 0.0f);
    *after = v;
    *fired = v > 1;
    return true;
  }
};

// Its straight-through gradient, in the manner of an autograd function.
class SingleGradient : public Vertex {
public:
  Input<float> dFired, dAfter, before, decay;
  Output<float> dIn, dBefore, dDecay;

  bool compute() {
    const float d = *dFired + *dAfter;
    *dIn = d;
    *dBefore = *decay * d;
    *dDecay = *before * d;
    return true;
  }
};
