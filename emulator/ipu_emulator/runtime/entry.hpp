// Follows a codelet's source in the file that is compiled, to call its vertices.
#include <poplar/Vertex.hpp>

extern "C" volatile unsigned __ipu_worker;

namespace __ipu {

template <typename V, typename... Worker> bool compute(V *vertex, Worker... worker) {
  if constexpr (std::is_void<decltype(vertex->compute(worker...))>::value)
    return vertex->compute(worker...), true;
  else
    return vertex->compute(worker...);
}

template <typename V> bool run(V *vertex, unsigned first, unsigned end) {
  constexpr bool multi = std::is_base_of<poplar::MultiVertex, V>::value;
  static_assert(multi || std::is_base_of<poplar::Vertex, V>::value ||
                    std::is_base_of<poplar::SupervisorVertex, V>::value,
                "a vertex must derive from poplar::Vertex or poplar::MultiVertex");
  static_assert(!std::is_polymorphic<V>::value,
                "a vertex cannot have virtual functions: Poplar runs no constructor");
  if constexpr (multi) {
#pragma clang loop unroll(disable)
    for (unsigned worker = first; worker != end; ++worker) {
      __ipu_worker = worker;
      if (!compute(vertex, worker))
        return false;
    }
    return true;
  } else {
    return compute(vertex);
  }
}

} // namespace __ipu
