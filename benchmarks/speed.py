"""The headline speeds in float32: beside the peers, beside another commit, and on two threads."""

import argparse
import time
from functools import partial

import librosa
import numpy as np
from sklearn.pipeline import make_pipeline

import sklearn_sparseaudio as sa

from .against import in_turn, parse_options
from .asna_speed import gaps
from .common import matrix_product_rate, print_table
from .peers import frame_mfccs, mu200, mu200_sdr, spams_omp, svm
from .recordings import files, first_fold, music, sources12

PEER_STRIDE = 6  # MU-200 gets every sixth frame.
SHORT_JOB = 0.3  # Seconds.


class Table:
    """Rows that time the working tree, the other commit if there is one, and a peer."""

    def __init__(self, options):
        self.packages, self.rows = options.packages, []
        self.clock = time.process_time if options.cpu_time else time.perf_counter

    def add(self, name, target, make, n, check, peer=None, repeats=5):
        """`make(package)` gives a job on `n` frames. `peer` is a name, a job and its frames."""
        jobs = [make(package) for package in self.packages]
        times, results = in_turn(jobs, repeats, self.clock)
        ours, *other = 1e6 * times / n
        against = [f"{other[0]:.1f}", f"{other[0] / ours:.2f}"] if other else ["", ""]
        row = [name, f"{ours:.1f}", *against, target]
        if peer:
            peer_name, job, n_peer = peer
            theirs = 1e6 * in_turn([job], 3, self.clock)[0][0] / n_peer
            row += [peer_name, f"{theirs:,.0f}", f"{theirs / ours:.2f}"]
        self.rows.append([*row, *[""] * (8 - len(row)), check(*results)])


def fitted(package, X, y, **options):
    dictionary = package.CosineThresholdDictionary()
    return package.SparseSourceClassifier(dictionary, random_state=0, **options).fit(X, y)


def each(function, pairs):
    return [function(*pair) for pair in pairs]


def add_asna(table, X, y, X_test, y_test):
    model = fitted(sa, X, y)
    atoms = model.components_
    owns = {label: atoms[model.atom_classes_ == label] for label in model.classes_}
    for name, target, pairs in [
        ("100 atoms, each dictionary", 1.4, [(X_test, own) for own in owns.values()]),
        ("100 atoms, own class only", "", [(X_test[y_test == k], owns[k]) for k in owns]),
        ("1,200 atoms", 1.7, [(X_test, atoms)]),
    ]:

        def make(package, pairs=pairs):
            coders = [(package.ASNACoder(atoms).fit(frames), frames) for frames, atoms in pairs]
            return partial(each, package.ASNACoder.transform, coders)

        def check(codes, *_, pairs=pairs):
            largest = max(gaps(x, c, a).max() for (x, a), c in zip(pairs, codes, strict=True))
            return f"largest gap {largest:.1e}"

        some = [(x[::PEER_STRIDE].copy() if len(x) > 500 else x, a) for x, a in pairs]
        n, n_peer = (sum(len(x) for x, _ in group) for group in (pairs, some))
        peer = "MU-200", partial(each, mu200, some), n_peer
        table.add(f"ASNACoder, {name}", target, make, n, check, peer)


def add_rule(table, name, target, rule, fold, peer=None):
    X, y, X_test, y_test = fold

    def check(labels, *others):
        model = fitted(sa, X, y, rule=rule)
        differ = np.sum(labels != model.classes_[model.source_scores(X_test).argmax(axis=1)])
        rights = ", against ".join(f"{100 * np.mean(a == y_test):.1f}" for a in (labels, *others))
        return f"{differ} labels differ from source_scores; % right {rights}"

    def make(package):
        return partial(fitted(package, X, y, rule=rule).predict, X_test)

    table.add(f"predict, {name}", target, make, len(X_test), check, peer)


def add_rules(table, fold):
    model, some = fitted(sa, *fold[:2]), fold[2][::PEER_STRIDE].copy()
    peer = "MU-200", partial(mu200_sdr, some, model.components_, model.atom_classes_), len(some)
    add_rule(table, "SDR", 2, "sdr", fold, peer)
    add_rule(table, "NNZ", 2, "nnz", fold)
    add_rule(table, "KL", 4, "kl", fold)
    for sr in (8000, 16_000, 44_100):
        X, y, X_test, _ = fold = first_fold(*sources12(sr=sr))
        peer_model = svm().fit(frame_mfccs(X, sr), y)

        def job(model=peer_model, frames=X_test, sr=sr):
            return model.predict(frame_mfccs(frames, sr))

        add_rule(table, f"SDR at {sr:,} Hz", "", "sdr", fold, ("MFCC + SVM", job, len(X_test)))


def add_iht(table, atoms, frames):
    def make(package):
        return partial(package.IHTCoder(atoms).fit(frames).transform, frames)

    def check(*codes):
        return "SNR " + ", against ".join(f"{sa.snr(frames, c @ atoms).mean():.2f}" for c in codes)

    peer = "SPAMS OMP", partial(spams_omp, frames, atoms), len(frames)
    table.add("IHTCoder, 64 of 832 atoms", 1.3, make, len(frames), check, peer)


def add_push(table):
    paths = files("sources12")
    clips = [librosa.load(path, sr=16_000) for path in paths]
    blocks = np.concatenate([audio[-9600:] for audio, _ in clips]).reshape(-1, 240)

    def make(package):
        frames = package.SparseSourceClassifier(package.CosineThresholdDictionary(), random_state=0)
        model = make_pipeline(package.MagnitudeSTFT(), package.ClipClassifier(frames))
        model.fit([(audio[:-9600], sr) for audio, sr in clips], [path.stem for path in paths])
        stream = package.StreamClassifier(model)
        return lambda: [stream.push(block) for block in blocks]

    table.add("A stream's push of one 15 ms frame", 2, make, len(blocks), lambda *_: "", repeats=3)


def print_one_thread(options):
    table, fold = Table(options), first_fold(*sources12())
    add_asna(table, *fold)
    add_rules(table, fold)
    atoms = sa.KEMDDictionary(random_state=0).fit(music("train")).components_
    add_iht(table, atoms.astype(np.float32), music("test").astype(np.float32))
    add_push(table)
    header = ["job", "µs a frame", options.against or "", "ratio", "target"]
    print_table(
        f"One thread; BLAS does {matrix_product_rate() / 1e9:.0f} GFLOP/s",
        [*header, "peer", "its µs", "ratio", "check"],
        table.rows,
    )


def print_two_threads():
    (X, y), waves = sources12(), music("train").astype(np.float32)
    clips = np.array(files("esc10"))
    pooled = sa.make_sound_classifier(random_state=0).set_params(patches__cache=False)
    pooled.fit(clips[::10], [path.parent.name for path in clips[::10]])
    waveforms = np.array([np.resize(sa.read_clip(path, 44_100), 220_500) for path in clips[::4]])
    atoms = fitted(sa, X, y).components_

    def method(model, name, parameter="n_jobs"):
        return lambda rows, n: getattr(model.set_params(**{parameter: n}), name)(rows)

    def learn(rows, n):
        return sa.KEMDDictionary(n_jobs=n, random_state=0).fit(rows)

    jobs = {
        "ASNACoder, 100 atoms": (method(sa.ASNACoder(atoms[:100]).fit(X), "transform"), X),
        "ASNACoder, 1,200 atoms": (method(sa.ASNACoder(atoms).fit(X), "transform"), X),
        **{
            f"predict, {rule.upper()}": (method(fitted(sa, X, y, rule=rule), "predict"), X)
            for rule in ("sdr", "nnz", "kl")
        },
        "IHTCoder": (method(sa.IHTCoder(sa.KEMDDictionary()).fit(waves), "transform"), waves),
        "emd": (lambda rows, n: sa.emd(rows, n_jobs=n), waves),
        "KEMDDictionary.fit": (learn, waves),
        "make_sound_classifier, Ogg files": (method(pooled, "predict", "encoder__n_jobs"), clips),
        "The same, waveforms": (method(pooled, "predict", "encoder__n_jobs"), waveforms),
    }
    rows = []
    for name, (job, data) in jobs.items():
        trial = data[::4]
        seconds = in_turn([partial(job, trial, 1)], 2)[0][0]
        size = int(np.ceil(len(trial) * 1.1 * SHORT_JOB / seconds))
        part = data[np.linspace(0, len(data) - 1, size).astype(int)]
        one, two = in_turn([partial(job, part, n) for n in (1, 2)], 4)[0]
        rows.append([name, f"{size:,}", f"{one:.2f}", f"{one / two:.2f}"])
    print_table(
        f"Speed-up from n_jobs=2 on jobs of about {SHORT_JOB} s (target: 1.7)",
        ["job", "rows", "seconds on one thread", "speed-up"],
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, choices=(1, 2), help="print only this table")
    parser.add_argument("--cpu-time", action="store_true", help="time one thread on a busy machine")
    options = parse_options(parser)
    if options.threads != 2:
        print_one_thread(options)
    if options.threads != 1:
        print_two_threads()


if __name__ == "__main__":
    main()
