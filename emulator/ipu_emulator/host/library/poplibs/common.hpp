// What the PopLibs functions share. Their vertices are in include/ipu_emulator/poplibs.hpp.
#pragma once

#include "../record.hpp"

#include <ipu_emulator/poplibs.hpp>

namespace poplibs {

using namespace poplar;
using detail::describe;
using detail::product;
using detail::Shape;
using detail::text;
using program::Sequence;
using std::size_t;
using std::string;

constexpr size_t SHARE = 4096; // elements that one vertex is given, where there is a choice

template <typename... Parts> [[noreturn]] void refuse(const DebugContext &at, const Parts &...parts) {
  detail::refuse<poputil::poplibs_error>(parts..., " (at ", at.at.file, ":", at.at.line, ")");
}

// Adds vertices of one class, which `definition` gives from its bases onwards.
class Builder {
public:
  Builder(Graph &graph, const ComputeSet &set, const string &definition, const DebugContext &debug);
  // On a tile of the top-level graph, or by default on each of this graph's tiles in turn.
  VertexRef add(ArrayRef<Graph::ConnectionDesc> fields, std::optional<unsigned> tile = {});

  Graph top;

private:
  Graph &graph;
  ComputeSet set;
  string name;
  SourceLocation at;
};

ComputeSet addStep(Graph &, Sequence &, const DebugContext &, const char *name);
std::vector<Interval> pieces(size_t count, size_t most);
Tensor addLinear(Graph &, const Type &, const Shape &, const DebugContext &);
Tensor cloneMapped(Graph &, const Type &, const Tensor &, const DebugContext &);
// The tensor, or a copy of it if it shares a variable with one that is about to be written.
Tensor apartFrom(const Tensor &written, Graph &, const Tensor &, Sequence &, const DebugContext &);

} // namespace poplibs
