"""Fuzz the FCS reader, and the treatment of what it reads, with atheris (`pip install atheris`).

Arguments go to libFuzzer: a folder of small FCS files to start from, `-max_total_time=600`.
Anything but a refusal is a fault.
"""

import sys
import warnings
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["cytoarchive"]):
    from cytoarchive.errors import InputError
    from cytoarchive.formats import lmd
    from cytoarchive.formats.fcs import parse_fcs
    from cytoarchive.formats.keywords import acquisition
    from cytoarchive.methods.cytometry.cleanup import cleanup_rules
    from cytoarchive.preprocess.options import SampleOptions
    from cytoarchive.preprocess.raw import scan
    from cytoarchive.preprocess.sample import preprocess


def read(file: bytes) -> None:
    with suppress(InputError):
        for data_set in lmd.samples(parse_fcs(file)):
            acquisition(data_set.keywords)
            tube = preprocess(scan(data_set), SampleOptions(), {})
            cleanup_rules(tube.subsample, tube.naming, tube.scales)
            assert sum(chunk.shape[1] for chunk in tube.chunks()) == data_set.n_events


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
