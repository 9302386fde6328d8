// A LIF neuron as an IPU programmer might first write it: one step a call, state in place.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include <cmath>

using namespace poplar;

template <typename T> class Lif : public Vertex {
public:
  Input<Vector<T>> current;
  InOut<Vector<T>> membrane, fired;
  Input<T> decay;
  float level;

  bool compute() {
    for (unsigned n = 0; n < current.size(); ++n) {
      const float leaked = float(*decay) * float(membrane[n]);
      membrane[n] = T(leaked + float(current[n]) - level * float(fired[n]));
      fired[n] = T(float(membrane[n]) > level ? 1.0f : 0.0f);
    }
    return true;
  }
};

// One step of backpropagation through time. `carried` comes from the step after this one.
template <typename T> class LifGradient : public Vertex {
public:
  Input<Vector<T>> membrane, firedGradient;
  Output<Vector<T>> currentGradient;
  InOut<Vector<float>> carried;
  Input<T> decay;
  float level, slope;

  bool compute() {
    for (unsigned n = 0; n < membrane.size(); ++n) {
      const float root = 1.0f + slope * std::fabs(float(membrane[n]) - level);
      const float gradient = carried[n] + float(firedGradient[n]) / (root * root);
      currentGradient[n] = T(gradient);
      carried[n] = float(*decay) * gradient;
    }
    return true;
  }
};

template class Lif<float>;
template class Lif<half>;
template class LifGradient<float>;
template class LifGradient<half>;
