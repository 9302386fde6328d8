// Follows a codelet's source in the file that is compiled, to call its vertices. The source's
// macros are still defined here, hence the reserved names.
#include <poplar/Vertex.hpp>

extern "C" volatile unsigned __ipu_worker;

template <typename _Class, typename... _Id> bool __ipu_compute(_Class *__vertex, _Id... __id) {
  if constexpr (__is_same(decltype(__vertex->compute(__id...)), void))
    return __vertex->compute(__id...), true;
  else
    return __vertex->compute(__id...);
}

template <typename _Class> bool __ipu_run(_Class *__vertex, unsigned __id, unsigned __end) {
  constexpr bool __multi = __is_base_of(poplar::MultiVertex, _Class);
  static_assert(__multi || __is_base_of(poplar::Vertex, _Class) ||
                    __is_base_of(poplar::SupervisorVertex, _Class),
                "a vertex must derive from poplar::Vertex or poplar::MultiVertex");
  static_assert(!__is_polymorphic(_Class),
                "a vertex cannot have virtual functions: Poplar runs no constructor");
  if constexpr (__multi) {
#pragma clang loop unroll(disable)
    for (; __id != __end; ++__id) {
      __ipu_worker = __id;
      if (!__ipu_compute(__vertex, __id))
        return false;
    }
    return true;
  } else {
    return __ipu_compute(__vertex);
  }
}
