// The loss on the output layer's lists, and AdamW. Both work in float.
#include "sparse.hpp"

namespace snnref {

enum LossKind : unsigned { kCount, kRate, kMse };

// One sample's counts, loss and gradient. A label that is no class marks padding, with no loss.
template <typename T> class ListLoss : public poplar::Vertex {
public:
  Read<Index> history; // [steps, pitch]
  Read<unsigned> label;
  Read<float> scale;
  Updated<float> scores;  // [classes] of scratch
  Written<float> results; // each class's count, and then the loss
  Written<T> seeds;       // [steps, classes, population]
  unsigned kind, steps, pitch, population;
  float right, wrong; // the counts that the mean squared error asks for

  SNNREF_INLINE void count(unsigned begin, unsigned end) {
    for (unsigned c = 0; c < scores.size(); ++c)
      scores[c] = 0;
    for (unsigned t = begin; t < end; ++t) {
      const List list = List::of(history, t, pitch);
      for (unsigned k = 0; k < list.spikes; ++k)
        scores[list.slots[k] / population] += 1.0f;
    }
  }

  // Each returns its loss, and replaces the scores by their gradient.
  SNNREF_INLINE float crossEntropy(unsigned answer) {
    float top = 0, others = 0;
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

  bool compute() {
    const unsigned classes = scores.size(), answer = label[0], span = kind == kRate ? 1 : steps;
    const float share = kind == kRate ? 1.0f / static_cast<float>(steps) : 1.0f;
    const float factor = answer < classes ? share * scale[0] : 0.0f;
    count(0, steps);
    for (unsigned c = 0; c < classes; ++c)
      results[c] = scores[c];
    float loss = 0;
    for (unsigned begin = 0, at = 0; begin < steps; begin += span) {
      if (span != steps)
        count(begin, begin + span);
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

// Puts one step of a sample's dense gradient beside the slots of its list.
template <typename T> class SeedList : public poplar::Vertex {
public:
  SNNREF_CLOCK_FIELDS;
  Read<Index> list;
  Read<T> seeds; // [steps, gradient.size()]
  Written<float> gradient;

  bool compute() {
    const unsigned t = tick(*this), size = gradient.size();
    const List own = List::of(list, 0, 0);
    for (unsigned k = 0; k < size; ++k)
      gradient[k] = k < own.listed ? static_cast<float>(seeds[t * size + own.slots[k]]) : 0.0f;
    return true;
  }
};

// Each worker writes 1 if its part of a gradient is not finite, and otherwise 0.
class CheckFinite : public poplar::MultiVertex {
public:
  Read<float> gradient;
  Written<float> flags;

  bool compute(unsigned worker) {
    const Range range(gradient.size(), worker);
    bool finite = true;
    for (unsigned k = range.begin; k < range.end; ++k)
      finite &= std::fabs(gradient[k]) <= 3.40282347e38f;
    flags[worker] = finite ? 0.0f : 1.0f;
    return true;
  }
};

// Both bias corrections are folded into kStep and kEps. Nothing changes if any flag is set.
class AdamW : public poplar::MultiVertex {
public:
  enum Setting : unsigned { kUnscale, kBeta1, kRest1, kBeta2, kRest2, kDecay, kStep, kEps };
  Read<float> gradient, settings, flags;
  Updated<float> parameter, mean, square;

  bool compute(unsigned worker) {
    for (unsigned k = 0; k < flags.size(); ++k)
      if (flags[k] != 0)
        return true;
    Range(gradient.size(), worker).groups(1, [&](Group group) {
      const Floats g = load(gradient, group) * settings[kUnscale];
      const Floats m = settings[kBeta1] * load(mean, group) + settings[kRest1] * g;
      const Floats s = settings[kBeta2] * load(square, group) + settings[kRest2] * g * g;
      const Floats root = each(s, [](float value) { return std::sqrt(value); });
      const Floats change = settings[kStep] * (m / (root + settings[kEps]));
      store(mean, group, m);
      store(square, group, s);
      store(parameter, group, settings[kDecay] * load(parameter, group) - change);
    });
    return true;
  }
};

template class ListLoss<float>;
template class ListLoss<half>;
template class SeedList<float>;
template class SeedList<half>;

} // namespace snnref
