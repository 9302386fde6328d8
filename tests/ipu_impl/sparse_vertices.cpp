// Sparse vertices as a user might write them. `fault` plants one mistake, or none if it is 0.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

using namespace poplar;

class Choose : public Vertex {
public:
  Input<Vector<float>> v, upper, lower;
  Output<Vector<unsigned short>> list;
  Output<Vector<unsigned>> ends;
  unsigned first, fault;

  bool fires(unsigned n) const {
    return fault == 1 ? v[n] >= upper[n] : v[n] > upper[fault == 2 ? 0 : n];
  }

  bool compute() {
    unsigned used = 0;
    const unsigned size = v.size(), room = list.size() - (fault == 3);
    for (unsigned k = 0; k < size; ++k) {
      const unsigned n = fault == 4 ? size - 1 - k : k;
      if (fires(n) && used < room)
        list[used++] = n + (fault == 5 ? 0 : first);
    }
    ends[0] = used;
    for (unsigned n = 0; n < size; ++n)
      if (!fires(n) && (v[n] > lower[n] || (fault == 6 && v[n] == lower[n])) && used < room)
        list[used++] = n + first;
    ends[1] = used + (fault == 7 && used < room);
    return true;
  }
};

// Makes two lists, each with room for every neuron.
class Sort : public Vertex {
public:
  Input<Vector<float>> v;
  Output<Vector<float>> fired, near;
  Output<int> numFired, numNear;
  unsigned fault;

  bool compute() {
    int a = 0, b = 0;
    for (unsigned n = 0; n < v.size(); ++n) {
      if (v[n] > 1)
        fired[a++] = n;
      if (v[n] > 0.9f && (v[n] <= 1 || fault == 1))
        near[b++] = n + (fault == 2 ? 0.5f : 0);
    }
    *numFired = a;
    *numNear = b;
    return true;
  }
};

// Sorts a whole batch. A sample's two lists lie side by side, and so do their lengths.
class SortBatch : public Vertex {
public:
  Input<Vector<float>> v;
  Output<Vector<unsigned>> lists, lengths;
  unsigned batch, fault;

  bool compute() {
    const unsigned size = v.size() / batch;
    for (unsigned b = 0; b < batch; ++b) {
      unsigned used[2] = {0, 0};
      for (unsigned n = 0; n < size; ++n) {
        const float potential = v[b * size + n];
        const unsigned k = potential <= 1;
        if (potential > 0.5f)
          lists[(fault == 1 ? k * batch + b : 2 * b + k) * size + used[k]++] = n;
      }
      lengths[2 * b] = used[0];
      lengths[2 * b + 1] = used[1] + (fault == 2 ? used[0] : 0);
    }
    return true;
  }
};

// Each worker lists its own share of the neurons.
class Share : public MultiVertex {
public:
  Input<Vector<unsigned>> fired;
  Output<Vector<unsigned>> parts, lengths;
  unsigned pitch, fault;

  bool compute(unsigned worker) {
    unsigned used = 0;
    for (unsigned n = fault == 1 ? 0 : worker; n < fired.size(); n += numWorkers())
      if (fired[n])
        parts[worker * pitch + used++] = n;
    lengths[worker] = used;
    return true;
  }
};

class Merge : public Vertex {
public:
  Vector<Input<Vector<unsigned>>> parts;
  Input<Vector<unsigned>> lengths;
  Output<Vector<unsigned>> list;
  Output<unsigned> length;
  unsigned fault;

  bool compute() {
    unsigned used = 0;
    for (unsigned p = 0; p < parts.size(); ++p)
      for (unsigned k = 0; k < lengths[fault == 1 ? 0 : p] && used < list.size(); ++k)
        list[used++] = parts[p][k];
    *length = used;
    return true;
  }
};

template <typename T> class Step : public Vertex {
public:
  Input<Vector<T>> rows, decay;
  Input<Vector<unsigned>> list, ends;
  InOut<Vector<T>> v;
  Output<Vector<T>> drive;
  unsigned fault;

  bool compute() {
    const unsigned size = v.size();
    for (unsigned n = 0; n < size; ++n) {
      float sum = 0;
      for (unsigned k = 0; k < ends[fault == 1]; ++k) {
        sum += float(rows[(fault == 2 ? list[k] % 256 : list[k]) * size + n]);
        sum = fault == 3 ? float(half(sum)) : sum;
      }
      const float before = v[n], beta = decay[n];
      const bool reset = fault == 4 ? before >= 1 : before > 1;
      drive[n] = T(sum);
      v[n] = T((reset ? 0 : beta * before) + (fault == 5 ? beta : 1 - beta) * sum);
    }
    return true;
  }
};

// The gradients at the slots and at the weights, for a whole batch.
class Back : public Vertex {
public:
  Input<Vector<float>> weights, delta;
  Input<Vector<unsigned>> lists, spikes, listed;
  Output<Vector<float>> slots;
  InOut<Vector<float>> sums;
  unsigned neurons, inputs, capacity, fault;

  bool compute() {
    for (unsigned b = 0; b < spikes.size(); ++b)
      for (unsigned k = 0; k < listed[b]; ++k) {
        float sum = 0;
        for (unsigned n = 0; n < neurons; ++n) {
          const unsigned at = n * inputs + lists[b * capacity + k];
          const float d = delta[b * neurons + n];
          sum += d * weights[fault == 1 ? at % inputs : at];
          if (k < spikes[b] || fault == 2)
            sums[at] = d + (fault == 3 && b == 0 ? 0 : sums[at]);
        }
        if (k < spikes[b] || fault != 4)
          slots[b * capacity + k] = sum;
      }
    return true;
  }
};

class Surrogate : public Vertex {
public:
  Input<Vector<float>> v, arriving;
  Input<Vector<unsigned>> list;
  Input<unsigned> end;
  InOut<Vector<float>> gradient;
  Input<float> threshold;
  float slope;
  unsigned first, last, fault;

  bool compute() {
    for (unsigned k = 0; k < end; ++k) {
      if (list[k] < first || list[k] >= last)
        continue;
      const unsigned n = list[k] - first;
      const float e = v[n] - threshold, base = 1 + slope * (e < 0 ? -e : e);
      gradient[n] += arriving[fault == 1 ? 0 : k] / (fault == 2 ? base : base * base);
    }
    return true;
  }
};

// It counts on the host to clear `dense`.
class Scatter : public Vertex {
public:
  Input<Vector<unsigned>> list;
  Input<unsigned> length;
  Output<Vector<float>> dense;

  bool compute() {
    for (unsigned k = 0; k < length; ++k)
      dense[list[k]] = 1;
    return true;
  }
};
