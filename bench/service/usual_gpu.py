"""Chooses the card to answer for when the user names none."""

import itertools
from collections.abc import Mapping

from bench.core import hardware
from bench.core.run import Run
from bench.measure.gpu import describe_cards, visible_cards
from bench.service.lookup import USUAL_GPU


def usual_gpu(stored: Mapping[str, Run]) -> str:
    """Returns the card in this machine, or else the last that was measured on, or an RTX 3090."""
    attached = describe_cards(visible_cards()[:1])
    own = (run for run in stored.values() if run.source == "measured" and not run.built_in)
    names = itertools.chain([attached], (run.setup.gpu for run in own))
    known = (cards.card_name for name in names if name and (cards := hardware.read(name)).gpu)
    return next(known, USUAL_GPU)
