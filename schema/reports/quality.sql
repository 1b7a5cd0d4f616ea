-- Quality and drift
-- By instrument and month of acquisition.

-- Quality flags
-- chart: line x=month y=flagged_pct by=instrument
SELECT concat_ws(' ', coalesce(fcs_instrument, 'unknown'), fcs_serial) AS instrument,
    date_trunc('month', coalesce(fcs_date, collected))::DATE AS month, count(*) AS samples,
    round(median(n_events))::BIGINT AS median_events,
    100 * count_if(len(quality_flags) > 0) / count(*) AS flagged_pct,
    count(*) FILTER (few_events) AS few_events, count(*) FILTER (saturated) AS saturated,
    count(*) FILTER (unstable_flow) AS unstable_flow, count(*) FILTER (uncompensated) AS uncompensated
FROM cohort WHERE sample_id IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2;

-- if empty
SELECT 'No case has a sample.';

-- Drift
-- The median, over samples, of the mean intensity of each marker's positive events, in percent of
-- the range. It also changes with the mix of cases; to avoid that, select only normal specimens.
-- chart: line x=month y=intensity by=instrument each=marker
WITH means AS (
    SELECT key, regexp_extract(feature, '^(.+)\+ mean (.+) \((.+)\)$', ['of', 'marker', 'scale']) AS name, value
    FROM (SELECT key, unnest(features) AS feature, unnest(levels) AS value FROM stored.quadrants)
    WHERE contains(feature, '+ mean ')
)
SELECT name.marker || CASE WHEN name.scale = 'events' THEN '' ELSE ' (' || name.scale || ')' END AS marker,
    concat_ws(' ', coalesce(fcs_instrument, 'unknown'), fcs_serial) AS instrument,
    date_trunc('month', coalesce(fcs_date, collected))::DATE AS month,
    count(*) AS samples, median(value) AS intensity
FROM means JOIN (SELECT key, sample_id FROM stored.samples) USING (key)
JOIN (SELECT sample_id, fcs_instrument, fcs_serial, fcs_date, collected, tube_role FROM cohort) USING (sample_id)
WHERE name.of = name.marker AND tube_role = 'specimen' GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- if empty
SELECT 'No specimen tube has a marker with positive events.';
