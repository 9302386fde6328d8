// Comes before a codelet's source in the file that is compiled.
#include <poplar/Vertex.hpp>

#ifdef __IPU__
#ifndef __IPU_ARCH_VERSION__
#define __IPU_ARCH_VERSION__ 2
#endif
#include <ipu_builtins.h>
#endif
