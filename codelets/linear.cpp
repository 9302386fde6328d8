// The recurrent product, its weight gradient, and sums over the batch. All accumulate in float.
#include "lanes.hpp"

namespace snnref {

// Deals out the groups of each of `rows` rows of floats to the workers in turn.
template <typename Function>
SNNREF_INLINE void deal(unsigned rows, unsigned width, unsigned worker, Function function) {
  constexpr unsigned workers = poplar::MultiVertex::numWorkers();
  unsigned turn = 0;
  for (unsigned first = 0; first < width; first += kWidth)
    for (unsigned row = 0; row < rows; ++row) {
      if (turn == worker)
        function(row, Group{first, width - first < kWidth ? width - first : kWidth});
      turn = turn + 1 == workers ? 0 : turn + 1;
    }
}

// out[b, n] = the sum over k of in[b, k] * weights[k, n], skipping the zeros of `in`.
template <typename T> class Product : public poplar::MultiVertex {
public:
  Read<T> in;         // [batch, depth]
  Read<T> weights;    // [depth, width], or [width, depth] if transposed
  Written<float> out; // [batch, width]
  unsigned batch, depth, width;
  bool transposed;

  bool compute(unsigned worker) {
    const unsigned along = transposed ? 1 : width, across = transposed ? depth : 1;
    deal(batch, width, worker, [&](unsigned b, Group group) {
      const T *sample = &in[b * depth], *weight = &weights[group.first * across];
      Floats total = {};
      for (unsigned k = 0, terms = depth; k < terms; ++k) {
        const float factor = static_cast<float>(sample[k]);
        if (factor != 0)
          total += factor * load(weight, {k * along, group.count}, across);
      }
      store(out, group.shifted(b * width), total);
    });
    return true;
  }
};

// total[n, k] += the sum over b of left[b, n] * right[b, k], skipping the zeros of `right`.
template <typename T> class OuterProduct : public poplar::MultiVertex {
public:
  Read<T> left;         // [batch, height]
  Read<T> right;        // [batch, width]
  Updated<float> total; // [height, width]
  unsigned batch, height, width;

  bool compute(unsigned worker) {
    deal(width, height, worker, [&](unsigned k, Group group) {
      Floats sum = {};
      bool any = false;
      for (unsigned b = 0; b < batch; ++b) {
        const float factor = static_cast<float>(right[b * width + k]);
        if (factor != 0) {
          sum += factor * load(left, group.shifted(b * height));
          any = true;
        }
      }
      const Group column = {group.first * width + k, group.count};
      if (any)
        store(total, column, load(total, column, width) + sum, width);
    });
    return true;
  }
};

// out[n] = the sum over r of in[r, n], rounded to T once.
template <typename T> class SumRows : public poplar::MultiVertex {
public:
  Read<float> in; // [rows, out.size()]
  Written<T> out;
  unsigned rows;

  SNNREF_INLINE void sum(Group group) {
    Floats total = {};
    for (unsigned r = 0; r < rows; ++r)
      total += load(in, group.shifted(r * out.size()));
    store(out, group, total);
  }

  bool compute(unsigned worker) {
    const unsigned width = out.size(), aligned = width - width % kGrain;
    for (const Group group : Share(aligned, worker))
      sum(group);
    for (const Group group : Share(width - aligned, worker))
      sum(group.shifted(aligned));
    return true;
  }
};

template class Product<float>;
template class Product<half>;
template class OuterProduct<float>;
template class OuterProduct<half>;
template class SumRows<float>;
template class SumRows<half>;

} // namespace snnref
