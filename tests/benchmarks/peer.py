"""OpenNMT-py and its successor eole, with their fastest LSTM, each in an environment of its own."""

import json
import re
import subprocess
import sys
from collections import Counter
from importlib.metadata import version

import sacrebleu
from measure import median_run, timed

NEEDS = """numpy sacrebleu pyyaml tensorboard configargparse pyonmttok rapidfuzz pyahocorasick six
    spacy ctranslate2 fasttext-wheel""".split()  # noqa: SIM905
ENVIRONMENT = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
VOCABULARY, REPORT_STEPS = 7308, 50
FILES = {
    "data": {"bible": {"path_src": "train.kjv", "path_tgt": "train.asv"}},
    **{"src_vocab": "vocabulary", "share_vocab": True, "src_vocab_size": VOCABULARY + 4},
    **{"seed": 1, "report_every": REPORT_STEPS},
}
TRAINING = {
    **{"optim": "adam", "learning_rate": 0.003, "learning_rate_decay": 0.5, "dropout": [0.1]},
    **{"start_decay_steps": 1600, "decay_steps": 250},
    **{"batch_type": "tokens", "normalization": "tokens", "batch_size": 1200},
    **{"bucket_size": 32768, "num_workers": 0},
}
SIZES = {"layers": 1, "hidden_size": 256, "input_feed": 0}
INSTALLS = {
    "opennmt": [NEEDS, ["--no-deps", "OpenNMT-py==3.5.1"]],
    "eole": [["eole==0.6.4", "aiohttp"]],
}


def install(name, folder):
    """The peer's Python, with the torch that stylekit has."""
    python = folder / "bin" / "python"
    if not any((folder / "bin" / program).exists() for program in ("onmt_train", "eole")):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [python, "-m", "pip", "install", "--quiet"]
        torch, build = f"torch=={version('torch')}", version("torch").partition("+")[2]
        if subprocess.run([*pip, torch], check=False).returncode:  # PyPI has no "+cpu" build
            index = f"https://download.pytorch.org/whl/{build}"
            subprocess.run([*pip, torch, "--extra-index-url", index], check=True)
        for packages in INSTALLS[name]:
            subprocess.run([*pip, *packages], check=True)
    return python


def opennmt(training, on_gpu):
    """Its settings, and the arguments that train and that translate."""
    network = {"encoder_type": "brnn", "decoder_type": "rnn", "word_vec_size": 128}
    translate = f"""onmt.bin.translate -model peer_step_{training["train_steps"]}.pt
        -gpu {0 if on_gpu else -1}"""
    return FILES | SIZES | network | training | {"save_model": "peer"}, "onmt.bin.train", translate


def eole(training, on_gpu):
    network = {"encoder": {"encoder_type": "brnn"}, "decoder": {"decoder_type": "rnn"}}
    network |= {"embeddings": {"word_vec_size": 128, "position_encoding_type": None}}
    training = training | {"model_path": "eole_model", "compute_dtype": "fp32"}
    translate = f"eole.bin.main predict -model_path eole_model {'-gpu_ranks 0' * on_gpu}"
    return (
        FILES | {"model": SIZES | network, "training": training},
        "eole.bin.main train",
        translate,
    )


TOOLKITS = {"opennmt": opennmt, "eole": eole}


def split(text):
    """Words and marks. A mark carries its spaces, so that the text can be put back."""
    return [token.replace(" ", "▁") for token in re.findall(r"\w+| ?[^\w\s] ?", text + " ")]


def join(line):
    return " ".join(
        re.sub(r"(?<!\w) | (?!\w)", "", line.replace("▁", "\0")).replace("\0", " ").split()
    )


def measure(toolkit, python, texts, work, steps, on_gpu):
    """`texts` has the lines of train.kjv, train.asv, test.kjv and test.asv."""
    tokens = {name: list(map(split, lines)) for name, lines in texts.items()}
    for name, rows in tokens.items():
        (work / name).write_text("".join(" ".join(row) + "\n" for row in rows))
    counts = Counter(token for row in tokens["train.kjv"] + tokens["train.asv"] for token in row)
    common = counts.most_common(VOCABULARY)
    (work / "vocabulary").write_text("".join(f"{token}\t{count}\n" for token, count in common))
    training = TRAINING | {"train_steps": steps} | ({"gpu_ranks": [0]} if on_gpu else {})
    settings, train, translate = toolkit(training, on_gpu)
    (work / "peer.yaml").write_text(json.dumps(settings))

    run = timed([python, "-m", *train.split(), "-config", "peer.yaml"], work, **ENVIRONMENT)
    reports = re.findall(r"bsz: *\d+/ *(\d+)/.*?/ *(\d+) tok/s", run.messages)
    written = [(REPORT_STEPS * int(size), int(rate)) for size, rate in reports]
    rate = sum(count for count, _ in written) / sum(count / rate for count, rate in written)
    figures = {"train": run.figures() | {"tokens_a_second": round(rate)}}
    for beam in (1, 5):
        options = f"""{translate} -src test.kjv -output peer.txt -beam_size {beam}
            -batch_size 64 -replace_unk"""
        run = median_run([python, "-m", *options.split()], work, **ENVIRONMENT)
        written = (work / "peer.txt").read_text().splitlines()
        scores = bleus(written, tokens["test.kjv"], dict(common), texts["test.asv"])
        figures[f"beam {beam}"] = run.figures() | scores
    return figures


def bleus(written, sources, known, references):
    """The peer's -replace_unk leaves <unk> in place, so they are filled as stylekit's are."""

    def filled(line, source):
        rare = (token for token in source if token not in known)
        return re.sub("<unk>", lambda _: next(rare, ""), line)

    return {
        "bleu": bleu(list(map(join, map(filled, written, sources))), references),
        "bleu_as_written": bleu(list(map(join, written)), references),
    }


def bleu(outputs, references):
    assert len(outputs) == len(references)
    return round(sacrebleu.corpus_bleu(outputs, [references], tokenize="none").score, 2)
