"""Summarise what an archive holds."""

from cytoarchive.results import Info
from cytoarchive.store import cohort
from cytoarchive.store.catalog import FORMAT
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store


def info(store: Store) -> Info:
    """Count the patients, cases, samples and events, and each panel, diagnosis and quality flag."""
    with store.reading() as db:
        return Info(
            format=FORMAT,
            **cohort.totals(db),
            panels=cohort.panel_counts(db),
            diagnoses=cohort.diagnosis_counts(db),
            flags=cohort.quality_flag_counts(db),
        )


def marker_query(store: Store, selection: Selection) -> str:
    """Return a query that shows how the selected samples' detectors and labels were named."""
    return cohort.channel_names_query(None if selection.everything else selection.keys(store))
