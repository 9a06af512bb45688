import numpy as np
import pytest
import torch
from support.scans import PROBLEMS, Problem, assert_close

from lfrt.errors import LfrtError
from lfrt.kernels import scan_triton_torch
from lfrt.kernels.scan_definition import scan_by_definition
from lfrt.kernels.scan_order import ScanOrder, token_table
from lfrt.kernels.scan_torch import selective_scan

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
every_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


def tensors(problem, dtype=torch.float32, device="cpu"):
    return [torch.tensor(each, dtype=dtype, device=device, requires_grad=True) for each in problem.operands()]


def exact_gradients(problem):
    operands = tensors(problem, torch.float64)
    y = scan_by_definition(*operands, problem.order)
    upstream = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    return upstream, torch.autograd.grad(y, operands, upstream)


def check_gradients(found, expected):
    for each, exact in zip(found, expected, strict=True):
        assert_close(each.cpu(), exact, 1e-4)


@every_problem
def test_the_definition(problem):
    y = selective_scan(*tensors(problem, torch.float64), problem.order)
    assert_close(y.detach(), problem.by_loop(problem.operands()), 1e-12)


@every_problem
def test_numba(problem):
    operands, (upstream, expected) = tensors(problem), exact_gradients(problem)
    y = selective_scan(*operands, problem.order)
    assert_close(y.detach(), problem.by_loop(problem.operands()))
    check_gradients(torch.autograd.grad(y, operands, upstream), expected)


@every_problem
def test_triton(problem):
    pytest.importorskip("triton")
    operands, (upstream, expected) = tensors(problem, device=TRITON_DEVICE), exact_gradients(problem)
    y = scan_triton_torch.scan_forward(operands, problem.order, multiprocessors=8)
    assert_close(y.cpu(), problem.by_loop(problem.operands()))
    check_gradients(scan_triton_torch.scan_backward(operands, problem.order, upstream.to(TRITON_DEVICE), 8), expected)


def test_a_long_memory_does_not_drift():
    problem = Problem(("hwuv",), (5, 5, 32, 32), channels=16, bias=-7, rate=0.1)
    y = selective_scan(*tensors(problem), problem.order)
    assert_close(y.detach(), problem.by_loop(problem.operands()), 1e-4)


def test_half_operands_sum_past_the_half_range():
    problem = Problem(bias=3)
    operands = problem.operands(np.float16)
    operands[0] *= 10_000
    y = selective_scan(*map(torch.tensor, operands), problem.order)
    assert y.abs().max() > 65504
    assert_close(y, problem.by_loop(operands))


@pytest.mark.parametrize("operand", range(7))
def test_nan_is_not_swallowed(operand):
    operands = Problem().operands()
    operands[operand].flat[0] = np.nan
    assert selective_scan(*map(torch.tensor, operands), Problem().order).isnan().any()


@pytest.mark.parametrize("device", sorted({"cpu", TRITON_DEVICE}))
def test_opcheck(device):
    problem = Problem(batch=3)
    order = problem.order
    arguments = (*tensors(problem, device=device), list(order.sizes), list(order.strides), order.length)
    assert set(torch.library.opcheck(torch.ops.lfrt.selective_scan, arguments).values()) == {"SUCCESS"}


def test_a_wrong_shape_is_named():
    operands = tensors(Problem())
    operands[4] = operands[4][:, :3]
    with pytest.raises(LfrtError, match=r"dt_bias has shape \(2, 3\); expected \(2, 5\)"):
        selective_scan(*operands, Problem().order)


@pytest.mark.parametrize(
    "order",
    [
        ScanOrder((1, 1, 2, 3), (6, 6, 4, 1), 6),
        ScanOrder((1, 1, 2, 3), (6, 6, 3, 1), 4),
        ScanOrder((1, 1, 2, 3, 1, 1, 2, 2), (6, 6, 3, 1, 4, 4, 2, 1), 2),
        ScanOrder((2, 3), (3, 1), 6),
    ],
)
def test_an_order_that_would_stray_is_refused(order):
    with pytest.raises(LfrtError, match="every token once"):
        token_table(order)
