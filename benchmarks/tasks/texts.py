"""Data sets of text."""

import collections
import csv
import re
from collections.abc import Callable, Iterable, Sequence

import keras
import numpy as np

from benchmarks.tasks.splits import FIRST_TUNING_SEED, Pair, Splits, divide, divided, located

EMOTIONS, TAGS, INTENTS = 28, 17, 77
# How many codes there are for words: of comments with one emotion, of requests, and otherwise.
COMMENT_WORDS, REQUEST_WORDS, WORDS, AFFIXES = 6000, 2000, 8000, 2000
COMMENT_LENGTH, REQUEST_LENGTH, SENTENCE_LENGTH = 30, 32, 48
PIECES = 24  # Of a request, for MiniLM.

_Words = tuple[str, ...]


def single_emotions(seed: int) -> Splits:
    """GoEmotions' comments with one of its 28 labels: 32,000 to train on, and 4,000 to validate."""
    pool, test = (
        {words: labels[0] for words, labels in _comments(*names) if len(labels) == 1}
        for names in (["train", "dev"], ["test"])
    )
    code = _coder((word for words in pool for word in words), COMMENT_WORDS)

    def encode(comments: dict[_Words, int]) -> Pair:
        x = _padded([list(map(code, words)) for words in comments], COMMENT_LENGTH)
        return x, np.array(list(comments.values()))

    return divided(encode(pool), encode(test), 32_000, 4000, seed)


def emotions(seed: int) -> Splits:
    """GoEmotions with all 28 labels: 38,000 comments to train on, and 4,750 to validate."""
    pool, test = dict(_comments("train", "dev")), dict(_comments("test"))
    train, validation, spare = _divide(list(pool), 38_000, 4750, seed)
    code = _coder((word for words in train for word in words), WORDS)

    def encode(comments: Sequence[_Words], labels: dict) -> Pair:
        y = np.zeros((len(comments), EMOTIONS), "float32")
        for row, words in zip(y, comments, strict=True):
            row[labels[words]] = 1
        return _padded([list(map(code, words)) for words in comments], COMMENT_LENGTH), y

    last = encode(spare, pool) if seed >= FIRST_TUNING_SEED else encode(list(test), test)
    return Splits(encode(train, pool), encode(validation, pool), last)


def parts_of_speech(seed: int) -> Splits:
    """The English Web Treebank's development and test files, divided anew by document."""
    text = "".join(path.read_text("utf-8") for path in sorted(located("EWT_DIR").glob("*.conllu")))
    documents = [
        [
            [line.split("\t")[1:4:2] for line in block.split("\n") if re.match(r"\d+\t", line)]
            for block in document.strip().split("\n\n")
        ]
        for document in text.split("# newdoc")[1:]
    ]
    tags = sorted({tag for document in documents for words in document for _, tag in words})
    order = np.random.default_rng(0).permutation(len(documents))
    test, pool = ([documents[i] for i in part] for part in np.split(order, [130]))
    train, validation, spare = _divide(pool, 360, 70, seed)

    def views(word: str) -> tuple[str, str, str]:
        shape = re.sub(r"(.)\1+", r"\1", re.sub(r"\d", "0", re.sub("[A-Z]", "A", word)))
        return word.lower(), word.lower()[-3:], re.sub("[a-z]+", "a", shape)[:4]

    seen = [views(word) for document in train for words in document for word, _ in words]
    coders = [
        _coder((view[number] for view in seen), size, least=2)
        for number, size in enumerate((WORDS, AFFIXES, AFFIXES))
    ]

    def encode(part: list) -> Pair:
        sentences = [words for document in part for words in document]
        x = tuple(
            _padded([[code(views(w)[n]) for w, _ in words] for words in sentences], SENTENCE_LENGTH)
            for n, code in enumerate(coders)
        )
        y = [[tags.index(tag) for _, tag in words] for words in sentences]
        return np.stack(x, axis=-1), _padded(y, SENTENCE_LENGTH, -1)

    groups = np.repeat(np.arange(len(validation)), list(map(len, validation)))
    last = spare if seed >= FIRST_TUNING_SEED else test
    return Splits(encode(train), encode(validation), encode(last), groups)


def banking77(seed: int) -> Splits:
    """PolyAI's Banking77, of whose training requests 2,000 validate."""

    def requests(name: str) -> list[tuple[_Words, str]]:
        return [(tuple(re.findall(r"\w+", text.lower())), kind) for text, kind in _requests(name)]

    distinct = list(dict(requests("train")).items())
    pool = [distinct[row] for row in np.random.default_rng(seed).permutation(len(distinct))]
    validation, train = pool[:2000], pool[2000:]
    if seed >= FIRST_TUNING_SEED:
        test, train = train[:1500], train[1500:]
    else:
        test = requests("test")
    code = _coder((word for words, _ in train for word in words), REQUEST_WORDS)
    intents = sorted({intent for _, intent in pool}, key=str.lower)

    def encode(part: list[tuple[_Words, str]]) -> Pair:
        x = _padded([list(map(code, words)) for words, _ in part], REQUEST_LENGTH)
        return x, np.array([intents.index(intent) for _, intent in part])

    return Splits(*map(encode, (train, validation, test)))


def banking77_strings(seed: int) -> Splits:
    """Banking77 as text: 2,048 requests to train on, 768 to validate, and all its test requests.

    The test file has the intents in equal shares, and the training file does not. So there are as
    many spare requests from the training file.
    """

    def requests(name: str) -> Pair:
        rows = dict(_requests(name))
        return np.array(list(rows), object), np.unique(list(rows.values()), return_inverse=True)[1]

    (x, y), test = requests("train"), requests("test")
    order = np.random.default_rng(seed).permutation(len(y))
    parts = order[:2048], order[-768:], order[2048:][: len(test[1])]
    train, validation, spare = ((x[rows], y[rows]) for rows in parts)
    return Splits(train, validation, test, spare=spare)


def banking77_pieces(seed: int) -> Splits:
    """The same requests as MiniLM's token ids. For tuning, half train and the spare ones test."""
    prepare, data = minilm_preprocessor(), banking77_strings(seed)
    parts = [data.train, data.validation, data.test]
    if seed >= FIRST_TUNING_SEED and data.spare:
        parts = [tuple(a[:1024] for a in data.train), data.validation, data.spare]
    return Splits(*((np.asarray(prepare(list(x))["token_ids"]), y) for x, y in parts))


def minilm_preprocessor() -> keras.Layer:
    """Returns KerasHub's, which turns requests into that network's inputs."""
    import keras_hub

    tokenizer = keras_hub.models.BertTokenizer.from_preset(minilm_preset())
    return keras_hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=PIECES)


def minilm_preset() -> str:
    """Downloads `all-MiniLM-L6-v2`, and returns its folder."""
    import huggingface_hub

    return huggingface_hub.snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2",
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
    )


def _comments(*names: str) -> list[tuple[_Words, list[int]]]:
    paths = [located("GOEMOTIONS_DIR") / f"{name}.tsv" for name in names]
    rows = [line.split("\t") for path in paths for line in path.read_text("utf-8").split("\n")]
    return [
        (tuple(re.findall(r"\w+|\S", row[0].lower())), list(map(int, row[1].split(","))))
        for row in rows
        if len(row) > 1
    ]


def _requests(name: str) -> list[list[str]]:
    with (located("BANKING77_DIR") / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def _divide(pool: list, train: int, validation: int, seed: int) -> list[list]:
    return [[pool[index] for index in part] for part in divide(len(pool), train, validation, seed)]


def _coder(words: Iterable[str], size: int, least: int = 1) -> Callable[[str], int]:
    """Numbers the commonest words from 2. Any other is 1, and 0 is padding."""
    common = [word for word, n in collections.Counter(words).most_common(size - 2) if n >= least]
    codes = {word: code for code, word in enumerate(common, 2)}
    return lambda word: codes.get(word, 1)


def _padded(rows: list[list[int]], length: int, value: int = 0) -> np.ndarray:
    return keras.utils.pad_sequences(rows, length, padding="post", truncating="post", value=value)
