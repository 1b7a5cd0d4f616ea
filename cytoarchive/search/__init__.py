"""Find the nearest cases and phenotypes, and measure how well that works.

`lookup`, `similar` and `evaluate` differ only in where their tubes come from. Then they all take
the same steps. Throughout, an archived sample is known by its row in `IndexedSamples`, and a set of
samples is an array of rows or a mask over them.

1. `load_samples` (samples.py) reads the indexes of one population from the catalog. The result is
   kept until the archive changes.
2. Each tube becomes a `SearchedTube`: its markers and its sketch. `archived_tube` (tubes.py) loads
   a stored sketch. `read_files` (new_files.py) makes one with the functions that `add` uses.
3. `match_panels` (matching.py) decides, for each tube, on which markers each panel is compared, and
   why the other panels are not. It computes no distance.
4. `compare` (distances.py) estimates the tube's divergence from each sample, and computes exact
   ones on demand. A `MarkerSpace` (spaces.py) keeps the archived samples' side of this work.
5. `rank` (ranking.py) runs steps 3 and 4 for every tube, and joins the tubes of a case.
   `Ranking.nearest` computes exact divergences for a shortlist only.
6. `vote` (voting.py) asks the ranking for the nearest other patients, and turns their labels into
   probabilities.
7. nearest.py builds the result, with `reasons` (reasons.py) and notes (notes.py).

The searched tubes' own archived copies are never among the candidates of steps 3 to 6, so they
cannot influence a distance or a vote. `lookup` ranks them separately, only to list them.

`find` (find.py, thresholds.py) shares only step 1: it counts events, and compares nothing.
"""
