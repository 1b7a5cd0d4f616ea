"""FCS files put together by hand, sharing no code with the reader or the writer."""

import numpy as np


def data_set(
    data, keywords, *, version="3.0", delimiter="/", header=None, text=None, follows=False
):
    """`header` and `text` turn DATA's true first and last byte into the ones to state there."""

    def segment(first, last, following):
        pairs = {
            "$BEGINDATA": f"{first:>9}",
            "$ENDDATA": f"{last:>9}",
            "$NEXTDATA": f"{following:>9}",
        }
        pairs |= keywords
        words = [str(word) for pair in pairs.items() if pair[1] is not None for word in pair]
        return (delimiter + delimiter.join(words) + delimiter).encode()

    start = 58 + len(segment(0, 0, 0))
    span = (start, start + len(data) - 1)
    offsets = (58, start - 1, *(header(*span) if header else span), 0, 0)
    head = f"FCS{version}".ljust(10) + "".join(f"{offset:>8}" for offset in offsets)
    following = start + len(data) if follows else 0
    return head.encode() + segment(*(text(*span) if text else span), following) + data


def described(names, n_events, kind="F", bits=32, top=262144, order="1,2,3,4"):
    """`names` may be `detector=label`."""
    keywords = {"$PAR": len(names), "$TOT": n_events, "$MODE": "L"}
    keywords |= {"$DATATYPE": kind, "$BYTEORD": order}
    for n, name in enumerate(names, 1):
        detector, _, label = name.partition("=")
        keywords |= {f"$P{n}N": detector, f"$P{n}S": label or None, f"$P{n}E": "0,0"}
        keywords |= {f"$P{n}B": bits[n - 1] if isinstance(bits, list) else bits, f"$P{n}R": top}
    return keywords


def floats(values, names, keywords=None, top=262144, **options):
    values = np.asarray(values, "<f4")
    return data_set(
        values.tobytes(), described(names, len(values), top=top) | (keywords or {}), **options
    )
