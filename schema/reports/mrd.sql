-- MRD course
-- This lists every population except debris, doublets and dead cells, or the one that you name.
-- $population = all
-- $patient = all

-- Each tube's result
-- "day" counts from the patient's first selected tube. Without dates, it is the number in "timepoint".
-- chart: line x=day y=percent by=patient_id each=population log
WITH followed AS (
    SELECT *, coalesce(collected, min(fcs_date) OVER (PARTITION BY case_id)) AS dated
    FROM (SELECT patient_id, case_id, sample_id, timepoint, collected, fcs_date FROM cohort WHERE sample_id IS NOT NULL)
), timed AS (
    SELECT *, coalesce(
        dated - min(dated) OVER (PARTITION BY patient_id),
        try_cast(regexp_extract(lower(timepoint::VARCHAR), '^(?:day|d)? ?\+?(\d+)$', 1) AS INTEGER)
    ) AS day FROM followed
)
SELECT patient_id, population::VARCHAR AS population, day, timepoint, sample_id, count, denominator,
    percent, ci_low, ci_high, lod_pct, mrd_status, warning
FROM timed JOIN populations USING (sample_id)
WHERE source <> 'rule' AND lower($population) IN ('all', lower(population))
    AND lower($patient) IN ('all', lower(patient_id))
ORDER BY patient_id, 2, day, timepoint, sample_id;

-- if empty
SELECT CASE
    WHEN count(*) = 0 THEN 'No sample has a population, apart from debris, doublets and dead cells. Import, define or train a gate first.'
    WHEN NOT bool_or(lower($population) IN ('all', lower(population)))
        THEN format('No sample has the population "{}". There are: {}.', $population::VARCHAR,
            array_to_string(list_sort(list(DISTINCT population::VARCHAR)), ', '))
    WHEN NOT EXISTS (FROM cases WHERE lower(patient_id) = lower($patient))
        THEN format('No case belongs to the patient "{}".', $patient::VARCHAR)
    ELSE format('No sample of the patient "{}" has such a population.', $patient::VARCHAR)
END FROM populations WHERE source <> 'rule';
