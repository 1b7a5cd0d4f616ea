-- One case
-- $case

-- Details
WITH details AS (
    SELECT c.* REPLACE (shown.diagnosis AS diagnosis),
        nullif(c.diagnosis, shown.diagnosis) AS typed_diagnosis, d.problem AS diagnosis_problem
    FROM cases c JOIN stored.diagnosed_cases shown USING (case_id) LEFT JOIN diagnoses d USING (case_id)
    WHERE case_id = $case
)
SELECT field, value FROM (UNPIVOT (SELECT COLUMNS(*)::VARCHAR FROM details) ON * INTO NAME field VALUE value);

-- Tubes
SELECT sample_id, markers, n_events, fcs_instrument AS instrument, fcs_date AS acquired,
    tube_role AS role, compensation, quality_flags
FROM samples JOIN panels USING (panel_id) WHERE case_id = $case ORDER BY sample_id;

-- if empty
SELECT 'The case has no tubes.';

-- Populations
SELECT sample_id, population, count, denominator, percent, ci_low, ci_high,
    CASE WHEN source <> 'rule' THEN lod_pct END AS lod_pct,
    CASE WHEN source <> 'rule' THEN mrd_status END AS mrd_status, source, warning
FROM populations WHERE sample_id IN (SELECT sample_id FROM samples WHERE case_id = $case)
ORDER BY sample_id, source = 'rule', population;

-- CLASSIF1 calls
-- Where a call is withheld, "reason" says why.
SELECT classifier, call, coincidence, votes, learning, reason FROM calls WHERE case_id = $case ORDER BY 1;

-- Triple matrix
-- Each value is below, within or above the reference group's range. "masks" is what each class expects.
WITH positions AS (
    SELECT name AS classifier, json_extract_string(model, '$.classes[*]') AS classes,
        unnest(json_extract(model, '$.positions[*]')) AS definition
    FROM stored.classifiers
)
SELECT t.classifier, feature, value, sign, list_transform(
    list_zip(classes, json_extract_string(definition, '$.mask[*]')),
    pair -> pair[1] || ' ' || CASE pair[2] WHEN '1' THEN '+' WHEN '-1' THEN '-' ELSE pair[2] END
) AS masks
FROM triple_matrix t JOIN positions p ON p.classifier = t.classifier AND feature = json_extract_string(definition, '$.feature')
WHERE case_id = $case ORDER BY 1, 2;

-- MRD over time
-- All of this patient's cases.
-- chart: line x=when y=percent by=population log
WITH tubes AS (
    SELECT case_id, sample_id, timepoint, coalesce(collected, fcs_date) AS dated FROM cohort
    WHERE patient_id = (SELECT patient_id FROM cases WHERE case_id = $case) AND sample_id IS NOT NULL
    QUALIFY count(DISTINCT case_id) OVER () > 1
)
SELECT
    CASE WHEN count(dated) OVER () = count(*) OVER () THEN dated::VARCHAR
        ELSE coalesce(timepoint::VARCHAR, case_id) END AS "when",
    case_id, timepoint, population, count, percent, lod_pct, mrd_status, warning
FROM tubes JOIN populations USING (sample_id) WHERE source <> 'rule'
ORDER BY CASE WHEN "when" = dated::VARCHAR THEN dated END,
    try_cast(regexp_extract(timepoint::VARCHAR, '\d+') AS BIGINT) NULLS FIRST, case_id, population;
