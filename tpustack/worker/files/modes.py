"""File modes as Ansible takes them: a number, octal text, or chmod's symbolic form."""

from __future__ import annotations

import os
import re

from ..agent.declare import Failure

_SHIFTS = {"u": 6, "g": 3, "o": 0}
_SPECIAL = {"u": ("s", 0o4000), "g": ("s", 0o2000), "o": ("t", 0o1000)}


def umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def resolve_mode(mode: object, current: int, is_folder: bool) -> int:
    """The permission bits that `mode` asks for, on a file that has `current`."""
    if isinstance(mode, int) and not isinstance(mode, bool):
        if 0o777 < mode <= 777:
            raise Failure(f"The mode {mode} is read as a decimal number. Write '0{mode}'.")
        bits = mode
    else:
        try:
            bits = int(str(mode), 8)
        except ValueError:
            bits = current & 0o7777
            for clause in str(mode).split(","):
                bits = _apply_clause(clause, bits, is_folder)
    if not 0 <= bits <= 0o7777:
        raise Failure(f"The mode {mode!r} has more than permission bits. Write it as '0644'.")
    return bits


def _apply_clause(clause: str, bits: int, is_folder: bool) -> int:
    match = re.fullmatch(r"([ugoa]*)((?:[-+=][rwxXstugo]*)+)", clause)
    if not match:
        raise Failure(f"{clause!r} is no mode. Write it as '0644' or as 'u=rw,g=r,o=r'.")
    classes = match[1].replace("a", "ugo") or "ugo"
    allowed = 0o7777 if match[1] else ~umask()
    for operator, letters in re.findall(r"([-+=])([^-+=]*)", match[2]):
        named = covered = 0
        for who in classes:
            named |= _named_bits(who, letters, bits, is_folder) & allowed
            covered |= 7 << _SHIFTS[who] | _SPECIAL[who][1]
        if operator == "=":
            bits &= ~covered
        bits = bits & ~named if operator == "-" else bits | named
    return bits


def _named_bits(who: str, letters: str, bits: int, is_folder: bool) -> int:
    values = {"r": 4, "w": 2, "x": 1, "X": int(is_folder or bool(bits & 0o111))}
    values.update((other, bits >> shift & 7) for other, shift in _SHIFTS.items())
    special_letter, special_bit = _SPECIAL[who]
    named = special_bit if special_letter in letters else 0
    for letter in letters:
        named |= values.get(letter, 0) << _SHIFTS[who]
    return named
