"""Dropping and replacing tokens, as ids or as the words of a string."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pcs.data.batches import Batch
from keras_pcs.perturbations.base import Follower, OnDevice, Perturbation, Tensors, moved


def _name(dropped: float, replaced: float, things: str) -> str:
    done = ["dropped"] * bool(dropped) + ["replaced"] * bool(replaced)
    return f"{' and '.join(done)} {things}"


@dataclasses.dataclass(frozen=True)
class TokenChanges(OnDevice):
    """Every position is filled from a position of the batch, with all that belongs to it.

    Tokens close up over one that was dropped, and the gap that this leaves is a copy of some
    padding. So a batch without any padding drops nothing. One token of each row always stays.

    Attributes:
        ids: The input, `(samples, tokens)` or with several ids for each token.
        followers: Other inputs, labels and weights that belong to the tokens.
        layout: Inputs such as masks and segment ids, which a replacement leaves as they are.
        padding: Its id, if there is any.
        pads_left: Whether it comes before the tokens.
        special: Ids that are neither dropped, replaced nor put in, such as those of start and end.
        dropped: The share of tokens.
        replaced: The share that give way to another token of the batch.
    """

    ids: int
    followers: tuple[Follower, ...]
    layout: tuple[int, ...]
    padding: int | None
    pads_left: bool
    special: tuple[int, ...]
    dropped: float
    replaced: float

    @property
    def name(self) -> str:
        return _name(self.dropped, self.replaced, "tokens")

    @property
    def leaves(self) -> tuple[int, ...]:
        return (self.ids, *self.layout, *(part.leaf for part in self.followers))

    def draw(self, arrays: Tensors, rng: np.random.Generator) -> Any:
        return list(rng.random((3, *arrays[self.ids].shape[:2]), "float32"))

    def apply(self, tensors: Tensors, draws: Any) -> Tensors:
        ids = tensors[self.ids]
        ids = ops.cast(ids[..., 0] if len(ids.shape) > 2 else ids, "int32")
        count, length = ops.shape(ids)
        places = ops.reshape(ops.arange(count * length, dtype="int32"), (count, length))
        is_padding = ops.zeros_like(ids, "bool") if self.padding is None else ids == self.padding
        free = ops.logical_not(is_padding)
        for token in self.special:
            free = ops.logical_and(free, ids != token)

        flat = ops.cast(ops.reshape(free, (-1,)), "int32")
        pool = ops.cast(ops.argsort(1 - flat), "int32")  # The free positions come first.
        picks = ops.take(pool, ops.cast(draws[2] * ops.cast(ops.sum(flat), "float32"), "int32"))
        origins = ops.where(ops.logical_and(free, draws[1] < self.replaced), picks, places)

        chances = ops.where(free, draws[0], -1.0)
        limit = ops.minimum(self.dropped, ops.max(chances, axis=1, keepdims=True))
        gone = ops.logical_and(ops.logical_and(free, chances < limit), ops.any(is_padding))
        back = ops.cast(ops.logical_or(gone, is_padding), "int32") * (-1 if self.pads_left else 1)
        order = ops.cast(ops.argsort(places + back * length, axis=1), "int32") + places[:, :1]
        blank = ops.cast(ops.argmax(ops.cast(ops.reshape(is_padding, (-1,)), "int32")), "int32")
        kept = ops.where(moved(gone, order), blank, order)

        parts, source = (Follower(self.ids), *self.followers), moved(origins, kept)
        changed = {part.leaf: moved(tensors[part.leaf], source, part.axis) for part in parts}
        return changed | {leaf: moved(tensors[leaf], kept) for leaf in self.layout}


@dataclasses.dataclass(frozen=True)
class WordChanges(Perturbation):
    """The same for the words of strings, on the host, since no device holds text.

    Attributes:
        text: The input.
    """

    text: int
    special: tuple[str, ...]
    dropped: float
    replaced: float

    @property
    def name(self) -> str:
        return _name(self.dropped, self.replaced, "words")

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        flat = keras.tree.flatten(batch)
        texts = flat[self.text]
        fixed = {*self.special, *(word.encode() for word in self.special)}
        rows = [text.split() for text in texts.flat]
        pool = [word for words in rows for word in words if word not in fixed]

        def changed(text: Any, words: list[Any]) -> Any:
            chances = rng.random((len(words), 3))
            free = [word not in fixed for word in words]
            limit = min(self.dropped, chances[free, 0].max(initial=0))
            return (b" " if isinstance(text, bytes) else " ").join(
                pool[int(pick * len(pool))] if is_free and swap < self.replaced else word
                for word, is_free, (drop, swap, pick) in zip(words, free, chances, strict=True)
                if not is_free or drop >= limit
            )

        made = np.array(list(map(changed, texts.flat, rows)), object)
        flat[self.text] = made.reshape(texts.shape)
        return keras.tree.pack_sequence_as(batch, flat)
