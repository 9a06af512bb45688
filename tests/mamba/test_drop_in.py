import pytest
import torch
from mamba_reference import reference_functions
from support.scans import assert_close
from torch.nn import functional

from lfrt.errors import LfrtError
from lfrt.mamba import Mamba, selective_scan_fn
from lfrt.mamba.stand_ins import mamba_stand_ins

CASES = {
    "plain": {},
    "groups": {"groups": 3},
    "skip and gate": {"D": True, "z": True},
    "bias and softplus": {"groups": 2, "delta_bias": True, "delta_softplus": True},
    "bias alone": {"delta_bias": True},
    "last state": {"groups": 2, "z": True, "delta_bias": True, "delta_softplus": True, "return_last_state": True},
}


@pytest.fixture(scope="module")
def upstream():
    return reference_functions() or pytest.skip("needs mamba-ssm")


def arguments(groups=0, device="cpu", **options):
    torch.manual_seed(0)
    grouped = (2, groups, 4, 9) if groups else (2, 4, 9)
    tensors = {"u": torch.randn(2, 6, 9), "delta": torch.rand(2, 6, 9), "A": -torch.rand(6, 4)}
    tensors |= {"B": torch.randn(grouped), "C": torch.randn(grouped)}
    optional = {"D": torch.randn(6), "z": torch.randn(2, 6, 9), "delta_bias": torch.rand(6)}
    tensors |= {name: value for name, value in optional.items() if name in options}
    return options | {name: value.to(device).requires_grad_() for name, value in tensors.items()}


def check_against(reference, given):
    tensors, results = [value for value in given.values() if isinstance(value, torch.Tensor)], []
    for function in (selective_scan_fn, reference):
        outputs = function(**given)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        results.append([*outputs, *torch.autograd.grad(outputs[0].square().sum(), tensors)])
    for found, expected in zip(*results, strict=True):
        assert_close(found.detach().cpu(), expected.detach().cpu(), 1e-4)


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_match_mamba_ssms_reference(upstream, case):
    check_against(upstream["selective_scan_ref"], arguments(**CASES[case]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", CASES)
def test_and_its_cuda_kernel(case):
    pytest.importorskip("selective_scan_cuda")
    kernel = pytest.importorskip("mamba_ssm.ops.selective_scan_interface").selective_scan_fn
    check_against(kernel, arguments(device="cuda", **CASES[case]))


def test_the_mamba_layer_matches_the_reference_block(upstream):
    layer, x = Mamba(8, d_state=4), torch.randn(2, 7, 8)
    upstream["selective_scan_fn"] = upstream["selective_scan_ref"]
    upstream["causal_conv1d_fn"] = lambda x, *_, **__: functional.silu(layer.conv1d(x)[..., :7])
    weights = [layer.conv1d.weight, layer.conv1d.bias, layer.x_proj.weight, layer.dt_proj.weight, layer.out_proj.weight]
    expected = upstream["mamba_inner_ref"](
        layer.in_proj(x).mT, *weights, None, -layer.A_log.exp(), D=layer.D, delta_bias=layer.dt_proj.bias
    )
    assert_close(layer(x).detach(), expected.detach())


def test_a_step_of_zero_keeps_the_state():
    ones = torch.ones(1, 1, 3)
    y = selective_scan_fn(ones, torch.tensor([[[1.0, 0, 0]]]), -ones[0, :, :1], ones, ones)
    assert_close(y, ones)


@pytest.mark.parametrize(
    ("change", "message"), [({"A": torch.ones(6, 4) * 1j}, "A is complex"), ({"B": torch.ones(6, 4)}, "both must vary")]
)
def test_what_is_unsupported_is_named(change, message):
    with pytest.raises(LfrtError, match=message):
        selective_scan_fn(**arguments() | change)


def test_the_cuda_extensions_entry_points_match_the_reference(upstream):
    given = arguments(groups=2, D=True, z=True, delta_bias=True, delta_softplus=True)
    u, delta, a, b, c, d, z, bias = (given[name] for name in ("u", "delta", "A", "B", "C", "D", "z", "delta_bias"))
    gated, ungated = (upstream["selective_scan_ref"](**given | {"z": gate}) for gate in (z, None))
    with mamba_stand_ins():
        import selective_scan_cuda
        import selective_scan_cuda_core
        import selective_scan_cuda_oflex

    assert torch.allclose(selective_scan_cuda.fwd(u, delta, a, b, c, d, z, bias, True)[2], gated, atol=1e-4)
    assert torch.allclose(selective_scan_cuda_core.fwd(u, delta, a, b, c, d, bias, True, 1)[0], ungated, atol=1e-4)
    half = [each.half() for each in (u, delta, b, c)]
    wide = selective_scan_cuda_oflex.fwd(*half[:2], a, *half[2:], d, bias, True, 1, True)[0]
    assert wide.dtype == torch.float32 and torch.allclose(wide, ungated, atol=0.05)
