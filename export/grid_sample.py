"""GridSample written out as four Gathers, for TensorRT.

Several of its versions compute GridSample wrongly inside deformable attention, and say nothing.
"""

from functools import partial, reduce
from itertools import product

import numpy as np
import onnx
from onnx import NodeProto, TensorProto

from wheatedge.export.graph import Draft, Graph


def without_grid_sample(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Our graphs sample in one way: bilinear, in FP32, corners unaligned, and zeros outside."""
    graph = Graph(proto)
    draft = Draft(graph)
    for node in graph.nodes:
        if node.op_type == "GridSample":
            _write_out(draft, node)
        else:
            draft.nodes.append(node)
    return draft.finish()


def _write_out(draft: Draft, node: NodeProto) -> None:
    add, real = draft.add, partial(np.array, dtype=np.float32)
    level, grid = node.input
    shape = add("Shape", level)
    count, channels, rows, columns = (add("Gather", shape, np.array([at])) for at in range(4))
    # One row for each cell of each image, so that a plain Gather reads all of a cell's channels.
    table_shape = add("Concat", np.array([-1]), channels, axis=0)
    table = add("Reshape", add("Transpose", level, perm=[0, 2, 3, 1]), table_shape)
    images = add("Range", np.array(0), add("Squeeze", count), np.array(1))
    first_rows = add("Mul", add("Unsqueeze", images, np.array([1, 2])), rows)

    def neighbours(axis: int, cells: str) -> list[tuple[str, str]]:
        """The cell on either side of each point along one axis, and its weight."""
        side = add("Cast", cells, to=TensorProto.FLOAT)
        share = add("Add", add("Gather", grid, np.array(axis), axis=3), real(1))
        place = add("Sub", add("Mul", share, add("Mul", side, real(0.5))), real(0.5))
        before, found = add("Floor", place), []
        for cell in (before, add("Add", before, real(1))):
            inside = add("Min", add("Max", cell, real(0)), add("Sub", side, real(1)))
            nearness = add("Sub", real(1), add("Abs", add("Sub", place, cell)))
            weight = add("Where", add("Equal", inside, cell), nearness, real(0))
            found.append((add("Cast", inside, to=TensorProto.INT64), weight))
        return found

    corners = []
    for (x, across), (y, down) in product(neighbours(0, columns), neighbours(1, rows)):
        cell = add("Add", add("Mul", add("Add", first_rows, y), columns), x)
        weight = add("Unsqueeze", add("Mul", across, down), np.array([3]))
        corners.append(add("Mul", add("Gather", table, cell), weight))
    add("Transpose", reduce(partial(add, "Add"), corners), output=node.output[0], perm=[0, 3, 1, 2])
