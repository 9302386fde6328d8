// libc++ keeps std::sort of plain numbers in its shared library, which codelets are not linked
// with. This wraps its header and supplies that function, as a heap sort.
#pragma once

#include_next <__algorithm/sort.h>

_LIBCPP_BEGIN_NAMESPACE_STD

template <class _Less, class _Pointer> void __sort(_Pointer __first, _Pointer __last, _Less) {
  for (auto __size = __last - __first, __top = __size / 2; __size > 1;) {
    if (__top)
      --__top;
    else
      swap(__first[0], __first[--__size]);
    for (auto __at = __top, __child = 2 * __at + 1; __child < __size; __child = 2 * __at + 1) {
      __child += __child + 1 < __size && __first[__child] < __first[__child + 1];
      if (!(__first[__at] < __first[__child]))
        break;
      swap(__first[__at], __first[__child]);
      __at = __child;
    }
  }
}

#define IPU_EMULATOR_SORT(_Tp)                                                                     \
  template void __sort<__less<_Tp> &, _Tp *>(_Tp *, _Tp *, __less<_Tp> &);
#define IPU_EMULATOR_SORT_BOTH(_Tp) IPU_EMULATOR_SORT(signed _Tp) IPU_EMULATOR_SORT(unsigned _Tp)
IPU_EMULATOR_SORT(float)
IPU_EMULATOR_SORT(double)
IPU_EMULATOR_SORT(char)
IPU_EMULATOR_SORT_BOTH(char)
IPU_EMULATOR_SORT_BOTH(short)
IPU_EMULATOR_SORT_BOTH(int)
IPU_EMULATOR_SORT_BOTH(long)
IPU_EMULATOR_SORT_BOTH(long long)
#undef IPU_EMULATOR_SORT_BOTH
#undef IPU_EMULATOR_SORT

_LIBCPP_END_NAMESPACE_STD
