-- Format 1. Users read the views in `main`; these tables are what the views are made from.
-- `key` is a digest of a sample's stored values. Paths are relative to the archive's folder.
CREATE SCHEMA stored;

CREATE TABLE stored.migrations (version INTEGER NOT NULL, name VARCHAR NOT NULL);

CREATE TABLE stored.settings (name VARCHAR NOT NULL, value VARCHAR NOT NULL);
-- Salts the digests of file names, and the pseudonyms in exports.
INSERT INTO stored.settings VALUES ('secret', uuid()::VARCHAR || uuid()::VARCHAR);

CREATE TABLE stored.audit (
    logged_at TIMESTAMP NOT NULL,  -- UTC
    actor VARCHAR,
    action VARCHAR NOT NULL,
    key VARCHAR,
    case_id VARCHAR,
    field VARCHAR,
    old_value VARCHAR,
    new_value VARCHAR
);

-- Sheets add their columns to these two: to `tubes` those that differ within a case.
CREATE TABLE stored.cases (
    case_id VARCHAR,
    patient_id VARCHAR,  -- NULL where only the default is known
    diagnosis VARCHAR,
    specimen VARCHAR,
    timepoint VARCHAR,
    collected DATE
);
CREATE TABLE stored.tubes (key VARCHAR);

CREATE TABLE stored.samples (
    key VARCHAR NOT NULL,
    sample_id VARCHAR NOT NULL,
    case_id VARCHAR NOT NULL,
    file_name VARCHAR,  -- kept only while the sample's id comes from it
    added_at TIMESTAMP NOT NULL
);

-- Every file that a sample arrived in.
CREATE TABLE stored.sources (
    key VARCHAR NOT NULL,
    original VARCHAR NOT NULL,
    position INTEGER NOT NULL,  -- among the file's samples, from 0
    suffix VARCHAR NOT NULL,
    is_first BOOLEAN NOT NULL,  -- the one that the sample is derived from
    names VARCHAR[] NOT NULL  -- salted digests of its path's tails, the whole path first
);

CREATE TABLE stored.marker_rules (spelling VARCHAR NOT NULL, marker VARCHAR NOT NULL);

-- Imported populations. `file` has a code for each event: 0 or 1, a position in `classes`, or -1.
CREATE TABLE stored.labels (
    key VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    file VARCHAR NOT NULL,
    classes VARCHAR[],
    parent VARCHAR,
    source VARCHAR NOT NULL,
    origin VARCHAR NOT NULL,  -- the SHA-256 of the file that it came from
    stated_count BIGINT  -- FlowJo's own
);

CREATE TABLE stored.conditions (
    name VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    scaled BOOLEAN NOT NULL,
    parent VARCHAR,
    key VARCHAR  -- NULL: every sample that has its columns
);

CREATE TABLE stored.gates (
    name VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    version INTEGER NOT NULL,
    model VARCHAR NOT NULL,  -- JSON, as `gate export` writes it
    n_vectors INTEGER NOT NULL,
    course VARCHAR,  -- JSON: its labels, options and samples; NULL if it was imported
    inputs VARCHAR  -- a digest of the events that it was trained on
);

CREATE TABLE stored.classifiers (
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    label VARCHAR NOT NULL,
    model VARCHAR NOT NULL  -- JSON, as `classif1 export` writes it
);
CREATE TABLE stored.learned (name VARCHAR NOT NULL, case_id VARCHAR NOT NULL);

-- Everything below is rebuilt from the originals, the tables above and `derived.recipe`.

CREATE TABLE stored.derived (
    key VARCHAR NOT NULL,
    recipe VARCHAR NOT NULL,  -- JSON: the user's choices for this sample
    events_file VARCHAR NOT NULL,
    setup VARCHAR NOT NULL,  -- a digest of the instrument and its channels
    fingerprint VARCHAR,  -- by which an export is recognised; NULL where `key` does that
    panel_id VARCHAR NOT NULL,
    markers VARCHAR[] NOT NULL,
    n_events BIGINT NOT NULL,
    fcs_instrument VARCHAR,
    fcs_serial VARCHAR,
    fcs_date DATE,
    fcs_version VARCHAR,
    tube_role VARCHAR NOT NULL,
    transform VARCHAR NOT NULL,
    compensation VARCHAR NOT NULL,
    few_events BOOLEAN NOT NULL,
    saturated BOOLEAN NOT NULL,
    unstable_flow BOOLEAN,  -- NULL without a time channel
    uncompensated BOOLEAN NOT NULL,
    repaired_offsets BOOLEAN NOT NULL,
    non_finite BOOLEAN NOT NULL,
    unnamed_markers BOOLEAN NOT NULL
);

CREATE TABLE stored.channels (
    key VARCHAR NOT NULL,
    position INTEGER NOT NULL,  -- from 1, as in $PnN
    detector VARCHAR NOT NULL,
    label VARCHAR,
    name VARCHAR NOT NULL,  -- its column in `events`
    kind VARCHAR NOT NULL,
    compared_as VARCHAR,
    scale VARCHAR NOT NULL,
    top DOUBLE,
    voltage DOUBLE,
    saturated_pct DOUBLE,
    spillover DOUBLE[]  -- the share of its dye that each channel sees; NULL if not compensated here
);

CREATE TABLE stored.populations (
    key VARCHAR NOT NULL,
    population VARCHAR NOT NULL,  -- `name`, or `name_class`
    name VARCHAR NOT NULL,  -- its column in `events`
    class VARCHAR,
    parent VARCHAR,
    count BIGINT NOT NULL,
    total BIGINT NOT NULL,  -- of the parent, or else of the sample, less any unknown
    source VARCHAR NOT NULL,
    version INTEGER,  -- of the gate
    stated_count BIGINT,
    warning VARCHAR
);

CREATE TABLE stored.quadrants (key VARCHAR NOT NULL, features VARCHAR[] NOT NULL, levels DOUBLE[] NOT NULL);

CREATE TABLE stored.calls (
    name VARCHAR NOT NULL,
    case_id VARCHAR NOT NULL,
    call VARCHAR NOT NULL,
    coincidence DOUBLE NOT NULL,
    votes INTEGER NOT NULL,
    levels DOUBLE[] NOT NULL,  -- for each of the classifier's positions
    signs VARCHAR[] NOT NULL
);

CREATE TABLE stored.indexes (
    index_id VARCHAR NOT NULL,
    panel_id VARCHAR NOT NULL,
    transform VARCHAR NOT NULL,
    population VARCHAR NOT NULL,
    markers VARCHAR[] NOT NULL,
    version VARCHAR NOT NULL,  -- a digest of the three columns below
    bandwidth VARCHAR NOT NULL,
    unit FLOAT[] NOT NULL,
    codebook FLOAT[] NOT NULL,  -- centre after centre
    n_fitted INTEGER NOT NULL,
    stray_from DOUBLE NOT NULL  -- the misfit past which a sample is outside the codebook
);

CREATE TABLE stored.members (
    index_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    sketch_file VARCHAR NOT NULL,
    landmark BOOLEAN NOT NULL,  -- the index was fitted on it
    misfit DOUBLE NOT NULL,
    shares FLOAT[] NOT NULL,
    logs FLOAT[] NOT NULL,
    x DOUBLE NOT NULL,
    y DOUBLE NOT NULL
);

CREATE TABLE stored.neighbors (
    index_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    neighbor_key VARCHAR NOT NULL,
    divergence DOUBLE NOT NULL
);
