#pragma once

#include <poplar/TileConstants.hpp>
#include <poplar/Vertex.hpp>
