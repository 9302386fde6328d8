// What training on whole arrays of spikes needs, beside the products and AdamW.
#include "loss.hpp"

namespace snnref {

template <typename T> class DenseLoss : public SampleLoss<T> {
public:
  Read<T> spikes; // [steps, classes, population]

  bool compute() {
    return this->run([&](unsigned t) {
      const unsigned classes = this->scores.size(), population = this->population;
      for (unsigned c = 0; c < classes; ++c)
        for (unsigned k = 0; k < population; ++k)
          this->scores[c] += static_cast<float>(spikes[(t * classes + c) * population + k]);
    });
  }
};

// Each worker writes 1 if a half of its part is saturated or not finite, and otherwise 0.
class CheckHalves : public poplar::MultiVertex {
public:
  Read<half> gradient;
  Written<float> flags;

  bool compute(unsigned worker) {
    const Share share(gradient.size(), worker);
    bool within = true;
    for (unsigned k = share.first; k < share.last; ++k)
      within &= std::fabs(static_cast<float>(gradient[k])) < 65504.0f;
    flags[worker] = within ? 0.0f : 1.0f;
    return true;
  }
};

// out[n] = the sum over r of in[r, n], in float, and then rounded to T.
template <typename T> class SumHalves : public poplar::MultiVertex {
public:
  Read<half> in; // [rows, out.size()]
  Written<T> out;
  unsigned rows;

  bool compute(unsigned worker) {
    for (const Group group : Share(out.size(), worker)) {
      Floats total = {};
      for (unsigned r = 0; r < rows; ++r)
        total += load(in, group.shifted(r * out.size()));
      store(out, group, total);
    }
    return true;
  }
};

template class DenseLoss<float>;
template class DenseLoss<half>;
template class SumHalves<float>;
template class SumHalves<half>;

} // namespace snnref
