// The loss on the spikes of an output layer, in float.
#pragma once

#include "lanes.hpp"

namespace snnref {

enum LossKind : unsigned { kCount, kRate, kMse };

// One sample's counts, loss and gradient. A label that is no class marks padding, with no loss.
template <typename T> class SampleLoss : public poplar::Vertex {
public:
  Read<unsigned> label;
  Read<float> scale;
  Updated<float> scores;  // [classes] of scratch
  Written<float> results; // each class's count, and then the loss
  Written<T> seeds;       // [steps, classes, population]
  unsigned kind, steps, population;
  float right, wrong; // the counts that the mean squared error asks for

  template <typename Add> SNNREF_INLINE void count(unsigned begin, unsigned end, Add addStep) {
    for (unsigned c = 0; c < scores.size(); ++c)
      scores[c] = 0;
    for (unsigned t = begin; t < end; ++t)
      addStep(t);
  }

  // Each returns its loss, and replaces the scores by their gradient.
  SNNREF_INLINE float crossEntropy(unsigned answer) {
    float top = scores[0], others = 0;
    for (unsigned c = 0; c < scores.size(); ++c)
      top = scores[c] > top ? scores[c] : top;
    const float gap = top - scores[answer];
    for (unsigned c = 0; c < scores.size(); ++c) {
      scores[c] = std::exp(scores[c] - top);
      others += c == answer ? 0.0f : scores[c];
    }
    const float total = others + scores[answer];
    scores[answer] = -others; // its share less one would cancel
    for (unsigned c = 0; c < scores.size(); ++c)
      scores[c] /= total;
    return std::log(total) + gap;
  }

  SNNREF_INLINE float squaredError(unsigned answer) {
    const float terms = static_cast<float>(scores.size() * steps);
    float total = 0;
    for (unsigned c = 0; c < scores.size(); ++c) {
      const float error = scores[c] - (c == answer ? right : wrong);
      total += error * error;
      scores[c] = 2.0f * error / terms;
    }
    return total / terms;
  }

  // addStep(t) adds the spikes of step t to the scores.
  template <typename Add> SNNREF_INLINE bool run(Add addStep) {
    const unsigned classes = scores.size(), answer = label[0], span = kind == kRate ? 1 : steps;
    const float share = kind == kRate ? 1.0f / static_cast<float>(steps) : 1.0f;
    const float factor = answer < classes ? share * scale[0] : 0.0f;
    count(0, steps, addStep);
    for (unsigned c = 0; c < classes; ++c)
      results[c] = scores[c];
    float loss = 0;
    for (unsigned begin = 0, at = 0; begin < steps; begin += span) {
      if (span != steps)
        count(begin, begin + span, addStep);
      if (answer < classes)
        loss += kind == kMse ? squaredError(answer) : crossEntropy(answer);
      for (unsigned t = 0; t < span; ++t)
        for (unsigned c = 0; c < classes; ++c)
          for (unsigned k = 0; k < population; ++k)
            seeds[at++] = static_cast<T>(factor * scores[c]);
    }
    results[classes] = share * loss;
    return true;
  }
};

} // namespace snnref
