// The library is one unit, so that the standard headers are parsed once. It has no global state,
// so a program and its shared libraries may each hold a copy.
#include "basics.cpp"
#include "device.cpp"
#include "engine.cpp"
#include "graph.cpp"
#include "link.cpp"
#include "program.cpp"
#include "tensor.cpp"
#include "writer.cpp"

#include "poplibs/elementwise.cpp"
#include "poplibs/layers.cpp"
#include "poplibs/placing.cpp"
#include "poplibs/random.cpp"
#include "poplibs/reduce.cpp"
#include "poplibs/slices.cpp"
