"""A comparison means something only if the peer computes the same."""

from unittest import mock

import pytest
import torch
import torch_peers
from gpu_check import speed_ups
from mamba_reference import reference_functions
from support.networks import small_raslf
from support.scans import assert_close


@pytest.mark.parametrize("form", ["chunked", "reference"])
def test_raslf_on_a_peers_scan(form, monkeypatch):
    monkeypatch.setattr(torch_peers, "_CHUNK", 6)
    scan = torch_peers.chunked()
    if form == "reference":
        functions = reference_functions() or pytest.skip("needs mamba-ssm")
        scan = torch_peers.with_reordering(functions["selective_scan_ref"])
    network, watched = small_raslf(), mock.Mock(wraps=scan)
    tiles = torch.rand(2, 1, 6 * network.config.grid[0], 4 * network.config.grid[1])
    with torch.no_grad():
        expected = network(tiles)
        with torch_peers.with_scan(watched):
            assert_close(network(tiles), expected)
    assert watched.call_count == 3


def test_constants_are_made_once_for_a_cuda_graph():
    network, constants = small_raslf(), torch_peers.KeptConstants()
    tiles = torch.rand(1, 1, 6 * network.config.grid[0], 4 * network.config.grid[1])
    with constants:
        network(tiles)
    with torch.profiler.profile() as profile, constants:
        result = network(tiles)
    assert "aten::lift_fresh" not in {event.name for event in profile.events()}
    assert torch.equal(result, network(tiles))


def test_the_gpu_report_compares_only_what_was_measured():
    report = {
        "scans": {"25 float16": {"ms": 1.0}, "160 float16": {"ms": 1.0}},
        "mamba": {"25 float16": {"ms": 4.0}},
        "paper": {"fp32": 9.0, "fp16 graph": 6.0},
        "torch": {"raslf-x4": {"ms per tile": 3.0}},
        "cuda": {"not run": "needs onnxruntime-gpu"},
    }
    assert list(speed_ups(report).values()) == [4, 3, 2]
    late = {"failed": "it ran out of time", "until then": []}
    assert speed_ups({"scans": late, "mamba": late}) == {}
