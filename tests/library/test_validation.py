import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from driftline.ensemble.model import Model
from driftline.ensemble.settings import preset
from driftline.ensemble.validation import InvalidModel, validate
from tests.library.fuzzing import SETTINGS, blocks_along, eventful_batch


@pytest.fixture
def block():
    [(_, block)] = blocks_along(eventful_batch(3000, 1), preset(), [3000])
    return block


@pytest.mark.parametrize("settings", SETTINGS)
def test_every_block_that_learning_makes_is_accepted_unchanged(settings):
    for _, block in blocks_along(eventful_batch(2000, 2), settings, range(1, 2000)):
        before = block.tobytes()
        validate(block, settings)
        assert block.tobytes() == before


def test_other_lengths_and_noise_are_refused(block):
    noise = np.random.default_rng(0).integers(256, size=len(block), dtype=np.uint8)
    for wrong in (block[:3], block[:160], block[:-8], np.append(block, block[:8]), noise, 0 * noise):
        with pytest.raises(InvalidModel, match="header"):
            validate(wrong.copy(), preset())


def test_a_block_of_other_settings_is_refused(block):
    with pytest.raises(InvalidModel, match="settings"):
        validate(block, preset(members=7))


def test_a_cycle_is_refused(block):
    model = Model(block)
    root = model.members.root.max()
    assert root >= 0
    model.branches.left[root] = root
    with pytest.raises(InvalidModel, match="trees"):
        validate(block, preset())


def test_a_full_hash_index_is_mended(block):
    before = block.tobytes()
    Model(block).column_index[:] = Model(block).ticket_index[:] = 1
    validate(block, preset())
    assert block.tobytes() == before


def test_damaged_blocks_are_refused_or_safe_under_bounds_checks():
    run = subprocess.run(
        [sys.executable, "-m", "tests.library.fuzzing", "150"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        timeout=1200,
    )
    assert run.returncode == 0, run.stderr.decode()
    assert min(json.loads(run.stdout).values()) > 300
