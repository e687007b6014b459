"""Judges what the soak test recorded. Each check yields a sentence for each thing that is wrong."""
import bisect
import collections
import itertools
import typing

MEMORY_SLACK_KIB = 128
DESCRIPTOR_SLACK = 2  # A link to each of the nodes that come and go.
SAMPLES_NEEDED = 24  # With fewer, clients that move between nodes could pass for a leak.


class Hold(typing.NamedTuple):
    """Times are in seconds, by the monotonic clock that all the namespaces share."""
    name: str
    token: int
    client: str
    asked: float
    began: float  # When the client learnt of the grant.
    ended: float  # It counted on the grant until then. Before `began` if the news came too late.

    def __str__(self):
        return f"{self.client} (token {self.token}, {self.began:.3f} to {self.ended:.3f})"


class Usage(typing.NamedTuple):
    memory_kib: int
    descriptors: int


def by_name(holds):
    groups = collections.defaultdict(list)
    for hold in sorted(holds, key=lambda hold: hold.began):
        groups[hold.name].append(hold)
    return groups.values()


def overlaps(holds):
    for group in by_name(hold for hold in holds if hold.began <= hold.ended):
        longest = group[0]
        for hold in group[1:]:
            if hold.began < longest.ended:
                yield f"overlap: {longest} and {hold} both held {hold.name}"
            longest = max(longest, hold, key=lambda hold: hold.ended)


def tokens_out_of_order(holds):
    """Holders follow each other with rising tokens. Even a grant that came too late to use is
    above all that were known when it was asked for."""
    for group in by_name(holds):
        used = [hold for hold in group if hold.began <= hold.ended]
        wrong = {(a, b) for a, b in itertools.pairwise(used) if b.token <= a.token}
        times = [hold.began for hold in group]
        greatest = list(itertools.accumulate(group, lambda a, b: b if b.token > a.token else a))
        for hold in group:
            known = bisect.bisect_left(times, hold.asked)
            if known and hold.token <= greatest[known - 1].token:
                wrong.add((greatest[known - 1], hold))
        for earlier, later in sorted(wrong, key=lambda pair: pair[1].began):
            yield f"token order: {later} followed {earlier} on {later.name}"


def rise(values):
    """How far the last third stays above all of the first, in which buffers reach their size."""
    third = len(values) // 3
    return min(values[-third:]) - max(values[:third])


def growth(samples):
    memory_kib, descriptors = map(rise, zip(*samples))
    if memory_kib > MEMORY_SLACK_KIB:
        yield f"memory: it rose by {memory_kib} KiB, and stayed there"
    if descriptors > DESCRIPTOR_SLACK:
        yield f"descriptors: they rose by {descriptors}, and stayed there"
