import numpy as np
import pytest
from support.fusion import Graph


def random_shape(rng, size):
    shape = []
    for _ in range(rng.integers(0, 4)):
        shape.append(int(rng.choice([each for each in range(1, size + 1) if size % each == 0])))
        size //= shape[-1]
    return rng.permutation([*shape, size]).tolist()


def move(graph, x, twin):
    """A random step, in the graph and on an array of the same shape."""
    rng, axis = graph.rng, int(graph.rng.integers(twin.ndim))
    size, given_axis = twin.shape[axis], axis - twin.ndim * int(graph.rng.integers(2))
    match rng.integers(8):
        case 0 | 1:
            shape = random_shape(rng, twin.size)
            return graph.Reshape(x, shape), twin.reshape(shape)
        case 2 | 3:
            order = rng.permutation(twin.ndim).tolist()
            return graph.Transpose(x, perm=order), twin.transpose(order)
        case 4:
            start, end, step = [(size // 3, size + 5, 1), (-1, -(2**62), -1), (0, size, 2), (size // 2, -size - 1, -2)][
                rng.integers(4)
            ]
            return graph.Slice(x, [start], [end], [given_axis], [step]), twin.take(range(size)[start:end:step], axis)
        case 5:
            return graph.Concat(x, graph.Relu(x), axis=given_axis), np.concatenate([twin, twin], axis)
        case 6 if twin.ndim > 1 and size < 5:
            index = int(rng.integers(-size, size))
            return graph.Gather(x, np.int64(index), axis=given_axis), twin.take(index, axis)
    return graph.Add(x, graph.Mul(x, graph.weight(size, *[1] * (twin.ndim - axis - 1)))), twin


@pytest.mark.parametrize("seed", range(60))
def test_any_chain_of_moves(seed):
    graph = Graph(*(shape := [(6, 20, 48), (2, 3, 17, 32), (4, 5, 6)][seed % 3]), seed=seed)
    x, twin, seen = graph.x, np.empty(shape), []
    for _ in range(8):
        x, twin = move(graph, x, twin)
        seen.append(x)
    assert not graph.check(seen[3], x, tolerance=1e-6) & {"Transpose", "Slice", "Gather"}


def test_moves_that_undo_each_other_copy_nothing():
    graph = Graph(3, 4, 5, 16)
    x = graph.Reshape(graph.Transpose(graph.x, perm=[3, 0, 1, 2]), [16, 12, 5])
    assert graph.check(graph.Transpose(graph.Relu(x), perm=[1, 2, 0])) == {"LineProgram"}
