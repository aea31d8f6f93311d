"""im2rec against the tool that MXNet 1.9.1 ships."""

import subprocess
import sys

from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.switch.test_im2rec import write_photos


@needs_mxnet
def test_the_same_files(tmp_path):
    write_photos(tmp_path / "photos")
    [tool] = MXNET_PYTHON.parents[1].glob("lib/*/site-packages/mxnet/tools/im2rec.py")
    written = []
    for name, command in dict(theirs=[MXNET_PYTHON, tool], ours=[sys.executable, "-m", "ndgrad", "im2rec"]).items():
        (tmp_path / name).mkdir()
        for flags in "--list --recursive --train-ratio 0.5 --test-ratio 0.25", "--pass-through":
            subprocess.run([*command, tmp_path / name / "a", tmp_path / "photos", *flags.split()], check=True)
        written.append({each.name: each.read_bytes() for each in (tmp_path / name).iterdir()})
    assert len(written[0]) == 9 and written[1] == written[0]
