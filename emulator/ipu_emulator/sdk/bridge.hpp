// Replays a graph's serial form (see serial.py) on Poplar's host API.
// docs/sdk.md lists a call site in Graphcore's source for each Poplar call.
#pragma once

#include <poplar/Graph.hpp>
#include <poplar/Program.hpp>

#include <cstdint>
#include <cstring>
#include <istream>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace ipu_bridge {

inline char byteAt(const std::string &hex, std::size_t k) {
  auto digit = [](char c) { return c <= '9' ? c - '0' : (c | 32) - 'a' + 10; };
  return static_cast<char>(digit(hex.at(k)) * 16 + digit(hex.at(k + 1)));
}

inline std::string unquote(const std::string &word) {
  std::string text;
  for (std::size_t k = 0; k < word.size(); k += word[k] == '%' ? 3 : 1)
    text += word[k] == '%' ? byteAt(word, k + 1) : word[k];
  return text;
}

// The first two records. They are read apart from the rest, to choose a device.
struct Header {
  unsigned ipus = 0, tilesPerIpu = 0, workers = 0, bytesPerTile = 0;

  explicit Header(std::istream &in) {
    std::string format, version, target;
    in >> format >> version >> target >> ipus >> tilesPerIpu >> workers >> bytesPerTile;
    if (!in || format != "ipu-graph" || version != "1" || target != "target" || !tilesPerIpu)
      throw std::runtime_error("this is not version 1 of the serial form of a graph");
  }
};

class Replay {
public:
  // Host handles, in order. The caller connects them, to the host or to its own tensors.
  std::vector<poplar::Tensor> writes, reads;
  std::vector<poplar::program::Program> programs;

  Replay(poplar::Graph &graph, const Header &header, std::istream &in)
      : graph(graph), header(header), in(in) {
    if (graph.getTarget().getNumWorkerContexts() != header.workers)
      throw std::runtime_error("the graph is laid out for another number of workers a tile");
    for (std::string kind = word(); kind != "programs"; kind = word())
      if (!storage(kind) && !view(kind) && !compute(kind) && !field(kind) && !control(kind))
        throw std::runtime_error("the graph has an unknown record: " + kind);
    for (std::size_t step : list())
      programs.push_back(steps.at(step));
  }

private:
  struct Half {
    std::uint16_t bits;
  };
  template <typename T> static constexpr bool isHalf = std::is_same<T, Half>::value;

  poplar::Graph &graph;
  const Header header;
  std::istream &in;
  std::vector<std::pair<std::string, std::string>> sources; // path and flags, not yet compiled
  std::vector<poplar::Tensor> tensors;
  std::vector<poplar::ComputeSet> computeSets;
  std::vector<poplar::program::Program> steps;
  poplar::VertexRef vertex;

  std::string word() {
    std::string text;
    if (!(in >> text))
      throw std::runtime_error("the graph is cut short");
    return text;
  }
  std::string text() { return unquote(word()); }
  std::size_t number() { return std::stoull(word()); }
  poplar::Tensor tensor() { return tensors.at(number()); }
  std::vector<std::size_t> list(std::size_t width = 1) {
    std::vector<std::size_t> items(number() * width);
    for (std::size_t &item : items)
      item = number();
    return items;
  }

  // A graph's tile on this device, which may have more tiles or, under PopART, fewer.
  unsigned tile(std::size_t number) const {
    const poplar::Target &target = graph.getTarget();
    const unsigned size = target.getTilesPerIPU();
    return (number / header.tilesPerIpu * size + number % header.tilesPerIpu % size) %
           target.getNumTiles();
  }

  // Calls use(Poplar's type, a value of the host's type) for a type's name.
  template <typename Use> static void withType(const std::string &name, Use use) {
    if (name == "float") use(poplar::FLOAT, 0.f);
    else if (name == "half") use(poplar::HALF, Half{});
    else if (name == "int") use(poplar::INT, 0);
    else if (name == "unsigned") use(poplar::UNSIGNED_INT, 0u);
    else if (name == "short") use(poplar::SHORT, short{});
    else if (name == "unsigned_short") use(poplar::UNSIGNED_SHORT, static_cast<unsigned short>(0));
    else if (name == "char") use(poplar::CHAR, char{});
    else if (name == "signed_char") use(poplar::SIGNED_CHAR, static_cast<signed char>(0));
    else if (name == "unsigned_char") use(poplar::UNSIGNED_CHAR, static_cast<unsigned char>(0));
    else if (name == "long_long") use(poplar::LONGLONG, 0ll);
    else if (name == "unsigned_long_long") use(poplar::UNSIGNED_LONGLONG, 0ull);
    else if (name == "bool") use(poplar::BOOL, false);
    else throw std::runtime_error("the graph has an unknown type: " + name);
  }

  // A DATA word. A single value is repeated `count` times. Halves are held as their bits.
  template <typename T> struct Data {
    using Value = std::conditional_t<isHalf<T>, std::uint16_t, T>;
    std::size_t size;
    std::unique_ptr<Value[]> values;

    Data(const std::string &hex, std::size_t count) {
      std::string bytes;
      for (std::size_t k = 1; k < hex.size(); k += 2)
        bytes += byteAt(hex, k);
      const std::size_t given = bytes.size() / sizeof(Value);
      size = given == 1 ? count : given;
      values.reset(new Value[size]);
      for (std::size_t k = 0; k < size; ++k)
        std::memcpy(&values[k], &bytes[k % given * sizeof(Value)], sizeof(Value));
    }
    poplar::ArrayRef<Value> array() const { return poplar::ArrayRef<Value>(values.get(), size); }
  };

  template <typename T, typename Place, typename Values> void set(Place place, Values values) {
    if constexpr (isHalf<T>)
      graph.setInitialValueHalf(place, values);
    else
      graph.setInitialValue(place, values);
  }

  std::vector<std::string> types; // of each tensor
  void keep(const poplar::Tensor &made, std::string type) {
    tensors.push_back(made);
    types.push_back(type);
  }

  bool storage(const std::string &kind) {
    if (kind == "variable" || kind == "constant") {
      const std::string type = word(), name = text();
      const std::vector<std::size_t> shape = list();
      withType(type, [&](const poplar::Type &element, auto zero) {
        using T = decltype(zero);
        if (kind == "variable")
          return keep(graph.addVariable(element, shape, name), type);
        const Data<T> data(word(), 1);
        if constexpr (isHalf<T>) {
          const std::uint16_t *bits = data.values.get();
          keep(graph.addConstantHalf(element, shape, bits, name), type);
        } else {
          keep(graph.addConstant(element, shape, data.array(), name), type);
        }
      });
    } else if (kind == "initial") {
      const std::size_t which = number();
      const poplar::Tensor flat = tensors.at(which).flatten();
      withType(types[which], [&](const poplar::Type &, auto zero) {
        using T = decltype(zero);
        this->set<T>(flat, Data<T>(word(), flat.numElements()).array());
      });
    } else if (kind == "map") {
      const poplar::Tensor flat = tensor().flatten();
      const std::vector<std::size_t> parts = list(3);
      for (std::size_t k = 0; k < parts.size(); k += 3)
        graph.setTileMapping(flat.slice(parts[k], parts[k + 1]), tile(parts[k + 2]));
    } else if (kind == "host_write" || kind == "host_read") {
      word();
      (kind == "host_write" ? writes : reads).push_back(tensor());
    } else {
      return false;
    }
    return true;
  }

  bool view(const std::string &kind) {
    const bool along = kind == "slice" || kind == "subsample" || kind == "broadcast";
    if (!along && kind != "reshape" && kind != "transpose" && kind != "concat")
      return false;
    const std::size_t first = number();
    const std::vector<std::size_t> n = list();
    if (kind == "concat") {
      std::vector<poplar::Tensor> parts;
      for (std::size_t part : n)
        parts.push_back(tensors.at(part));
      keep(poplar::concat(parts, first), types.at(n.at(0)));
      return true;
    }
    const poplar::Tensor t = tensors.at(first);
    keep(kind == "slice"       ? t.slice(n.at(0), n.at(1), n.at(2))
         : kind == "subsample" ? t.subSample(n.at(0), n.at(1))
         : kind == "broadcast" ? t.broadcast(n.at(0), n.at(1))
         : kind == "reshape"   ? t.reshape(n)
                               : t.dimShuffle(std::vector<unsigned>(n.begin(), n.end())),
         types[first]);
    return true;
  }

  // popc has -D, -I, -O, -g, -W and --target of its own. Any other word goes to clang after -X.
  std::string flags() {
    std::string all = "-O3", last;
    for (std::size_t count = number(); count > 0; --count) {
      const std::string flag = text();
      bool own = last == "-D" || last == "-I" || last == "--target" || last == "-X";
      for (const char *start : {"-D", "-I", "-O", "-g", "-W", "-X", "--target"})
        own |= flag.rfind(start, 0) == 0;
      all += (own ? " " : " -X ") + flag;
      last = flag;
    }
    return all;
  }

  bool compute(const std::string &kind) {
    if (kind == "codelets") {
      const std::string path = text();
      sources.emplace_back(path, flags());
    } else if (kind == "compute_set") {
      computeSets.push_back(graph.addComputeSet(text()));
    } else if (kind == "vertex") {
      const poplar::ComputeSet computeSet = computeSets.at(number());
      const std::string name = text();
      // Under PopART many replays share a graph, which may have the class already.
      for (; !sources.empty() && !graph.hasCodelet(name); sources.erase(sources.begin()))
        graph.addCodelets(sources[0].first, poplar::CodeletFileType::Auto, sources[0].second);
      vertex = graph.addVertex(computeSet, name);
      graph.setTileMapping(vertex, tile(number()));
      graph.setPerfEstimate(vertex, number());
    } else {
      return false;
    }
    return true;
  }

  bool field(const std::string &kind) {
    if (kind == "scalar" || kind == "vector") {
      const std::string name = text();
      const poplar::Tensor flat = tensor().flatten();
      const std::size_t begin = number();
      graph.connect(vertex[name], kind == "scalar" ? flat[begin] : flat.slice(begin, number()));
    } else if (kind == "scalars" || kind == "rows") {
      const std::string name = text();
      const poplar::Tensor flat = tensor().flatten();
      const std::size_t width = kind == "rows" ? 2 : 1;
      const std::vector<std::size_t> n = list(width);
      graph.setFieldSize(vertex[name], n.size() / width);
      for (std::size_t k = 0; k < n.size(); k += width)
        graph.connect(vertex[name][k / width],
                      width == 1 ? flat[n[k]] : flat.slice(n[k], n[k + 1]));
    } else if (kind == "value" || kind == "array" || kind == "values") {
      const std::string name = text();
      withType(word(), [&](const poplar::Type &, auto zero) {
        using T = decltype(zero);
        const Data<T> data(word(), 1);
        if (kind == "value")
          this->set<T>(vertex[name], data.values[0]);
        else
          this->set<T>(vertex[name], data.array());
      });
    } else {
      return false;
    }
    return true;
  }

  bool control(const std::string &kind) {
    using namespace poplar::program;
    if (kind == "copy") {
      const poplar::Tensor source = tensor().flatten();
      steps.push_back(Copy(source, tensor().flatten()));
    } else if (kind == "execute") {
      steps.push_back(Execute(computeSets.at(number())));
    } else if (kind == "repeat") {
      const unsigned count = number();
      steps.push_back(Repeat(count, steps.at(number())));
    } else if (kind == "sequence") {
      Sequence sequence;
      for (std::size_t step : list())
        sequence.add(steps.at(step));
      steps.push_back(sequence);
    } else {
      return false;
    }
    return true;
  }
};

} // namespace ipu_bridge
