"""The commands, run as a user would run them."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from sklearn_sparseaudio import MagnitudeSTFT, load_model, make_sources, save_model
from sklearn_sparseaudio.cli import run
from sklearn_sparseaudio.cli._dataset import Dataset
from sklearn_sparseaudio.cli._separate import file_names
from sklearn_sparseaudio.cli._splits import make_folds

SR = 8000
DATA = make_sources(3, n_clips=4, duration=1, random_state=0)
ODD_LABELS = ["=1+1", "../up\t[red]x", "$\\x$ \x1b[2J:smile:"]


@pytest.fixture
def sparseaudio(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, check its status, and return its output."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        actual = run([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert actual == status, output.err
        return output

    return command


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Both folder layouts, a list with awkward labels, a timeline, a mix, and their models."""
    root = tmp_path_factory.mktemp("audio")
    rows = [["path", "label", "fold"]]
    for index, ((waveform, _), label) in enumerate(zip(DATA.clips, DATA.target, strict=True)):
        (root / "many" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(root / f"many/{label}/{index}.wav", waveform, SR)
        rows.append([f"many/{label}/{index}.wav", ODD_LABELS[index // 4], index % 2])
    with open(root / "odd.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    (root / "single").mkdir()
    single = make_sources(3, n_clips=1, duration=4, random_state=1)
    for (waveform, _), label in zip(single.clips, single.target, strict=True):
        soundfile.write(root / f"single/{label}.flac", waveform, SR)
    bell, engine, hiss = (waveform[: 2 * SR] for waveform, _ in single.clips)
    soundfile.write(root / "timeline.wav", np.concatenate([bell, 0 * bell, hiss]), SR)
    soundfile.write(root / "mix.wav", engine + hiss, SR, "FLOAT")
    soundfile.write(root / "silent.wav", np.zeros(SR), SR)
    for name, data in ("frames", "single"), ("pooled", "many"):
        assert run(["train", str(root / data), "-o", str(root / f"{name}.skops")]) == 0
    assert run(["train", f"{root}/odd.csv", "-o", f"{root}/odd.skops", "--method=frames"]) == 0
    return root


def scores(output, row):
    return [float(cell) for cell in re.search(rf"(?m)^{row} +(.*)", output)[1].split()]


def test_help_and_version_import_nothing_heavy():
    code = (
        "import sys; from sklearn_sparseaudio.cli import run; run(['--version']); run(['--help']);"
        "assert not {'numpy', 'sklearn'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert re.match(rb"(?s)sparseaudio \d+\.\d+.*evaluate.*separate", result.stdout)


def test_evaluate_without_data_says_that_it_is_synthetic(sparseaudio):
    out, err = sparseaudio("evaluate", "--folds=2", "--atoms=20")
    assert re.search("(?s)synthetic.*by recording.*SDR +NNZ +SW +KL +frames +pooled", out)
    assert min(scores(out, "mean")) > 70
    assert "20 atoms per class, magnitudes to the power 0.5" in out
    assert "100%" in err


@pytest.mark.parametrize(
    ("data", "how"),
    [("many", "4 folds by recording"), ("single", "by time blocks"), ("odd.csv", "2 folds of the")],
)
def test_evaluate_says_how_it_splits(sparseaudio, root, data, how):
    out, _ = sparseaudio("evaluate", root / data, "--atoms=20")
    assert how in out
    assert "synthetic" not in out
    assert "\x1b" not in out
    assert min(scores(out, "mean")[-2:]) > 90


def test_random_labels_score_at_chance(sparseaudio):
    """Each recording is recognisable, and is cut into two clips, but says nothing of its label."""
    rng = np.random.default_rng(0)
    rows = ["path,label,group"]
    for group in range(40):
        tones = np.sin(np.arange(SR // 2)[:, None] * rng.uniform(0.1, 3, 4)).mean(axis=1)
        for half, waveform in enumerate(np.split(tones, 2)):
            soundfile.write(f"{group}-{half}.wav", waveform, SR)
            rows.append(f"{group}-{half}.wav,{group % 4},{group}")
    Path("list.csv").write_text("\n".join(rows))
    assert max(scores(sparseaudio("evaluate", "list.csv", "--folds=2").out, "mean")) < 50


def test_time_blocks_share_no_samples_with_training(root, tmp_path):
    shutil.copytree(root / "many", tmp_path, dirs_exist_ok=True)
    (tmp_path / "ramp").mkdir()
    soundfile.write(tmp_path / "ramp/a.wav", np.arange(1, 8 * SR + 1.0), SR, "FLOAT")
    shutil.copy(tmp_path / "ramp/a.wav", tmp_path / "ramp/a copy.wav")
    shutil.copy(tmp_path / "bell/0.wav", tmp_path / "bell/9.wav")
    folds, notes = make_folds(Dataset.load(tmp_path, None), 4)
    assert "By time blocks where a class has only one: ramp." in notes
    tested = []
    for fold in folds:
        train, test = (
            np.concatenate([clip for clip in side.clips if isinstance(clip, np.ndarray)])
            for side in (fold.train, fold.test)
        )
        assert not ((train > test.min() - 480) & (train < test.max() + 480)).any()
        tested += test.tolist()
        names = {Path(getattr(clip, "name", "")).name for clip in fold.test.clips}
        assert ("0.wav" in names) == ("9.wav" in names)
    assert tested == list(range(1, 8 * SR + 1))


def test_a_group_that_spans_listed_folds_does_not_leak(root, tmp_path):
    rows = [
        f"many/{label}/{i}.wav,{label},{i % 2},{max(i, 1)}" for i, label in enumerate(DATA.target)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,fold,group", *rows]))
    folds, notes = make_folds(Dataset.load(tmp_path / "list.csv", None, root=root), 5)
    numbers = [[int(Path(clip.name).stem) for clip in fold.train.clips] for fold in folds]
    assert numbers == [[3, 5, 7, 9, 11], [2, 4, 6, 8, 10]]
    assert "Left out of training" in notes[1]


@pytest.mark.parametrize(
    ("data", "options", "method", "first_step"),
    [
        ("single", [], "frames", "MagnitudeSTFT"),
        ("many", [], "pooled", "MelPatches"),
        ("single", ["--method=pooled"], "pooled", "MelPatches"),
        ("many", ["--rule=kl"], "frames", "MagnitudeSTFT"),
    ],
)
def test_train_picks_a_method_and_says_which(sparseaudio, root, data, options, method, first_step):
    assert f"Method: {method}" in sparseaudio("train", root / data, *options).out
    model = load_model("model.skops")
    assert type(model[0]).__name__ == first_step
    assert model.score(DATA.clips, DATA.target) > 0.9


@pytest.mark.parametrize("model", ["frames.skops", "pooled.skops"])
def test_classify_files_and_folders(sparseaudio, root, model):
    arguments = ["classify", root / model, root / "many", root / "silent.wav"]
    records = json.loads(sparseaudio(*arguments, "--format=json", "-j2").out)
    assert len(records) == 13
    assert [r["label"] for r in records] == [
        *(Path(r["file"]).parent.name for r in records[:-1]),
        None,
    ]
    assert records == json.loads(sparseaudio(*arguments, "--format=json", "-j1").out)
    assert re.search(r"silent\.wav +\(silence\)", sparseaudio(*arguments).out)


@pytest.mark.parametrize("model", ["frames.skops", "pooled.skops"])
def test_one_sound_in_any_format_gets_one_label(sparseaudio, root, model):
    stereo = np.stack([resample_poly(DATA.clips[5][0], 441, 80)] * 2, axis=1)
    for name in "a.WAV", "b é.flac", "雨.ogg", "d.mp3", "e.aiff":
        soundfile.write(name, stereo, 44100)
    soundfile.write("f.wav", stereo, 44100, "PCM_U8")
    records = json.loads(sparseaudio("classify", root / model, ".", "--format=json").out)
    assert [record["label"] for record in records] == ["engine"] * 6


@pytest.mark.parametrize("command", ["evaluate", "train", "classify"])
def test_every_bad_file_is_named(sparseaudio, root, command):
    shutil.copytree(root / "many", "data")
    Path("data/bell/empty.wav").touch()
    Path("data/hiss/memo.m4a").write_text("not audio")
    soundfile.write("data/engine/nan.wav", [0.1, np.nan], SR, "FLOAT")
    model = [root / "frames.skops"] * (command == "classify")
    out, err = sparseaudio(command, *model, "data", status=1)
    assert re.search(r"(?s)empty\.wav: .*nan\.wav: .*memo\.m4a: ", err)
    assert all(line.startswith("error: ") for line in err.splitlines())
    assert out.count(".wav") == (12 if model else 0)


@pytest.mark.parametrize("model", ["frames.skops", "pooled.skops"])
def test_segment_in_every_format(sparseaudio, root, model):
    arguments = ["segment", root / model, root / "timeline.wav"]
    records = json.loads(sparseaudio(*arguments, "--format=json").out)
    assert [record["label"] for record in records] == ["bell", None, "hiss"]
    assert [record["end"] for record in records] == pytest.approx([2, 4, 6], abs=0.3)
    assert "(silence)" in sparseaudio(*arguments).out
    assert not sparseaudio(*arguments, "-o", "a.csv", "--picture", "a.png").out
    assert Path("a.csv").read_text().startswith("start,end,label,score\n0.000,")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    sparseaudio(*arguments, "-o", "a.txt")
    assert Path("a.txt").read_text().endswith("\t6.000000\thiss\n")


def test_separate_writes_parts_that_sum_to_the_mix(sparseaudio, root):
    arguments = ["separate", root / "frames.skops", root / "mix.wav"]
    sparseaudio(*arguments, "-o", "new/parts", "-s", "engine", "-s", "hiss")
    parts = {path.name: soundfile.read(path)[0] for path in Path("new/parts").iterdir()}
    assert sorted(parts) == ["mix.engine.wav", "mix.hiss.wav"]
    np.testing.assert_allclose(sum(parts.values()), soundfile.read(root / "mix.wav")[0], atol=1e-5)
    hiss = soundfile.read(root / "single/hiss.flac", 2 * SR)[0]
    assert np.corrcoef(parts["mix.hiss.wav"], hiss)[0, 1] > 0.95


def test_labels_stay_text(sparseaudio, root, tmp_path):
    arguments = ["classify", root / "odd.skops", root / "single"]
    assert [
        r["label"] for r in json.loads(sparseaudio(*arguments, "--format=json").out)
    ] == ODD_LABELS
    shown = ["=1+1", r"../up\t[red]x", r"$\x$ \x1b[2J:smile:"]
    rows = csv.DictReader(io.StringIO(sparseaudio(*arguments, "--format=csv").out))
    assert [row["label"] for row in rows] == ["'=1+1", *shown[1:]]
    assert all(label in sparseaudio(*arguments).out for label in shown)
    arguments = ["segment", root / "odd.skops", root / "single/engine.flac", "--format=audacity"]
    assert sparseaudio(*arguments).out.split("\t")[2:] == [f"{shown[1]}\n"]
    sparseaudio("segment", root / "odd.skops", root / "timeline.wav", "--picture", "a.svg")
    sparseaudio("separate", root / "odd.skops", root / "mix.wav", "-o", "parts")
    assert [path.parent.name for path in tmp_path.rglob("*.wav")] == ["parts"] * 3


def test_file_names_are_distinct_and_short():
    names = file_names("m" * 250, ["a/b", "a_b", "A_B", "a_b.2", "雨" * 200, "雨" * 201, "", ".."])
    assert len({name.casefold() for name in names.values()}) == 8
    assert all(len(name.encode()) < 255 and Path(name).name == name for name in names.values())


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        ("train {}/single", "model.skops"),
        ("classify {0}/frames.skops {0}/mix.wav -o a.csv", "a.csv"),
        ("segment {0}/frames.skops {0}/mix.wav -o a.csv", "a.csv"),
        ("segment {0}/frames.skops {0}/mix.wav --picture a.png", "a.png"),
        ("separate {0}/frames.skops {0}/mix.wav", "mix.hiss.wav"),
    ],
)
def test_nothing_is_overwritten_unasked(sparseaudio, root, arguments, file):
    arguments = [argument.format(root) for argument in arguments.split()]
    Path(file).write_text("precious")
    assert "--force" in sparseaudio(*arguments, status=1).err
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]
    sparseaudio(*arguments, "--force")
    assert Path(file).read_bytes() != b"precious"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("evaluate nowhere", 1, "no folder or file nowhere"),
        ("evaluate {}", 1, "both loose audio files"),
        ("evaluate {}/mix.wav", 1, "one recording"),
        ("evaluate {}/single --folds 50", 1, "too little for 50 time blocks"),
        ("evaluate {}/single --sr 5", 1, "sr must be"),
        ("evaluate one", 1, "single class"),
        ("train quiet", 1, "'silent' holds only silence"),
        ("train {}/single -o no/model.skops", 1, "no folder"),
        ("train {}/single --root x", 1, "need a CSV file"),
        ("classify missing.skops a.wav", 1, "missing.skops: No such file"),
        ("classify {0}/mix.wav {0}/frames.skops", 1, "not a model file"),
        ("classify stft.skops {}/mix.wav", 1, "does not classify audio"),
        ("segment {}/frames.skops missing.wav", 1, "missing.wav: no such file"),
        ("segment {0}/frames.skops {0}/mix.wav --picture a.doc", 1, "suffix"),
        ("separate {0}/frames.skops {0}/mix.wav -s cat", 1, "no class 'cat'"),
        ("separate {0}/pooled.skops {0}/mix.wav", 1, "--method frames"),
        ("classify", 2, "Missing argument"),
        ("train x --method best", 2, "'frames', 'pooled'"),
        ("train {}/single --method pooled --atoms 100", 2, "do not apply to --method pooled"),
        ("evaluate --method pooled --rule kl", 2, "do not apply to --method pooled"),
        ("evaluate --jobs 0", 2, "all cores"),
        ("listen", 2, "No such command"),
    ],
)
def test_errors_take_one_line(sparseaudio, root, arguments, status, cause):
    for folder, names in ("one", ["mix.wav"]), ("quiet", ["mix.wav", "silent.wav"]):
        Path(folder).mkdir()
        for name in names:
            shutil.copy(root / name, folder)
    save_model(MagnitudeSTFT().fit(DATA.clips), "stft.skops")
    out, err = sparseaudio(
        *(argument.format(root) for argument in arguments.split()), status=status
    )
    assert not out
    assert re.fullmatch(f"error: .*{re.escape(cause)}.*\n", err)


def test_evaluate_on_twelve_real_sources(sparseaudio, data_dir):
    arguments = ["evaluate", data_dir / "sources12", "--method=frames"]
    out, _ = sparseaudio(*arguments, "--power=1")
    assert "100 atoms per class, magnitudes to the power 1 (as in the paper)" in out
    assert "by time blocks" in out
    assert scores(out, "mean")[0] > 94.5
