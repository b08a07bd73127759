"""The three parts that a study's patients are split into."""

from typing import Literal, get_args

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = get_args(Part)
TRAIN, VALIDATION, TEST = range(len(PARTS))
