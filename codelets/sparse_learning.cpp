// The loss on the output layer's lists, and AdamW. Both work in float.
#include "loss.hpp"
#include "sparse.hpp"

namespace snnref {

template <typename T> class ListLoss : public SampleLoss<T> {
public:
  Read<Index> history; // [steps, pitch]
  unsigned pitch;

  bool compute() {
    return this->run([&](unsigned t) {
      const List list = List::of(history, t, pitch);
      for (unsigned k = 0; k < list.spikes; ++k)
        this->scores[list.slots[k] / this->population] += 1.0f;
    });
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
