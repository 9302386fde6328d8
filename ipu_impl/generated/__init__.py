"""Any model on the tiles, through vertices that are printed from its graph."""

from ipu_impl.generated import layer as layer  # it teaches `build` about a ModelCall
