#!/usr/bin/python3
"""Verifies a session as docs/journal-format.md specifies. Exits 0 if it is good, 4 if it is bad."""
import argparse
import json
import re
from hashlib import sha256, sha512
from pathlib import Path
from typing import Any

Point = tuple[int, int]
Json = dict[str, Any]
P, ORDER, NEUTRAL = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493, (0, 1)
D = -121665 * pow(121666, -1, P) % P
MAX_LINE, MAX_CONTENT, SALT = 8 << 20, 1 << 30, 32
HASH, SEAL = "[0-9a-f]{64}", rb',"sig":"([0-9a-f]{128})"}'
TIME = r"(?a)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z"
RECORD = {"seq": int, "prev": str, "time": str, "kind": str, "body": dict}

def add(a: Point, b: Point) -> Point:
    t = D * a[0] * b[0] * a[1] * b[1] % P
    return (a[0] * b[1] + a[1] * b[0]) * pow(1 + t, -1, P) % P, (a[1] * b[1] + a[0] * b[0]) * pow(1 - t, -1, P) % P

def times(n: int, a: Point) -> Point:
    total = NEUTRAL
    for bit in bin(n)[2:]:
        total = add(add(total, total), a if bit == "1" else NEUTRAL)
    return total

def point(encoded: bytes) -> Point | None:
    """RFC 8032, 5.1.3, but a point of small order is refused too."""
    odd, y = divmod(int.from_bytes(encoded, "little"), 2**255)
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    x = x if x * x % P == square else x * pow(2, (P - 1) // 4, P) % P
    x = x if x % 2 == odd else -x % P
    return (x, y) if y < P and x * x % P == square and times(8, (x, y)) != NEUTRAL else None

def signed(line: bytes, what: bytes, key: bytes) -> bool:
    if not (tail := re.fullmatch(SEAL, line[-138:])):
        return False
    signature = bytes.fromhex(tail[1].decode())
    message = b"vouchsafe journal " + what + b" 1\n" + sha256(line[:-138]).digest()
    base, a, r = point(b"\x58" + b"\x66" * 31), point(key), point(signature[:32])
    s = int.from_bytes(signature[32:], "little")
    k = int.from_bytes(sha512(signature[:32] + key + message).digest(), "little") % ORDER
    return bool(base and a and r and s < ORDER and times(s, base) == add(r, times(k, a)))

def shaped(value: Any, required: dict[str, type], optional: dict[str, type]) -> Json:
    """The members of an object, which arrives as a tuple of pairs so that a repeated name shows."""
    found, allowed = dict(value) if isinstance(value, tuple) else {}, required | optional
    if not isinstance(value, tuple) or len(found) != len(value) or required.keys() - found.keys():
        raise ValueError("a member is missing or repeated")
    for name, member in found.items():
        if (dict if isinstance(member, tuple) else type(member)) is not allowed.get(name):
            raise ValueError("a member is unknown or of the wrong type")
        if isinstance(member, int) and not 0 <= member < 2**64:
            raise ValueError("a number is out of range")
    return found

def parse(line: bytes) -> Any:
    if len(line) > MAX_LINE or not line.startswith(b"{"):
        raise ValueError("not a record")
    return json.loads(line.decode(), object_pairs_hook=tuple, parse_constant=int)  # int("NaN") raises

def record(line: bytes) -> Json:
    found = shaped(parse(line), RECORD, {"content": dict, "sig": str})
    named = shaped(content := found.get("content", ()), {name: dict for name, _ in content}, {})
    pieces = [shaped(piece, {"at": int, "len": int, "commitment": str}, {}) for piece in named.values()]
    spelt = re.fullmatch(TIME, found["time"]) and all(re.fullmatch(HASH, it["commitment"]) for it in pieces)
    if not spelt or "sig" in found and not re.fullmatch(SEAL, line[-138:]):
        raise ValueError("a time, hash or signature is misspelt")
    return found | {"body": dict(found["body"]), "content": sorted(pieces, key=lambda it: it["at"])}

def erases(found: Json) -> list[Json]:
    try:
        ranges = found["body"]["ranges"] if found["kind"] == "erased" else []
        return [shaped(span, {"start": int, "end": int}, {}) for span in ranges]
    except (ValueError, KeyError, TypeError):
        return []

def read_head(path: Path, session: str, key: bytes) -> Json | None:
    try:
        line = path.read_bytes().rstrip(b" \t\n\f\r")
        head = shaped(parse(line), {"session": str, "seq": int, "hash": str, "prev": str, "sig": str}, {"sent": str})
    except (FileNotFoundError, ValueError):
        return None
    return head if head["session"] == session and signed(line, b"head", key) else None

def intact(records: list[Json], pack: bytes) -> bool:
    erased = sorted((span["start"], span["end"]) for found in records for span in erases(found))
    position = 0
    for piece in (piece for found in records for piece in found["content"]):
        at, covered, stop = piece["at"], piece["at"], piece["at"] + SALT + piece["len"]
        for start, end in erased:
            covered = max(covered, end) if start <= covered else covered
        if covered < stop:
            placed, position = position <= at and stop <= len(pack) and piece["len"] <= MAX_CONTENT, stop
            if not placed or sha256(pack[at:stop]).hexdigest() != piece["commitment"]:
                return False
    return True

def verify(session: str, key: bytes, journal: Path, head_file: Path, pack: Path | None) -> tuple[bool, int]:
    """Whether the session is good, and how many of its records are vouched for."""
    *lines, torn = journal.read_bytes().split(b"\n")
    records: list[Json] = []
    hashes = ["0" * 64]  # hashes[n] is what record n must have as its prev
    for seq, line in enumerate(lines):
        try:
            found = record(line)
        except (ValueError, RecursionError):
            break
        opening = (found["kind"], repr(found["body"].get("format")), found["body"].get("session"))
        if (found["seq"], found["prev"]) != (seq, hashes[seq]) or seq == 0 and opening != ("session", "1", session):
            break
        records.append(found)
        hashes.append(sha256(line).hexdigest())
    by_signature = next((n for n in range(len(records), 0, -1) if signed(lines[n - 1], b"record", key)), 0)
    head = read_head(head_file, session, key)
    places = [(head["seq"] + 1, head["hash"]), (head["seq"], head["prev"])] if head else []
    reached = [n for n, expected in places if hashes[n : n + 1] == [expected]]
    vouched = max([by_signature, *reached])
    if torn or not 0 < by_signature == len(lines) or not head or head["seq"] + 1 not in reached:
        return False, vouched
    return not pack or intact(records, pack.read_bytes()), vouched

def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("session", help="the session's id")
    parser.add_argument("key", help="the public key that you trust, in hex")
    parser.add_argument("journal", type=Path)
    parser.add_argument("head", type=Path)
    parser.add_argument("pack", type=Path, nargs="?", help="without it, only the records are checked")
    args = parser.parse_args()
    if not re.fullmatch(HASH, args.key.lower()):
        parser.error("the key must be 64 hex digits")
    try:
        good, vouched = verify(args.session, bytes.fromhex(args.key), args.journal, args.head, args.pack)
    except OSError as error:
        parser.error(str(error))
    print(f"{'good' if good else 'bad'}: {vouched} vouched for")
    return 0 if good else 4

if __name__ == "__main__":
    raise SystemExit(main())
