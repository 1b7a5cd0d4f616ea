-- What users query. Their columns follow the archive's markers, populations and sheets, so
-- store/views.py fills in the placeholders, and makes them again whenever that gives other SQL.

-- A case without a patient counts as a patient of its own, who is never one of the stated ones.
CREATE OR REPLACE VIEW cases AS
SELECT * REPLACE (coalesce(patient_id, CASE
    WHEN case_id IN (SELECT patient_id FROM stored.cases) THEN 'unknown (case ' || case_id || ')'
    ELSE case_id
END) AS patient_id)
FROM stored.cases;

-- What each case counts as. store/diagnoses.py keeps stored.meanings current, and gives the join.
CREATE OR REPLACE VIEW diagnoses AS
SELECT c.case_id, c.diagnosis, m.name, m.state, m.counts_as, m.problem
FROM stored.cases c ${join_meanings} WHERE c.diagnosis IS NOT NULL;

-- `cases`, with the diagnosis as it is understood. `cohort` and `case_cohort` are made from this.
CREATE OR REPLACE VIEW stored.diagnosed_cases AS
SELECT
    c.* REPLACE (m.diagnosis AS diagnosis),
    c.diagnosis AS typed_diagnosis,
    m.name AS diagnosis_name,
    m.state AS diagnosis_state,
    m.counts_as
FROM main.cases c ${join_meanings};

CREATE OR REPLACE VIEW samples AS
SELECT
    COLUMNS(c -> c NOT IN ('key', 'recipe', 'events_file', 'setup', 'fingerprint', 'markers')),
    list_filter([
        CASE WHEN few_events THEN 'few_events' END,
        CASE WHEN saturated THEN 'saturated' END,
        CASE WHEN unstable_flow THEN 'unstable_flow' END,
        CASE WHEN uncompensated THEN 'uncompensated' END,
        CASE WHEN repaired_offsets THEN 'repaired_offsets' END,
        CASE WHEN non_finite THEN 'non_finite' END,
        CASE WHEN doubtful_scale THEN 'doubtful_scale' END
    ], flag -> flag IS NOT NULL) AS quality_flags
FROM (FROM stored.samples JOIN stored.derived USING (key) LEFT JOIN stored.tubes USING (key));

CREATE OR REPLACE VIEW channels AS
SELECT s.sample_id, c.* EXCLUDE (key) FROM stored.channels c JOIN stored.samples s USING (key);

CREATE OR REPLACE VIEW scales AS
SELECT sample_id, scale, top, shape FROM stored.scales JOIN stored.samples USING (key);

CREATE OR REPLACE VIEW panels AS
SELECT panel_id, min(markers) AS markers, count(*) AS n_samples FROM stored.derived GROUP BY ALL;

CREATE OR REPLACE MACRO limit_of(what, usual) AS
    coalesce((SELECT max(value::BIGINT) FROM stored.settings WHERE name = what), usual);

-- Wilson's 95% interval, for counting error alone.
CREATE OR REPLACE MACRO wilson_pct(n, total, side) AS 100 * least(1, greatest(0,
    (n + 1.96^2 / 2 + side * 1.96 * sqrt(n * (1 - n / nullif(total, 0)) + 1.96^2 / 4)) / (total + 1.96^2)
)) * sign(nullif(total, 0));

-- A count as it is reported for measurable residual disease.
CREATE OR REPLACE MACRO mrd(n, total) AS {
    percent: 100 * n / nullif(total, 0),
    ci_low: wilson_pct(n, total, -1),
    ci_high: wilson_pct(n, total, 1),
    lod_pct: 100 * limit_of('detection', 20) / nullif(total, 0),
    loq_pct: 100 * limit_of('quantification', 50) / nullif(total, 0),
    mrd_status: CASE
        WHEN total = 0 OR n IS NULL THEN NULL
        WHEN n < limit_of('detection', 20) THEN 'below limit of detection'
        WHEN n < limit_of('quantification', 50) THEN 'detected, not quantifiable'
        ELSE 'quantified'
    END
};

CREATE OR REPLACE VIEW populations AS
SELECT
    sample_id,
    population COLLATE NOCASE AS population,
    count,
    coalesce(parent, 'all events') AS denominator,
    total AS denominator_count,
    reported.*,
    warning,
    source,
    name AS gate,
    class,
    parent,
    version,
    stated_count AS flowjo_count
FROM (
    SELECT *, mrd(count, total) AS reported
    FROM (FROM stored.populations UNION ALL BY NAME FROM stored.withheld)
)
JOIN stored.samples USING (key);

CREATE OR REPLACE VIEW gates AS
SELECT
    name,
    version,
    json_extract_string(course, '$$.labels') AS labels,
    from_json(model, '{"parent": "VARCHAR"}').parent AS parent,
    json_array_length(course, '$$.keys') AS n_samples,
    json_extract_string(model, '$$.gate.machine.gamma')::DOUBLE AS gamma,
    json_extract_string(model, '$$.gate.machine.cost')::DOUBLE AS cost,
    n_vectors,
    json_extract(model, '$$.gate.calibration_f1')::DOUBLE AS calibration_f1,
    json_extract_string(model, '$$.channels[*]') AS channels
FROM stored.gates;

CREATE OR REPLACE VIEW gate_history AS
SELECT
    name, version, action, logged_at, author, former_name,
    bool_or(key IS NULL) AS for_panel,
    coalesce(list(sample_id ORDER BY sample_id) FILTER (key IS NOT NULL), []) AS samples
FROM stored.gate_versions JOIN stored.gate_changes USING (name, version)
LEFT JOIN stored.samples USING (key) GROUP BY ALL;

-- A row for each gate. It describes the gate for the panel, or else for the first of its samples.
CREATE OR REPLACE VIEW gate_tree AS
WITH definitions AS (
    SELECT
        name, key, gate ->> 'name' AS display_name, gate -> 'shape' ->> 'type' AS kind,
        gate ->> 'parent' AS parent, source,
        json_extract_string(gate, '$$.shape.dimensions[*].channel') AS channels
    FROM stored.shapes
    UNION ALL BY NAME SELECT
        name, key, 'condition' AS kind, parent, 'SQL' AS source, text AS condition,
        (
            SELECT coalesce(list(DISTINCT c.name ORDER BY c.name), []) FROM (SELECT DISTINCT name FROM stored.channels) c
            WHERE contains(lower(json_serialize_sql('SELECT ' || text)), lower('[' || to_json(c.name) || ']'))
        ) AS channels
    FROM stored.conditions
    UNION ALL BY NAME SELECT name, key, 'labels' AS kind, parent, source FROM stored.labels
    UNION ALL BY NAME
    SELECT name, 'trained' AS kind, parent, 'SVM' AS source, channels, version FROM main.gates
)
SELECT
    name,
    coalesce(display_name, name) AS display_name,
    kind,
    parent,
    coalesce(channels, []) AS channels,
    condition,
    source,
    key IS NULL AS for_panel,
    count(key) OVER (PARTITION BY name) AS n_single_samples,
    coalesce(version, (SELECT max(version) FROM stored.gate_versions v WHERE v.name = d.name), 1) AS version
FROM definitions d
QUALIFY row_number() OVER (PARTITION BY name ORDER BY key NULLS FIRST) = 1;

-- What the events say of a case: the mean over its specimen tubes.
CREATE OR REPLACE VIEW stored.measured AS
WITH tubes AS NOT MATERIALIZED (
    SELECT key, case_id FROM stored.samples JOIN stored.derived USING (key) WHERE tube_role = 'specimen'
)
SELECT case_id, feature, avg(value) AS value, source
FROM (
    SELECT case_id, unnest(features) AS feature, unnest(levels) AS value, 'events' AS source
    FROM stored.quadrants JOIN tubes USING (key)
    UNION ALL SELECT case_id, population || '_pct', 100 * count / total, 'population'
    FROM stored.populations JOIN tubes USING (key) WHERE source <> 'rule' AND total > 0
) GROUP BY ALL;

CREATE OR REPLACE VIEW features AS
FROM stored.measured
UNION ALL FROM (
    SELECT case_id, unnest([${sheet_features}]::VARCHAR[]), unnest([${sheet_values}]::DOUBLE[]) AS v, 'sheet'
    FROM stored.cases
) WHERE v IS NOT NULL;

CREATE OR REPLACE VIEW triple_matrix AS
FROM (
    SELECT
        name AS classifier,
        case_id,
        unnest(json_extract_string(model, '$$.positions[*].feature')) AS feature,
        unnest(levels) AS value,
        unnest(signs) AS sign
    FROM stored.calls JOIN stored.classifiers USING (name)
) WHERE sign IS NOT NULL;

CREATE OR REPLACE VIEW calls AS
SELECT
    name AS classifier, case_id, call, coincidence, votes, l.name IS NOT NULL AS learning,
    k.label AS label_column, labels.label, reason
FROM stored.calls JOIN stored.classifiers k USING (name)
LEFT JOIN (SELECT DISTINCT * FROM stored.learned) l USING (name, case_id)
LEFT JOIN (
    SELECT case_id, unnest([${label_names}]::VARCHAR[]) AS name, unnest([${label_values}]::VARCHAR[]) AS label
    FROM stored.cases c ${join_meanings}
) labels USING (name, case_id);

CREATE OR REPLACE VIEW stored.called_cases AS
FROM stored.diagnosed_cases LEFT JOIN (
    SELECT case_id ${calls}
    FROM (
        SELECT name, case_id, call, coincidence, votes, l.name IS NOT NULL AS learning
        FROM stored.calls LEFT JOIN (SELECT DISTINCT * FROM stored.learned) l USING (name, case_id)
    ) GROUP BY case_id
) USING (case_id);

CREATE OR REPLACE VIEW cohort AS
SELECT cases.*, tubes.* EXCLUDE (case_id)
FROM stored.called_cases cases LEFT JOIN (
    FROM samples LEFT JOIN (
        SELECT sample_id ${percents}
        FROM stored.populations JOIN stored.samples USING (key) GROUP BY sample_id
    ) USING (sample_id)
) tubes USING (case_id);

-- A case's percentage pools the events of those of its specimen tubes that have the population.
CREATE OR REPLACE VIEW case_cohort AS
SELECT * REPLACE (coalesce(n_samples, 0) AS n_samples)
FROM stored.called_cases
LEFT JOIN (
    SELECT case_id, count(*) AS n_samples, sum(n_events)::BIGINT AS n_events
    FROM samples GROUP BY case_id
) USING (case_id)
LEFT JOIN (
    SELECT case_id ${percents}
    FROM stored.populations JOIN stored.samples USING (key) JOIN stored.derived USING (key)
    WHERE tube_role = 'specimen' GROUP BY case_id
) USING (case_id);

CREATE OR REPLACE VIEW audit AS
SELECT a.logged_at, a.actor, a.action, s.sample_id, a.case_id, a.field, a.old_value, a.new_value
FROM stored.audit a LEFT JOIN stored.samples s USING (key);

-- FINE

CREATE OR REPLACE VIEW indexes AS
SELECT
    index_id, panel_id, transform, population, markers, n_samples, bandwidth,
    CASE WHEN common IS NULL THEN 'even' ELSE 'rare' END AS weighting,
    (SELECT nullif(max(value), '') FROM stored.settings WHERE name = 'batch_column') AS corrected_for,
    version
FROM stored.indexes
JOIN (SELECT index_id, count(*) AS n_samples FROM stored.members GROUP BY ALL) USING (index_id);

CREATE OR REPLACE VIEW neighbors AS
SELECT
    i.index_id,
    i.population,
    s.sample_id,
    other.sample_id AS neighbor_id,
    row_number() OVER (
        PARTITION BY i.index_id, i.population, s.sample_id ORDER BY n.divergence, n.neighbor_key
    ) AS rank,
    n.divergence
FROM stored.neighbors n
JOIN stored.indexes i USING (index_id)
JOIN stored.samples s USING (key)
JOIN stored.samples other ON other.key = n.neighbor_key;

-- Computed from the signatures on demand, so nothing stored grows with the number of pairs.
CREATE OR REPLACE VIEW kl_matrix AS
WITH signed AS NOT MATERIALIZED (
    SELECT index_id, key, sample_id, shares, logs, list_dot_product(shares, logs)::DOUBLE AS own
    FROM stored.members JOIN stored.samples USING (key)
), known AS (
    SELECT index_id, key, neighbor_key, divergence FROM stored.neighbors
    UNION SELECT index_id, neighbor_key, key, divergence FROM stored.neighbors
)
SELECT
    i.index_id,
    i.population,
    a.sample_id,
    b.sample_id AS other_id,
    greatest(
        a.own + b.own
        - (list_dot_product(a.shares, b.logs)::DOUBLE + list_dot_product(b.shares, a.logs)),
        0
    ) AS estimate,
    known.divergence AS exact
FROM signed a
JOIN signed b ON a.index_id = b.index_id AND a.key <> b.key
JOIN stored.indexes i ON i.index_id = a.index_id
LEFT JOIN known ON known.index_id = a.index_id AND known.key = a.key AND known.neighbor_key = b.key;

CREATE OR REPLACE VIEW embedding AS
SELECT index_id, population, sample_id, x, y, cluster
FROM stored.members JOIN stored.indexes USING (index_id) JOIN stored.samples USING (key);

-- Events. No path is stored in a view, so that the folder can be moved or copied. A connection
-- binds them with: SET VARIABLE event_files = event_files('/path/to/archive');

CREATE OR REPLACE MACRO event_files(folder) AS (
    SELECT {
        events: map(list(sample_id), list(folder || '/' || events_file)),
        memberships: map(
            list(sample_id) FILTER (file IS NOT NULL), list(folder || '/' || file) FILTER (file IS NOT NULL)
        )
    }
    FROM (
        SELECT sample_id, events_file, file
        FROM stored.samples JOIN stored.derived USING (key) LEFT JOIN stored.memberships USING (key)
        UNION ALL SELECT '', '${no_events}', '${no_events}'  -- DuckDB cannot read a list of no files
    )
);

-- DuckDB takes each path for a pattern, so that `lab[2]` would find the files of `lab2`.
CREATE OR REPLACE MACRO literal_path(path) AS
    replace(replace(replace(path, '[', '[[]'), '*', '[*]'), '?', '[?]');

CREATE OR REPLACE MACRO bound_files(kind) AS struct_extract(coalesce(
    getvariable('event_files'),
    error('first run: SET VARIABLE event_files = event_files(''/path/to/archive'')')::STRUCT(
        events MAP(VARCHAR, VARCHAR), memberships MAP(VARCHAR, VARCHAR)
    )
), kind);

CREATE OR REPLACE MACRO bound_paths(kind) AS
    list_transform(map_values(bound_files(kind)), path -> literal_path(path));

-- Columns are matched by Parquet field id, so no file is opened until its rows are needed.
CREATE OR REPLACE VIEW stored.ungated_events AS
SELECT f.sample_id, e.* EXCLUDE (filename)
FROM read_parquet(
    bound_paths('events'), filename = true, hive_partitioning = false, schema = ${event_schema}
) e
JOIN (
    SELECT unnest(map_keys(bound_files('events'))) AS sample_id, unnest(map_values(bound_files('events'))) AS filename
) f USING (filename);

-- A row for each sample, as store/memberships.py describes it. The grouping tells DuckDB that there
-- is only one, so it joins the samples to it before it joins their events.
CREATE OR REPLACE VIEW stored.gate_bits AS
SELECT sample_id ${bit_columns}
FROM read_parquet(
    bound_paths('memberships'), filename = true, hive_partitioning = false, schema = ${membership_schema}
)
JOIN (
    SELECT unnest(map_keys(bound_files('memberships'))) AS sample_id, unnest(map_values(bound_files('memberships'))) AS filename
) USING (filename)
GROUP BY sample_id;

CREATE OR REPLACE VIEW events AS
SELECT e.* REPLACE (e.event AS event ${gate_columns}) FROM stored.ungated_events e ${join_gate_bits};

CREATE OR REPLACE MACRO sample_events(id) AS TABLE
SELECT e.* REPLACE (e.event AS event ${gate_columns})
FROM (
    SELECT id::VARCHAR AS sample_id, *
    FROM read_parquet(
        literal_path(coalesce(map_extract(bound_files('events'), id::VARCHAR)[1], error('no sample ' || id))),
        hive_partitioning = false
    )
    UNION ALL BY NAME (SELECT NULL::BIGINT AS event ${population_columns} WHERE false)
) e, (
    SELECT count(*) ${bit_columns}
    FROM read_parquet(
        literal_path(coalesce(
            map_extract(bound_files('memberships'), id::VARCHAR)[1], map_extract(bound_files('memberships'), '')[1]
        )),
        hive_partitioning = false, schema = ${membership_schema}
    )
) m;

-- The common scale, as in methods/cytometry/transforms.py. Logicle has no closed form: it is the root of
-- its inverse, reached by Newton's method from an arcsinh of the same slope and top.
CREATE OR REPLACE MACRO logicle_step(y, x) AS
    y - (${logicle_a} * exp(${logicle_b} * y) - ${logicle_c} * exp(-${logicle_d} * y)
         + ${logicle_c} - ${logicle_a} - x)
      / (${logicle_a} * ${logicle_b} * exp(${logicle_b} * y)
         + ${logicle_c} * ${logicle_d} * exp(-${logicle_d} * y));

CREATE OR REPLACE MACRO on_scale(x, scale, top) AS CASE scale
    WHEN 'linear' THEN x / top
    WHEN 'arcsinh' THEN asinh(x / top * ${top_per_cofactor}) / asinh(${top_per_cofactor})
    WHEN 'logicle' THEN ${logicle_zero} + sign(x) * list_reduce(
        [asinh(abs(x) / top / ${logicle_a} / 2) / ${logicle_b}, abs(x) / top, abs(x) / top, abs(x) / top],
        (y, size) -> logicle_step(y, size)
    )
    ELSE x
END::FLOAT;

CREATE OR REPLACE VIEW scaled_events AS
SELECT e.* REPLACE (e.event AS event ${scaled_columns})
FROM events e
JOIN (SELECT sample_id ${scales} FROM channels GROUP BY sample_id) s USING (sample_id);
