"""Runs the code of each page from top to bottom. A comment after `print` says what it prints."""

import re
import shutil

import pytest

from tests.core.support import ROOT, run_alone, run_python

pytestmark = pytest.mark.cpu_only
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
NET = "net, x = gluon.nn.Dense(2), nd.ones((4, 3)); net.initialize(); net.hybridize(); net(x)\n"
PHOTO = "photo = np.zeros((300, 300, 3), 'uint8'); from PIL import Image; Image.fromarray(photo).save('photo.jpg')\n"
# What a page takes for granted.
SETTINGS = dict(
    autograd="f = loss = nd.sum",
    contrib=NET + "trainer = gluon.Trainer(net.collect_params(), 'sgd')\n"
    "train_loader = val_loader = gluon.data.DataLoader(gluon.data.ArrayDataset(x, nd.zeros(4)), 2)",
    data=PHOTO + "os.makedirs('photos/cat'); os.link('photo.jpg', 'photos/cat/0.jpg')",
    debugging=NET + "train_one_batch = lambda: net(x)",
    distributed="dataset = gluon.data.SimpleDataset([]); mx.gpu = mx.cpu",
    files=NET + "net.export('model'); w = b = x; content = open('model-0000.params', 'rb').read()",
    gpu="mx.gpu = mx.cpu",
    io=PHOTO + "with mx.recordio.MXRecordIO('train.rec', 'w') as file:\n"
    "    [file.write(mx.recordio.pack_img((0, 1, at, 0), photo)) for at in range(128)]",
    models="os.environ['MXNET_HOME'] = '.'; os.mkdir('models'); net = gluon.model_zoo.vision.resnet18_v2()\n"
    "net.initialize(); net(nd.ones((1, 3, 32, 32))); net.save_parameters('models/resnet18_v2.params')",
)
QUOTING = "extending"  # its code is files of the project


def blocks(name):
    return re.findall(r"```python\n(.*?)```", PAGES[name].read_text("utf-8"), re.S)


@pytest.mark.parametrize("name", [each for each in PAGES if each != QUOTING and blocks(each)])
def test_the_code_runs_and_prints_what_it_says(name, tmp_path):
    code = "\n".join(blocks(name))
    setting = f"from ndgrad import gluon\nos.chdir({str(tmp_path)!r})\n{SETTINGS.get(name, '')}\n"
    printed, said = run_alone(setting + code).splitlines(), re.findall(r"print\(.*  # (.*)", code)
    assert printed[: len(said)] == said


def test_a_new_operator_takes_one_file_and_a_row(tmp_path):
    for folder in "ndgrad", "tests":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    operator, row = blocks("extending")[:2]
    (tmp_path / "ndgrad/_ops/nn/channel_scale.py").write_text(operator)
    (tmp_path / "tests/optable/channel_scale.py").write_text(row)
    chosen = "ChannelScale or channel_scale or has_a_row or has_every_operator"
    done = run_python("-m", "pytest", "-v", "tests/optable", "-k", chosen, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    for name in "second_derivative[ChannelScale", "follow_from_the_first[ChannelScale", "values[npx.channel_scale":
        assert name in done.stdout


def test_the_new_optimizer_steps():
    assert run_alone(blocks("extending")[2] + "print(type(optimizer.create('lion')).__name__)").strip() == "Lion"


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        path = PAGES[name].parent / file if file else PAGES[name]
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file
