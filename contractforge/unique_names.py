"""Names that must differ from each other in more than letter case."""

from itertools import chain, count


def claim_name(wanted: str, taken: set[str]) -> str:
    """The wanted name or, if that is taken, `name_2` and so on. Adds the result to `taken`, which is in lower case."""
    numbered = (f"{wanted}_{number}" for number in count(2))
    name = next(each for each in chain([wanted], numbered) if each.lower() not in taken)
    taken.add(name.lower())
    return name
