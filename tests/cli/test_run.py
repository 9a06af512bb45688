import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from support.light_fields import command, contents, finished, shifted_views, speckle

import lfrt
from lfrt.batch import Job, run_overlapped

VIEWS = speckle((2, 2, 6, 7, 3))


def test_one_image_keeps_its_layout_unless_told_otherwise(cli, cheap, tmp_path):
    lfrt.write(source := tmp_path / "in.png", VIEWS, layout="lenslet")
    for layout, options in [("lenslet", []), ("mosaic", ["--output-layout", "mosaic"])]:
        output = tmp_path / f"{layout}.png"
        cli("run", source, "-o", output, "-m", "cheap", "--grid", "2x2", "--layout", "lenslet", *options)
        assert np.array_equal(lfrt.read(output, grid=(2, 2), layout=layout), cheap(VIEWS))


def test_a_reversed_axis_is_mended_and_mentioned(cheap, cli, tmp_path, monkeypatch):
    views, said = shifted_views((2, 2), (64, 64), 0.7), []
    monkeypatch.setattr("lfrt.cli.run.say", said.append)
    np.save(tmp_path / "in.npy", views[::-1])
    cli("run", tmp_path / "in.npy", "-o", tmp_path / "a.npy", "-m", "cheap")
    cli("run", tmp_path / "in.npy", "-o", tmp_path / "b.npy", "-m", "cheap", "--no-check-order")
    assert np.array_equal(np.load(tmp_path / "a.npy"), cheap(views)[::-1])
    assert np.array_equal(np.load(tmp_path / "b.npy"), cheap(views[::-1]))
    assert ["runs backwards" in line for line in said] == [True, False, False]


def test_a_folder_goes_on_past_bad_ones_and_resumes(cli, cheap, tmp_path, capsys):
    source, output = tmp_path / "in", tmp_path / "in" / "out"
    for number, name in enumerate(["a", "b.mat", "b.h5", "c.npy", "d.npy", "e.final.npz"]):
        lfrt.write(source / name, VIEWS // (number + 1))
    (source / "c.npy").write_bytes(b"")
    np.save(source / "d.npy", VIEWS * np.nan)
    arguments = ["run", source, "-o", output, "-m", "cheap"]
    assert "2 of 6 light fields failed" in cli(*arguments, fails=True)
    failed = [line for line in capsys.readouterr().err.splitlines() if line.startswith("failed")]
    assert "c.npy: the file is empty" in failed[0] and "d.npy: the light field holds NaN" in failed[1]
    assert "--resume or --overwrite" in cli(*arguments, fails=True)
    for name, divisor in [("c.npy", 4), ("d.npy", 5), ("b.h5", 99)]:
        np.save(source / name, VIEWS // divisor) if "npy" in name else (source / name).write_bytes(b"not read again")
    cli(*arguments, "--resume")
    for number, name in enumerate(["a", "b_mat", "b_h5", "c", "d", "e_final"]):
        assert np.array_equal(lfrt.read(output / name), cheap(VIEWS // (number + 1)))


def test_a_folder_of_mosaics_becomes_a_file_each(cli, cheap, tmp_path):
    for number in range(4):
        lfrt.write(tmp_path / f"in/{number}.png", VIEWS // (number + 1))
    options = ["-m", "cheap", "--grid", "2", "--layout", "mosaic", "--suffix", "h5"]
    cli("run", tmp_path / "in", "-o", tmp_path / "out", *options)
    assert np.array_equal(lfrt.read(tmp_path / "out/3.h5"), cheap(VIEWS // 4))


def test_no_route_leads_over_an_input(cli, cheap, tmp_path):
    lfrt.write(tmp_path / "in/a", VIEWS)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a").symlink_to(tmp_path / "in/a")
    before, single = contents(tmp_path / "in"), ["--grid", "1x1", "--layout", "mosaic"]
    for source, output, options in [("in", "out", []), ("in", "in", []), ("in/a/view_01_01.png", "in/a", single)]:
        message = cli("run", tmp_path / source, "-o", tmp_path / output, "--overwrite", *options, fails=True)
        assert "never overwritten" in message
    assert contents(tmp_path / "in") == before


def test_reading_computing_and_writing_overlap():
    jobs, all_three = [Job(Path(str(number)), Path()) for number in range(3)], threading.Barrier(3, timeout=30)
    written = []

    def meeting_at(number):
        return lambda job, *_: job is jobs[number] and all_three.wait()

    def write(job, _):
        meeting_at(0)(job)
        written.append(job)

    assert not list(run_overlapped(jobs, meeting_at(2), meeting_at(1), write)) and written == jobs


@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_mid_write_leaves_earlier_output_whole(tmp_path, kind):
    lfrt.write(tmp_path / "in.npy", VIEWS)
    lfrt.write(tmp_path / "out", VIEWS)
    prelude = (
        "import os, lfrt.lightfield.view_folder as folder\nwrite = folder.write_png\n"
        "folder.write_png = lambda path, view: "
        f"(write(path, view), '02_01' in path.name and os.kill(os.getpid(), {kind}))"
    )
    run = finished(command("run", tmp_path / "in.npy", "-o", tmp_path / "out", "--overwrite", prelude=prelude))
    assert np.array_equal(lfrt.read(tmp_path / "out"), VIEWS) and run.returncode
    if kind == signal.SIGTERM:
        assert run.stderr.count(b"\n") == 1 and b"terminated" in run.stderr and len(contents(tmp_path / "out")) == 4
