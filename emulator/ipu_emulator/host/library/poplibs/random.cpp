#include "common.hpp"

poplar::Tensor poprand::uniform(poplar::Graph &graph, const poplar::Tensor *seed,
                                std::uint32_t modifier, const poplar::Tensor &reference,
                                const poplar::Type &type, double low, double high,
                                poplar::program::Sequence &prog, const poplar::DebugContext &debug) {
  using namespace poplibs;
  if (type != FLOAT && type != HALF && type != INT)
    refuse(debug, "uniform gives float, half or int, and not ", type);
  if (!(low <= high) || (type == INT && (low < INT32_MIN || high > INT32_MAX)))
    refuse(debug, "uniform cannot draw ", type, " from ", low, " to ", high);
  if (seed && (seed->elementType() != UNSIGNED_INT || seed->numElements() != 2))
    refuse(debug, "a seed is unsigned int{2}, and not ", describe(*seed));
  const Tensor out = cloneMapped(graph, type, reference, debug), flat = out.flatten();
  const ComputeSet set = addStep(graph, prog, debug, "uniform");
  Builder builder(graph, set, text(": Uniform<", type, "> {}"), debug);
  const Tensor key = seed ? seed->flatten() : Tensor::of(out.owner(), UNSIGNED_INT, {}, {0});
  for (const Interval &part : pieces(out.numElements(), SHARE)) {
    const VertexRef vertex = builder.add(
        {{"seed", key},
         {"out", flat.slice(part)},
         {"stream", seed ? modifier : set.number},
         {"position", part.begin()},
         {"calls", 0}});
    for (const auto &[name, bound] : {std::pair("low", low), std::pair("high", high)})
      if (type == INT)
        graph.setInitialValue(vertex[name], int(bound));
      else
        graph.setInitialValue(vertex[name], bound);
  }
  return out;
}
