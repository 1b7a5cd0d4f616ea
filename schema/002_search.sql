-- Format 2: weighting by rarity, clusters, batches, synonyms, thresholds, watching and backups.
-- An index of format 1 weighs all events alike and has no clusters, until it is fitted again.

ALTER TABLE stored.indexes ADD COLUMN common FLOAT[];  -- each centre's usual share; NULL: no weights
ALTER TABLE stored.indexes ADD COLUMN rarity_floor DOUBLE;
ALTER TABLE stored.members ADD COLUMN cluster INTEGER;

-- `spelling` is a diagnosis_key.
CREATE TABLE stored.synonyms (spelling VARCHAR NOT NULL, diagnosis VARCHAR NOT NULL);

-- Set by the user, in the units of `events`.
CREATE TABLE stored.thresholds (
    marker VARCHAR NOT NULL,
    level VARCHAR NOT NULL,  -- `positive_from`, `dim_to` or `bright_from`
    panel_id VARCHAR,  -- NULL: every panel
    value DOUBLE NOT NULL
);

-- Derived, while the setting `batch_column` is there: the batches that the indexes know.
CREATE TABLE stored.batched (key VARCHAR NOT NULL, batch VARCHAR NOT NULL, is_reference BOOLEAN NOT NULL);

CREATE TABLE stored.corrections (
    index_id VARCHAR NOT NULL,
    batch VARCHAR NOT NULL,
    n_fitted INTEGER NOT NULL,
    correction FLOAT[]  -- as in fine/batch.py; NULL for the batch that the others are moved onto
);

-- Salted digests of the files, and the sheets' rows, that `serve --watch` has taken in. They
-- outlast `remove`, so that an erased file is not taken in again.
CREATE TABLE stored.watched (thing VARCHAR NOT NULL, state VARCHAR NOT NULL);

-- A random id for each change, by which `backup` knows a copy for an earlier state of this archive.
CREATE TABLE stored.history (position BIGINT NOT NULL, id UUID NOT NULL);
INSERT INTO stored.history VALUES (0, uuid());
