import io

import flowio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import parse_fcs
from cytoarchive.formats.fcs_text import parse_text
from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.methods.cytometry.channels import Channel
from tests.fcs_bytes import data_set, described, floats

VALUES = np.random.default_rng(0).normal(500, 300, (50, 3)).astype("f4")
NAMES = ["FSC-A", "SSC-A", "FL1-A"]


@given(st.lists(st.sampled_from([8, 16, 24, 32, 64]), min_size=1, max_size=5), st.booleans())
def test_integers_of_any_widths_are_masked(widths, big):
    rng = np.random.default_rng(sum(widths))
    rows = [[int.from_bytes(rng.bytes(w // 8)) for w in widths] for _ in range(9)]
    order = "big" if big else "little"
    data = b"".join(
        v.to_bytes(w // 8, order) for row in rows for v, w in zip(row, widths, strict=True)
    )
    keywords = described(
        ["P"] * len(widths), 9, "I", widths, "1024.0", "4,3,2,1" if big else "1,2,3,4"
    )
    [read] = parse_fcs(data_set(data, keywords))
    assert read.values.tolist() == [[v % 1024 for v in row] for row in rows]


@pytest.mark.parametrize("packed", [True, False])
def test_ten_bits_packed_or_in_words(packed):
    values = np.random.default_rng(1).integers(1024, size=(12, 3))
    bits = sum(int(v) << (10 * i) for i, v in enumerate(values.ravel())).to_bytes(45, "little")
    data = bits if packed else values.astype("<u2").tobytes()
    [read] = parse_fcs(data_set(data, described(NAMES, 12, "I", 10, 1024)))
    np.testing.assert_array_equal(read.values, values)
    np.testing.assert_array_equal(read.read(5, 9), values[5:9])


def test_fcs_32_mixes_data_types():
    rows = np.array([(1.5, 7, -2.25)], "<f4,<u4,<f8")
    keywords = described(NAMES, 1, bits=[32, 32, 64]) | {"$P2DATATYPE": "I", "$P3DATATYPE": "D"}
    assert parse_fcs(data_set(rows.tobytes(), keywords, version="3.2"))[0].values.tolist() == [
        [1.5, 7, -2.25]
    ]


def test_fcs_10_needs_no_byte_order():
    keywords = described(["FSC", "TI"], 2, "I", 16, 1024) | {"$BYTEORD": None, "$NEXTDATA": None}
    file = data_set(b"\x01\x01\x02\x00\x03\x00\x04\x00", keywords, version=" 1.0")
    assert parse_fcs(file)[0].values.tolist() == [[257, 2], [3, 4]]


@pytest.mark.parametrize("width, data", [(3, b"  1 22333  4"), ("*", b"1,22\n333\t4")])
def test_ascii(width, data):
    file = data_set(data, described(["A", "B"], 2, "A", width))
    assert parse_fcs(file)[0].values.tolist() == [[1, 22], [333, 4]]


WRONG = [
    lambda a, b: (a, b + 1),
    lambda a, b: ("", ""),
    lambda a, b: (0, 0),
    lambda a, b: (a, 99999999),
    lambda a, b: ("junk", "junk"),
    lambda a, b: (a + 7, b),
    lambda a, b: (a, b - 30),
]


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("where", ["header", "text"])
def test_wrong_offsets_in_one_place_are_mended(wrong, where):
    [read] = parse_fcs(floats(VALUES, NAMES, **{where: wrong}))
    np.testing.assert_array_equal(read.values, VALUES)


@pytest.mark.parametrize("shift", [2, 3, 6, 46, 60])
@pytest.mark.parametrize("where", ["header", "text"])
def test_the_values_choose_between_two_starts(where, shift):
    events = np.random.default_rng(0).integers(1024, size=(5000, 3))
    events[:, 2] = np.arange(5000) * 20 % 65536  # The clock wraps around once.
    keywords = described(["FSC", "SSC", "Time"], 5000, "I", 16, 1024) | {"$P3R": 65536}
    wrong = {where: lambda a, b: (a + shift, b + shift)}
    file = data_set(events.astype("<u2").tobytes(), keywords, **wrong) + b"vendor data " * 9
    if shift == 6:  # Off by one event, the wrong start has hardly more faults than the right one.
        with pytest.raises(InputError, match="do not show which is right"):
            parse_fcs(file)
    else:
        np.testing.assert_array_equal(parse_fcs(file)[0].values, events)


@pytest.mark.parametrize("extra", [0, 1, 6, 7, 60])
def test_a_file_cut_after_its_first_data_set_is_refused(extra):
    with pytest.raises(InputError, match="truncated"):
        parse_fcs(floats(VALUES, NAMES, follows=True) + floats(VALUES, NAMES)[:extra])


@pytest.mark.parametrize(
    "segment, label", [(b"/$P3S/CD19/", "CD19"), (b"$P3S/CD19/", "CD19"), (b"PK\x03/$P3S/x/", None)]
)
def test_supplemental_text(segment, label):
    start = len(floats(VALUES, NAMES, {"$BEGINSTEXT": 1000, "$ENDSTEXT": 1000}))
    where = {"$BEGINSTEXT": f"{start:4}", "$ENDSTEXT": f"{start + len(segment) - 1:4}"}
    assert parse_fcs(floats(VALUES, NAMES, where) + segment)[0].keywords.get("$P3S") == label


def test_flowio_reads_our_file_of_no_events():
    write_fcs(file := io.BytesIO(), [Channel("FSC-A"), Channel("FL1-A")], 0, [], {})
    [ours] = parse_fcs(file.getvalue())
    assert ours.values.shape == (0, 2) and not ours.notes
    theirs = flowio.FlowData(file)
    assert (theirs.event_count, len(theirs.events)) == (0, 0)


def test_two_places_that_both_fit_are_refused():
    with pytest.raises(InputError, match="HEADER and TEXT disagree"):
        parse_fcs(floats(VALUES, NAMES, text=lambda a, b: (a + 4, b + 4)) + b"\x01" * 4)


@pytest.mark.parametrize(
    "file, cause",
    [
        (floats(VALUES, NAMES)[:-100], "ends 100 bytes early"),
        (floats(VALUES, NAMES, {"$TOT": 40}), "says 40 events, but DATA holds 50"),
        (floats(VALUES, NAMES, {"$TOT": 10**8}), "says 100,000,000 events"),
        (floats(VALUES, NAMES, {"$TOT": 10**12}), "over the limit"),
        (floats(VALUES, NAMES, {"$PAR": 10**6}), "over the limit"),
        (floats(VALUES, NAMES, {"$MODE": "U"}), "histograms"),
        (b"%PDF-1.4", "not an FCS file"),
        (b"", "empty"),
    ],
    ids=range(8),
)
def test_refusals_give_the_cause(file, cause):
    with pytest.raises(InputError, match=cause):
        parse_fcs(file)


@pytest.mark.parametrize(
    "text, expected",
    [
        (b"/$P1S/CD4//CD8/$P1N/x/", {"$P1S": "CD4/CD8", "$P1N": "x"}),
        (b"/$P1S//$P1N/x/", {"$P1S": "", "$P1N": "x"}),
        (b"/$p1n /$5/$P1N/ $6 ", {"$P1N": "$6"}),
        (b"/$CYT/S\xfcd/$P1S/\xce\xba/", {"$CYT": "Süd", "$P1S": "κ"}),
        (b"\x0cNOTE\x0c\x0cOTHER\x0cy\x0c", {"NOTE": "", "OTHER": "y"}),
    ],
)
def test_text(text, expected):
    assert parse_text(text) == expected


@given(
    st.lists(st.tuples(st.integers(0, 420), st.binary(max_size=4)), max_size=4),
    st.integers(0, 1100),
)
def test_a_damaged_file_is_read_or_refused(edits, length):
    file = bytearray(floats(VALUES, NAMES))
    for at, junk in edits:
        file[at : at + len(junk)] = junk
    try:
        for read in parse_fcs(bytes(file[: max(length, 58)] if length % 2 else file)):
            assert read.values.shape == (read.n_events, len(read.channels))
    except InputError as error:
        assert str(error)


def test_flowio_reads_what_we_write():
    file = io.BytesIO()
    channels = [Channel("FSC-A", range=1024), Channel("FL1-A", "CD4/κ", 1024), Channel("Time")]
    write_fcs(file, channels, len(VALUES), [VALUES[:20], VALUES[20:]], {})
    file.seek(0)
    theirs = flowio.FlowData(file)
    assert (theirs.version, theirs.pns_labels[1]) == ("3.1", "CD4/κ")
    np.testing.assert_array_equal(theirs.as_array(preprocess=False), VALUES)


@pytest.mark.parametrize("checksum", [b"", b"00000000"])
def test_files_joined_end_to_end_are_all_read(checksum):
    read = parse_fcs(floats(VALUES, NAMES) + checksum + floats(VALUES[:9], NAMES))
    assert [data_set.values.tolist() for data_set in read] == [VALUES.tolist(), VALUES[:9].tolist()]
