-- Format 3: what sheets' rows have matched, what was removed, and the inputs of derived data.

-- The rows of case sheets that were applied. All text is kept as salted digests.
CREATE TABLE stored.sheet_rows (
    name VARCHAR NOT NULL,  -- the file, sample or case that the row names
    folder VARCHAR NOT NULL,  -- of the sheet
    sheet VARCHAR NOT NULL,
    path VARCHAR,  -- of the file that came with it
    keys VARCHAR[] NOT NULL,  -- the samples that it matched; none if it describes only a case
    sample_id VARCHAR,  -- the other ids that the row states
    case_id VARCHAR,
    patient_id VARCHAR,
    content VARCHAR NOT NULL,  -- all its cells together
    cells UINTEGER[]  -- for each cell, checksums of its column, value and text; NULL after a removal
);

-- A salted digest of a row's name and of the events that came under it, while the row was about others.
CREATE TABLE stored.other_events (digest VARCHAR NOT NULL);

-- Salted digests of the removed samples' keys, and of the removed cases' and patients' ids.
CREATE TABLE stored.removed (digest VARCHAR NOT NULL, with_patient BOOLEAN NOT NULL);

-- Earlier formats logged users' SQL as it was typed. Since this one, names in it are masked.
ALTER TABLE stored.audit ADD COLUMN is_verbatim BOOLEAN DEFAULT true;

-- The populations that have a FINE index, besides all events.
CREATE TABLE stored.indexed_populations (population VARCHAR NOT NULL);
INSERT INTO stored.indexed_populations
SELECT DISTINCT population FROM stored.indexes WHERE population <> 'all';

-- JSON: for a sample's events, and each of its gates and sketches, a digest of what it was made from.
-- A sample without a row is of an earlier format: its gates' results are in its events' file.
CREATE TABLE stored.inputs (key VARCHAR NOT NULL, digests VARCHAR NOT NULL);

-- The file with the results of a sample's gates, if it has any.
CREATE TABLE stored.memberships (key VARCHAR NOT NULL, file VARCHAR NOT NULL);

ALTER TABLE stored.classifiers ADD COLUMN training VARCHAR;  -- JSON: how it was made
ALTER TABLE stored.classifiers ADD COLUMN inputs VARCHAR;  -- a digest of the values that it learned
ALTER TABLE stored.classifiers ADD COLUMN withdrawn VARCHAR;  -- why it could not be trained again

-- For each case, a hash of what its calls were made from.
CREATE TABLE stored.classified (case_id VARCHAR NOT NULL, inputs UBIGINT NOT NULL);

-- A call may be withheld, with its reason.
CREATE OR REPLACE TABLE stored.calls AS SELECT *, NULL::VARCHAR AS reason FROM stored.calls;

-- The user's additions to the vocabulary of diagnoses and states, as `Term` describes them.
CREATE TABLE stored.vocabulary (
    kind VARCHAR NOT NULL, text VARCHAR NOT NULL, meaning VARCHAR NOT NULL, scope VARCHAR NOT NULL
);

-- Derived: what a typed diagnosis counts as, with each set of stated values that it occurs with.
CREATE TABLE stored.meanings (
    typed VARCHAR NOT NULL,
    stated VARCHAR NOT NULL,  -- the cells of the columns that are read for the state, joined
    inputs VARCHAR NOT NULL,  -- a digest of the rules and the name that it was made from
    diagnosis VARCHAR NOT NULL,  -- This and the next four are as `Meaning` describes them.
    name VARCHAR,
    state VARCHAR,
    counts_as VARCHAR,
    problem VARCHAR
);
DROP MACRO IF EXISTS disease_state;
DROP MACRO IF EXISTS says;
DROP MACRO IF EXISTS diagnosis_key;

-- What each sample's file says about its scale, as in store/scales.py, and the scale that it has.
CREATE TABLE stored.scales (
    key VARCHAR NOT NULL,
    scale VARCHAR NOT NULL,  -- the transform, or for transformed values their ends, such as 0-4096
    top DOUBLE,  -- of transformed values, or the range that is assumed for raw ones
    is_form_stated BOOLEAN NOT NULL,
    shape VARCHAR,  -- NULL for a sample of an earlier format, until it is built again
    size DOUBLE,
    reach DOUBLE,
    stated_top DOUBLE
);
INSERT INTO stored.scales BY NAME
SELECT
    key, transform AS scale, stated_top,
    (recipe ->> 'transform') <> 'auto' OR (recipe ->> 'range') IS NOT NULL AS is_form_stated
FROM stored.derived LEFT JOIN (
    SELECT key, max(top) AS stated_top FROM stored.channels
    WHERE compared_as IS NOT NULL AND kind = 'fluorescence' GROUP BY key
) USING (key);

-- A sample keeps the form that it was read in, until `reindex` or `correct` chooses it again.
UPDATE stored.derived SET recipe = json_merge_patch(
    recipe, json_object('form', CASE transform WHEN 'none' THEN 'transformed' ELSE 'raw' END)
);
ALTER TABLE stored.derived ADD COLUMN doubtful_scale BOOLEAN DEFAULT false;
ALTER TABLE stored.indexes ADD COLUMN top DOUBLE;  -- of transformed values; NULL in earlier formats

-- The scale that a condition or a threshold was made for. Earlier formats did not record it: a
-- condition is taken to be for the raw samples in which it found events, or else the transformed ones.
ALTER TABLE stored.conditions ADD COLUMN scale VARCHAR;
UPDATE stored.conditions c SET scale = coalesce((
    SELECT first(transform ORDER BY transform)
    FROM stored.populations p JOIN stored.derived d USING (key)
    WHERE p.name = c.name AND CASE WHEN c.key IS NULL THEN p.count > 0 ELSE p.key = c.key END
), 'arcsinh');
UPDATE stored.conditions SET scale = 'linear' WHERE NOT scaled AND scale IN ('arcsinh', 'logicle');
ALTER TABLE stored.thresholds ADD COLUMN scale VARCHAR;
UPDATE stored.thresholds t SET scale = coalesce((
    SELECT min(CASE WHEN transform IN ('arcsinh', 'logicle') THEN 'linear' ELSE transform END)
    FROM stored.indexes i
    WHERE list_contains(i.markers, t.marker) AND i.panel_id = coalesce(t.panel_id, i.panel_id)
), 'linear');

-- The populations that a sample has the markers for, but not the scale.
CREATE TABLE stored.withheld (
    key VARCHAR NOT NULL,
    population VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    class VARCHAR,
    parent VARCHAR,
    source VARCHAR NOT NULL,
    warning VARCHAR NOT NULL  -- the reason
);

-- Gates that were drawn or imported, as `StoredShape` describes them.
CREATE TABLE stored.shapes (
    name VARCHAR NOT NULL,
    key VARCHAR,  -- NULL: every sample that has its channels and scale
    gate VARCHAR NOT NULL,  -- JSON, as in methods/gates/serialization.py
    channels VARCHAR NOT NULL,  -- JSON
    scale VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    stated_count BIGINT
);

-- Each version of each gate. The versions that one command made have the same `position`.
CREATE TABLE stored.gate_versions (
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    position INTEGER NOT NULL,
    action VARCHAR NOT NULL,
    former_name VARCHAR,  -- if this version renamed it
    logged_at TIMESTAMP,  -- UTC; this and the author are NULL for a gate of an earlier format
    author VARCHAR
);

-- What a version changed: the gate for the panel, or for one sample.
CREATE TABLE stored.gate_changes (
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    key VARCHAR,
    kind VARCHAR,  -- This and the definition are NULL where the gate was deleted.
    definition VARCHAR,  -- JSON
    made_from VARCHAR[] NOT NULL  -- the samples that it is erased with
);
