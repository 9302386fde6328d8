#include "link.hpp"

#include <ipu_emulator/poplibs.hpp>

namespace poplar {

using detail::describe;
using detail::refuse;
using std::size_t;

void detail::Variable::place(size_t begin, size_t end, unsigned tile) {
  for (size_t cut : {begin, end}) {
    auto inside = mapping.lower_bound(cut);
    if (inside != mapping.begin() && (--inside)->second.end > cut) {
      mapping[cut] = inside->second;
      inside->second.end = cut;
    }
  }
  const auto after = mapping.erase(mapping.lower_bound(begin), mapping.lower_bound(end));
  Stretch *before = after == mapping.begin() ? nullptr : &std::prev(after)->second;
  if (before && before->end == begin && before->tile == tile)
    before->end = end;
  else
    mapping.emplace_hint(after, begin, Stretch{end, tile});
}

const Tensor &detail::Record::own(const Tensor &tensor) const {
  if (tensor.owner() != this)
    refuse(describe(tensor), " belongs to another graph");
  return tensor;
}

Graph::Graph(const Target &target, replication_factor replicas)
    : shared(std::make_shared<detail::Record>()), target(target), tiles(target.tiles) {
  if (replicas.count != 1)
    detail::unsupported("a replication_factor other than 1");
  shared->target = target;
  std::iota(tiles.begin(), tiles.end(), 0);
}

detail::Record &Graph::record() const {
  if (!shared)
    refuse("a Graph is used that has no target, or was moved from");
  return *shared;
}

size_t Graph::count(Shape shape) { return detail::product(shape); }

unsigned Graph::topLevelTile(size_t tile) const {
  if (tile >= tiles.size())
    refuse<invalid_tile_mapping>("there is no tile ", tile, " in a graph of ", tiles.size());
  return tiles[tile];
}

Graph Graph::onTiles(std::vector<unsigned> chosen, unsigned tilesPerIPU) const {
  if (chosen.empty())
    refuse("a virtual graph needs a tile");
  Graph part;
  part.shared = shared;
  part.target = target;
  part.target.tiles = chosen.size();
  part.target.tilesPerIPU = tilesPerIPU;
  part.tiles = std::move(chosen);
  return part;
}

Graph Graph::createVirtualGraph(unsigned tilesPerIPU) {
  if (tilesPerIPU > target.tilesPerIPU)
    refuse("createVirtualGraph: an IPU has only ", target.tilesPerIPU, " tiles");
  std::vector<unsigned> chosen;
  for (size_t tile = 0; tile < tiles.size(); ++tile)
    if (tile % target.tilesPerIPU < tilesPerIPU)
      chosen.push_back(tiles[tile]);
  return onTiles(chosen, tilesPerIPU);
}

Graph Graph::createVirtualGraph(unsigned lowerTile, unsigned upperTile) {
  std::vector<unsigned> chosen;
  for (size_t tile = lowerTile; tile < upperTile; ++tile)
    chosen.push_back(topLevelTile(tile));
  return onTiles(chosen, std::min(upperTile - lowerTile, target.tilesPerIPU));
}

Graph Graph::getTopLevelGraph() const {
  Graph top(record().target);
  top.shared = shared;
  return top;
}

static bool addSource(detail::Record &record, const std::string &head, const std::string &flags) {
  std::istringstream words(flags);
  std::string list;
  size_t count = 0;
  for (std::string word; words >> word; ++count)
    list += " " + detail::quote(word);
  const std::string line = detail::text(head, " ", count, list);
  const bool fresh = !std::count(record.codelets.begin(), record.codelets.end(), line);
  if (fresh)
    record.codelets.push_back(line);
  return fresh;
}

bool Graph::addCodelets(Name path, CodeletFileType, Name flags, Name) {
  const std::unique_ptr<char, void (*)(void *)> absolute(realpath(path.c_str(), nullptr), std::free);
  if (!absolute)
    refuse<graph_program_compilation_error>("addCodelets: ", path, ": ", std::strerror(errno));
  return addSource(record(), "codelets " + detail::quote(absolute.get()), flags);
}

void Graph::addCodelets(ArrayRef<std::string> paths, Name flags, Name) {
  for (const std::string &path : paths)
    addCodelets(path, CodeletFileType::Auto, flags);
}

void Graph::addCodelets(std::stringstream &source, Name flags, CodeletFileType, Name) {
  addSource(record(), "source " + detail::quote(source.str() + "\n"), flags);
}

bool Graph::hasCodelet(Name vertex) const {
  if (record().codelets.empty() || vertex.empty())
    return false;
  if (record().found.count(vertex))
    return true;
  detail::Record bare;
  bare.target = record().target;
  bare.codelets = record().codelets;
  if (detail::Link().ask("has " + detail::quote(vertex), detail::write(bare, {})) == "1")
    record().found.insert(vertex);
  return record().found.count(vertex);
}

Tensor Graph::addVariable(const Type &type, Shape shape, Debug debug) {
  if (!type.size)
    refuse<type_error>("addVariable: '", debug.name, "' is given a Type with no value");
  std::deque<detail::Variable> &all = record().variables;
  const std::vector<detail::Run> whole(count(shape) != 0, {all.size(), 0, count(shape)});
  const std::string place = detail::text("variable at ", debug.at.file, ":", debug.at.line);
  all.push_back({debug.name.empty() ? "(" + place + ")" : debug.name, type, shape.cloneAsVector()});
  return Tensor::of(shared.get(), type, whole, shape.cloneAsVector());
}

Tensor Graph::addVariable(const Type &type, Shape shape, VariableMappingMethod method, Debug debug) {
  const Tensor tensor = addVariable(type, shape, debug);
  if (method == VariableMappingMethod::LINEAR)
    poputil::mapTensorLinearly(*this, tensor);
  return tensor;
}

static std::string valuesFor(const detail::Values &values, const Type &type, size_t count) {
  if (values.numbers.size() != 1 && values.numbers.size() != count)
    refuse(values.numbers.size(), " values do not fit a tensor of ", count, " element(s)");
  return detail::encode(values, type);
}

Tensor Graph::constant(const Type &type, Shape shape, const detail::Values &values, Debug debug) {
  const std::string bytes = valuesFor(values, type, count(shape));
  const Tensor tensor = addVariable(type, shape, debug);
  record().variables.back().constant = bytes;
  return tensor;
}

Tensor Graph::clone(const Type &type, const Tensor &original, Debug debug, TensorCloneMethod) {
  Graph top = getTopLevelGraph();
  const Tensor tensor = addVariable(type, original.shape(), debug);
  top.setTileMapping(tensor, top.getTileMapping(original, false));
  return tensor;
}

void Graph::initialise(const Tensor &tensor, const detail::Values &values) {
  const std::string bytes = valuesFor(values, tensor.elementType(), tensor.numElements());
  record().initialValues.emplace_back(record().own(tensor), bytes);
}

void Graph::setTileMapping(const Tensor &tensor, unsigned tile) {
  tile = topLevelTile(tile);
  for (const detail::Run &run : record().own(tensor).runs())
    shared->variables[run.variable].place(run.start, run.start + run.length, tile);
}

void Graph::setTileMapping(const Tensor &tensor, const TileToTensorMapping &mapping) {
  const Tensor flat = tensor.flatten();
  for (unsigned tile = 0; tile < mapping.size(); ++tile)
    for (const Interval &range : mapping[tile])
      setTileMapping(flat.slice(range), tile);
}

Graph::TileToTensorMapping Graph::getTileMapping(const Tensor &tensor, bool *isComplete) const {
  TileToTensorMapping mapping(tiles.size());
  size_t position = 0, found = 0;
  for (const detail::Run &run : record().own(tensor).runs()) {
    const auto &held = shared->variables[run.variable].mapping;
    auto part = held.upper_bound(run.start);
    part = part == held.begin() ? part : std::prev(part);
    for (; part != held.end() && part->first < run.start + run.length; ++part) {
      const size_t low = std::max(part->first, run.start);
      const size_t high = std::min(part->second.end, run.start + run.length);
      const auto tile = std::lower_bound(tiles.begin(), tiles.end(), part->second.tile);
      if (low >= high || tile == tiles.end() || *tile != part->second.tile)
        continue;
      std::vector<Interval> &ranges = mapping[tile - tiles.begin()];
      const size_t begin = position + low - run.start, end = begin + high - low;
      if (!ranges.empty() && ranges.back().end() == begin)
        ranges.back() = {ranges.back().begin(), end};
      else
        ranges.emplace_back(begin, end);
      found += high - low;
    }
    position += run.length;
  }
  if (isComplete)
    *isComplete = found == position;
  return mapping;
}

Graph::TileToTensorMapping Graph::getTileMapping(const Tensor &tensor, bool requireComplete) const {
  bool complete;
  const TileToTensorMapping mapping = getTileMapping(tensor, &complete);
  if (requireComplete && !complete)
    refuse<invalid_tile_mapping>("not all of '", shared->variables[tensor.runs()[0].variable].name,
                                 "', ", describe(tensor), ", is mapped to this graph's tiles");
  return mapping;
}

ComputeSet Graph::addComputeSet(Debug debug) {
  std::vector<std::string> &sets = record().computeSets;
  sets.push_back(debug.name.empty() ? detail::text("set", sets.size()) : debug.name);
  return {shared.get(), unsigned(sets.size() - 1)};
}

VertexRef Graph::addVertex(const ComputeSet &set, Name vertexType,
                           ArrayRef<ConnectionDesc> connections, SourceLocation at) {
  if (set.owner != &record() || vertexType.empty())
    refuse("addVertex takes a compute set of this graph, and the name of a class");
  const VertexRef vertex = {shared->vertices.size()};
  shared->vertices.push_back({set.number, vertexType, at});
  for (const ConnectionDesc &given : connections)
    if (given.values.type.size)
      initialise(vertex[given.field], given.values);
    else if (given.tensor.valid())
      connect(vertex[given.field], given.tensor);
    else
      connect(vertex[given.field], given.rows);
  return vertex;
}

static detail::Vertex &vertexOf(detail::Record &record, size_t number) {
  if (number >= record.vertices.size())
    refuse("a VertexRef is used that is not of this graph");
  return record.vertices[number];
}

void Graph::setTileMapping(VertexRef vertex, unsigned tile) {
  vertexOf(record(), vertex.number).tile = topLevelTile(tile);
}

void Graph::setPerfEstimate(VertexRef vertex, std::uint64_t cycles, std::uint64_t) {
  vertexOf(record(), vertex.number).cycles = cycles;
}

static detail::Field &fieldOf(detail::Record &record, const FieldRef &field) {
  if (field.name.empty())
    refuse<unknown_field>("a field needs a name");
  std::vector<detail::Field> &fields = vertexOf(record, field.vertex).fields;
  for (detail::Field &known : fields)
    if (known.name == field.name)
      return known;
  return fields.emplace_back(detail::Field{field.name});
}

template <typename Error = graph_connection_error>
[[noreturn]] static void refuseField(detail::Record &record, const FieldRef &field, const char *why) {
  refuse<Error>(record.vertices[field.vertex].description(), ": field '", field.name, "' ", why);
}

void Graph::setFieldSize(const FieldRef &field, size_t size) {
  detail::Field &sized = fieldOf(record(), field);
  if (field.row >= 0) // a row's size is that of the tensor that it is connected to
    return;
  sized.hasRows = true;
  sized.edges.resize(size);
}

void Graph::connect(const FieldRef &field, const Tensor &tensor) {
  if (record().own(tensor).rank() > 1 && field.row < 0) {
    std::vector<Tensor> rows;
    for (size_t row = 0; row < tensor.dim(0); ++row)
      rows.push_back(tensor[row]);
    return connect(field, rows);
  }
  detail::Field &edge = fieldOf(record(), field);
  if (field.row < 0) {
    if (edge.hasRows && !edge.edges.empty() && edge.edges[0].valid())
      refuseField(record(), field, "is connected twice");
    edge.edges.resize(edge.hasRows ? 0 : edge.edges.size());
    edge.edges.resize(1);
    edge.hasRows = false;
  } else if (!edge.hasRows || size_t(field.row) >= edge.edges.size()) {
    refuseField<index_error>(record(), field, "has no such row: call setFieldSize first");
  }
  Tensor &place = edge.edges[std::max<std::ptrdiff_t>(field.row, 0)];
  if (place.valid())
    refuseField(record(), field, "is connected twice");
  place = tensor;
}

void Graph::connect(const FieldRef &field, ArrayRef<Tensor> rows) {
  if (field.row >= 0)
    return connect(field, concat(rows));
  setFieldSize(field, rows.size());
  for (size_t row = 0; row < rows.size(); ++row)
    connect(field[row], rows[row]);
}

void Graph::initialise(const FieldRef &field, const detail::Values &values) {
  detail::Field &state = fieldOf(record(), field);
  if (!state.edges.empty() && state.edges[0].valid())
    refuseField(record(), field, "is connected twice");
  if (field.row < 0) {
    state = {field.name, false, {}, values.type, detail::encode(values, values.type)};
    return;
  }
  // One element of a Vector of plain state.
  if (!state.type.size)
    state = {field.name, false, {}, values.type, std::string(state.edges.size() * values.type.size, 0)};
  if (values.numbers.size() != 1 || size_t(field.row + 1) * state.type.size > state.bytes.size())
    refuseField<index_error>(record(), field, "has no such element: call setFieldSize first");
  state.bytes.replace(field.row * state.type.size, state.type.size, detail::encode(values, state.type));
}

template <typename T>
static const T &addHandle(std::map<std::string, T> &handles, const std::string &handle, const T &what) {
  if (handle.empty() || !handles.emplace(handle, what).second)
    refuse("'", handle, "' is not a new name for a handle");
  return what;
}

void Graph::createHostWrite(Name handle, const Tensor &tensor, bool) {
  addHandle(record().hostWrites, handle, record().own(tensor));
}

void Graph::createHostRead(Name handle, const Tensor &tensor, bool) {
  addHandle(record().hostReads, handle, record().own(tensor));
}

DataStream Graph::addHostToDeviceFIFO(Name handle, const Type &type, size_t size,
                                      ReplicatedStreamMode, const OptionFlags &) {
  return {addHandle(record().streams, handle, {handle, type, size, true})};
}

DataStream Graph::addDeviceToHostFIFO(Name handle, const Type &type, size_t size, const OptionFlags &) {
  return {addHandle(record().streams, handle, {handle, type, size, false})};
}

RemoteBuffer Graph::addRemoteBuffer(Name handle, const Type &type, size_t size, size_t repeats, bool,
                                    bool) {
  return addHandle(record().remoteBuffers, handle, {handle, type, size, repeats});
}

void Graph::serialize(std::ostream &out, ArrayRef<program::Program> all, SerializationFormat) const {
  out << detail::write(record(), all);
}

void Graph::outputVertexGraph(std::ostream &, ArrayRef<program::Program>) const {
  detail::unsupported("Graph::outputVertexGraph");
}

void Graph::outputComputeGraph(std::ostream &, ArrayRef<program::Program>) const {
  detail::unsupported("Graph::outputComputeGraph");
}

} // namespace poplar
