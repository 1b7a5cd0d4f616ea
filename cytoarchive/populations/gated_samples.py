"""Find the archived samples that a workspace's or an experiment's gates were made on."""

from collections.abc import Mapping, Sequence
from functools import cache

from cytoarchive.errors import InputError, listed, reading
from cytoarchive.formats.gate_trees import GatedSample, GateTree
from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.archived import ArchivedSample
from cytoarchive.store.names import keys_by_file_name
from cytoarchive.store.store import Store


def named_samples(
    store: Store, names: Sequence[str], samples: Sequence[ArchivedSample]
) -> list[ArchivedSample]:
    """Return the samples whose file's path is most like a name, or else whose id is one."""
    with store.reading() as db:
        matches = keys_by_file_name(db, names)
    for keys in matches:
        if named := [sample for sample in samples if sample.key in keys]:
            return named
    return [sample for sample in samples if sample.sample_id in names]


def match_trees(
    store: Store, trees: Sequence[GateTree], samples: Sequence[ArchivedSample], warnings: list[str]
) -> tuple[dict[str, GateTree], list[str]]:
    """Return each found sample's tree by its key, and the file names that were not found."""

    @cache
    def keywords(original: str, position: int) -> Mapping[str, str]:
        with reading(path := store.folder / original):
            return open_samples(path)[position].keywords

    def candidates(gated: GatedSample) -> list[ArchivedSample]:
        """A name counts only if neither the number of events nor a keyword differs."""
        certain, possible, renamed = [], [], []
        for sample in (sample for sample in samples if gated.n_events in (None, sample.n_events)):
            found = keywords(sample.original, sample.position)
            is_same = gated.is_same_acquisition(found, sample.n_events)
            if is_same:
                certain.append(sample)
            elif is_same is None:
                possible.append(sample)
                if found.get("$FIL") == gated.keywords.get("$FIL", gated.file_names[-1]):
                    renamed.append(sample)
        return named_samples(store, gated.file_names, certain or possible) or certain or renamed

    claims: dict[str, list[GateTree]] = {}
    absent, by_name_only = [], []
    for tree in trees:
        if tree.sample is None:
            continue
        found, file_name = candidates(tree.sample), tree.sample.file_names[-1]
        if len(found) > 1:
            ids = listed(sample.sample_id for sample in found)
            raise InputError(f"{file_name} could be {ids}; say which with --sample")
        if found:
            claims.setdefault(found[0].key, []).append(tree)
            [sample] = found
            if not tree.sample.is_same_acquisition(
                keywords(sample.original, sample.position), sample.n_events
            ):
                by_name_only.append(sample.sample_id)
        else:
            absent.append(file_name)
    if any(len(claiming) > 1 for claiming in claims.values()):
        raise InputError(
            "several of its samples have the same name and number of events; "
            "save a workspace that has each sample once"
        )
    if by_name_only:
        warnings.append(
            f"{listed(by_name_only)}: matched by file name, since no time of acquisition can be "
            "compared; check that the gates were made on this sample"
        )
    return {key: tree for key, [tree] in claims.items()}, absent
