-- Cohort summary
-- Cases are counted once, however many tubes they have.

-- Totals
SELECT count(DISTINCT patient_id) AS patients, count(*) AS cases, sum(n_samples) AS samples,
    sum(n_events) AS events, min(collected) AS first_collected, max(collected) AS last_collected
FROM case_cohort;

-- Diagnoses
-- Spellings and synonyms of a diagnosis are counted together. Remission and follow-up are counted separately.
-- chart: bar x=diagnosis y=cases
SELECT coalesce(diagnosis, 'not given') AS diagnosis, count(*) AS cases,
    count(DISTINCT patient_id) AS patients, sum(n_samples) AS samples
FROM case_cohort GROUP BY 1 ORDER BY cases DESC, 1;

-- Panels
SELECT panel_id, markers, count(*) AS samples, round(median(n_events))::BIGINT AS median_events
FROM samples JOIN panels USING (panel_id) GROUP BY ALL ORDER BY samples DESC, 1;

-- if empty
SELECT 'No case has a sample.';
