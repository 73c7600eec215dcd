"""Putting numbers on a common scale, whatever their unit, offset or outliers."""

import math

import numpy as np

from driftline.detectors.compiling import Record, inlined, kernel
from driftline.ensemble.limits import MAX_READING
from driftline.ensemble.model import Model
from driftline.ensemble.workspace import SCALING_SAMPLE

MAX_INPUT = 4.0  # in deviations
FENCE_SPREADS = 12.0  # readings further than this many spreads beyond the bulk are wild
CLOCK_SAMPLE = 12
MAX_STORED = 1e37
MIN_SCALE = 1e-30
LOST_PRECISION = 1e4
WILD_SHRINKAGE = 50.0


@inlined
def stored(field: Record, value: float) -> float:
    """A value as the window holds it."""
    difference = value - field.origin
    if abs(difference) > MAX_STORED:
        return math.copysign(MAX_STORED, difference)
    return float(difference)


@kernel
def prepare_inputs(model: Model) -> None:
    """List the values in hand that are present, fenced for the trees' statistics and standardised."""
    work, fields = model.work, model.fields
    present, energy = 0, 0.0
    for position in range(model.state.fields):
        field, value = fields[position], work.values[position]
        if np.isnan(value) or field.is_clock:
            continue
        if field.categorical:
            column, reading, standard = np.uint32(value), 1.0, model.settings.tune[0]
        else:
            column, reading = np.uint32(field.column), min(max(value, field.low_fence), field.high_fence)
            standard = min(max((value - field.centre) * field.inverse_scale, -MAX_INPUT), MAX_INPUT)
        work.column[present], work.reading[present], work.input[present] = column, reading, standard
        energy += standard * standard
        present += 1
    work.present, work.input_energy = present, energy


@kernel
def rescale(model: Model, position: int) -> None:
    """Judge a numeric field anew from the window, whose newest row is the event in hand."""
    field, sample = model.fields[position], model.work.sample
    count = _take_sample(model, position)
    if count < 2:
        return
    field.is_clock = _only_rises(model, count)
    for end in range(1, count):
        while end and sample[end] < sample[end - 1]:
            sample[end], sample[end - 1] = sample[end - 1], sample[end]
            end -= 1
    margin = (count + 1) // 5
    low, high = sample[margin], sample[count - 1 - margin]
    reach = FENCE_SPREADS * (high - low) if high > low else MAX_READING
    field.low_fence, field.high_fence = field.origin + low - reach, field.origin + high + reach
    _standardise(model, position, low - reach, high + reach)

    newest = stored(field, model.work.values[position])
    if low <= np.float32(newest) <= high and abs(newest) > LOST_PRECISION * (high - low):
        _move_origin(model, position)


@kernel
def _take_sample(model: Model, position: int) -> int:
    """Copy evenly spaced values of the field into the sample, newest first."""
    labelled, length = model.state.labelled, model.settings.window
    rows = min(labelled, length, 4 * model.fields[position].seen)
    count = 0
    for age in range(0, rows, -(-rows // SCALING_SAMPLE)):
        value = model.window[position, (labelled - 1 - age) % length]
        if not np.isnan(value):
            model.work.sample[count] = value
            count += 1
    return count


@inlined
def _only_rises(model: Model, count: int) -> bool:
    """Counters and timestamps never return to a value, so nothing learned from them will hold."""
    sample, rises = model.work.sample, 0
    for age in range(1, count):
        if sample[age] > sample[age - 1]:
            return False
        rises += sample[age] < sample[age - 1]
    return rises >= CLOCK_SAMPLE


@kernel
def _standardise(model: Model, position: int, low: float, high: float) -> None:
    field, pivot = model.fields[position], model.work.sample[0]
    pivot = min(max(pivot, low), high)
    count, total, squares, least, most = 0, 0.0, 0.0, high, low
    for row in range(min(model.state.labelled, model.settings.window)):
        value = np.float64(model.window[position, row])
        if low <= value <= high:
            count += 1
            total += value - pivot
            squares += (value - pivot) * (value - pivot)
            least, most = min(least, value), max(most, value)
    mean = total / count
    # The range keeps a flag that is rarely set from looking enormous when it is.
    scale = max(math.sqrt(max(squares / count - mean * mean, 0.0)), (most - least) * model.settings.tune[1])
    if scale < MIN_SCALE:
        return
    centre, growth = field.origin + pivot + mean, scale * field.inverse_scale
    if 0 < growth < 1 / WILD_SHRINKAGE:
        _forget_moments(model, np.int64(field.column))
    # Every change of scale disturbs the linear leaves, so small ones are let pass.
    if (
        not 1 / model.settings.tune[2] < growth < model.settings.tune[2]
        or abs(centre - field.centre) > model.settings.tune[3] * scale
    ):
        field.centre, field.inverse_scale = centre, 1 / scale


@kernel
def _forget_moments(model: Model, column: int) -> None:
    """Drop statistics that took in wild readings before there were fences to keep them out."""
    for leaf in range(len(model.leaves)):
        for label in range(model.state.classes):
            moments = model.moments[leaf, label, column]
            moments.count = moments.mean = moments.squares = 0.0


@kernel
def _move_origin(model: Model, position: int) -> None:
    field, origin = model.fields[position], model.work.values[position]
    old_origin, field.origin = field.origin, origin
    for rows in (model.window[position], model.reference[position]):
        for row in range(len(rows)):
            rows[row] = stored(field, old_origin + rows[row])
