"""The membrane currents of a model under their usual names."""

import re
from collections.abc import Callable, Iterable

# A channel's usual name, then other spellings and the fluxes of other ions through it.
ALIASES = {
    "INa": "inaf inafast",
    "INaL": "inap inalate",
    "ICaL": "ica icana icak icalna icalk icalca ilca ilcana ilcak",
    "ICaT": "",
    "Ito": "ito1 it itof itos iktof iktos",
    "IKr": "",
    "IKs": "",
    "IKur": "isus",
    "IK1": "iki",
    "IK": "",
    "IKp": "",
    "IpK": "",
    "IKb": "ibk",
    "If": "ifk ifna",
    "INaCa": "incx",
    "INaK": "ip",
    "IpCa": "icap",
    "ICab": "ibca icabk",
    "INab": "ibna inabk",
    "IClCa": "",
    "Isi": "is",
}
USUAL_NAMES = {alias: name for name, aliases in ALIASES.items() for alias in (name.lower(), *aliases.split())}
COMPARTMENT_SUFFIX = re.compile(r"(_(i|ss|sr|sl|junc|sub|cyt))+$", re.IGNORECASE)


def get_usual_name(name: str) -> str | None:
    """Return the usual name of the current in the variable `name`, whatever its spelling and compartment."""
    spellings = (own.replace("_", "").lower() for own in (name, COMPARTMENT_SUFFIX.sub("", name)))
    return next((USUAL_NAMES[spelling] for spelling in spellings if spelling in USUAL_NAMES), None)


def group_currents(terms: Iterable[str], get_terms: Callable[[str], list[str]]) -> dict[str, list[str]]:
    """Return each current's innermost variables. Scaling those also scales the fluxes of ions that they carry.

    `terms` are the qualified names in dV/dt, and `get_terms` gives those that a variable is a weighted sum of.
    """
    groups: dict[str, list[str]] = {}

    def visit(name: str, group: str | None) -> None:
        short_name, parts = name.rpartition(".")[2], get_terms(name)
        group = group or get_usual_name(short_name) or (short_name if len(parts) < 2 else None)
        for part in parts:
            visit(part, group)
        if group and not parts and not any(name in members for members in groups.values()):
            groups.setdefault(group, []).append(name)

    for term in terms:
        visit(term, None)
    order = list(ALIASES)
    return dict(
        sorted(groups.items(), key=lambda item: (order.index(item[0]) if item[0] in order else len(order), item))
    )
