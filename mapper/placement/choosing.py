"""The placement of a finished mapping: on the fewest cores, and then with the shortest period."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from hardware_profiles import Profile
from mapper.errors import DoesNotFitError
from mapper.options import Options
from mapper.placement.needs import Needs, needs_of
from mapper.placement.occupancy import excesses
from mapper.placement.partition import partitioned
from mapper.placement.slices import by_core, groupings, positions, sliced
from simulator import Program
from snn_base.values import Floats, Ints

# The seconds from one sample to the next, of a program that is placed.
Period = Callable[[Program], float]


def has_choice(profile: Profile, options: Options) -> bool:
    """Without prices for a step, nothing says that another placement would be better."""
    return bool(profile.cores and (profile.step_time or options.cores))


def best_placement(program: Program, options: Options, period: Period | None = None) -> Ints:
    """`program` is filled in order. Without a `period`, the first placement that fits is taken."""
    cores = program.profile.cores
    if cores is None or max(options.cores or 1, _count(program.cores)) == 1:
        return program.cores
    if options.cores == program.n_cores and not program.profile.step_time:
        return program.cores  # as on a chip in real time, whose step had to wait for the placement
    needs = needs_of(program, cores)
    places = positions(program, needs)
    sliced_fewest = _on_fewest(program, needs, places) if program.profile.step_time else []
    found = _best(program, [program.cores, *sliced_fewest], period) if sliced_fewest else None
    found = program.cores if found is None else found
    if options.cores is None:
        return found
    _check_count(program, options.cores, _count(found))
    spread = _best(program, list(_spread(program, needs, places, found, options)), period)
    if spread is None:
        raise DoesNotFitError(
            f"--cores is {options.cores}, but every way that was tried to spread the network over "
            f"so many breaks a limit of {program.profile.name}, since a neuron needs an axon for "
            f"each core that it reaches. Give fewer; the least that works is {_count(found)}."
        )
    return spread


def _best(program: Program, candidates: list[Ints], period: Period | None) -> Ints | None:
    """Of those that pass the independent check. Only a tie in cores needs any traffic."""
    assert program.profile.cores is not None
    for _, tied in groupby(sorted(candidates, key=_count), _count):
        programs = [replace(program, cores=placed) for placed in tied]
        if period and len(programs) > 1:
            programs.sort(key=period)
        for each in programs:
            if not excesses(each, program.profile.cores):
                return each.cores
    return None


def _count(placed: Ints) -> int:
    return int(placed.max()) + 1


def _on_fewest(program: Program, needs: Needs, places: Floats) -> list[Ints]:
    """Slices that take no more cores than filling in order, or than the slices before them."""
    found, most = [], _count(program.cores)
    for groups in groupings(program, needs, places):
        if (placed := sliced(program, needs, groups, 0, most)) is not None:
            found.append(placed)
            most = _count(placed)
    return found


def _spread(
    program: Program, needs: Needs, places: Floats, fewest: Ints, options: Options
) -> Iterator[Ints]:
    """Placements on as many cores as were asked for."""
    count = options.cores or 0
    for groups in (by_core(program, fewest, places), *groupings(program, needs, places)):
        if (placed := sliced(program, needs, groups, count, count)) is not None:
            yield placed
    if program.profile.step_time:
        # Where slices of all levels fit, blocks can still spare the host some messages.
        levels = len(program.projections) if placed is None else 1
        if (placed := partitioned(program, needs, places, count, levels, options.seed)) is not None:
            yield placed


def _check_count(program: Program, count: int, least: int) -> None:
    cores, chip = program.profile.cores, program.profile.name
    assert cores is not None
    neurons, room = program.n_total - program.n_inputs, (cores.chips or np.inf) * cores.per_chip
    if count < least:
        raise DoesNotFitError(
            f"--cores is {count}, but the network needs at least {least} on {chip}. Give "
            f"--cores {least} or more, or leave the flag out."
        )
    if count > (most := int(min(neurons, room))):
        reason = f"the network has {neurons} neurons" if most == neurons else f"{chip} has {most}"
        span = f"from {least} to {most}" if least < most else least
        raise DoesNotFitError(
            f"--cores is {count}, but {reason}. Give {span}, or leave the flag out."
        )
