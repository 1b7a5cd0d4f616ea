-- MRD course
-- Patients with more than one case. The parameters are patterns, in which % is any text.
-- $population = %
-- $patient = %

-- Each tube's result
-- "day" counts from the patient's first date, or else is the number in "timepoint".
-- chart: line x=day y=percent by=patient_id each=population log
WITH followed AS (
    SELECT *, coalesce(collected, min(fcs_date) OVER (PARTITION BY case_id)) AS dated
    FROM (SELECT patient_id, case_id, sample_id, timepoint, collected, fcs_date FROM cohort)
    QUALIFY count(DISTINCT case_id) OVER (PARTITION BY patient_id) > 1
), timed AS (
    SELECT *, coalesce(
        dated - min(dated) OVER (PARTITION BY patient_id),
        try_cast(regexp_extract(lower(timepoint::VARCHAR), '^(?:day|d)? ?\+?(\d+)$', 1) AS INTEGER)
    ) AS day FROM followed
)
SELECT patient_id, population::VARCHAR AS population, day, timepoint, sample_id, count, denominator,
    percent, ci_low, ci_high, lod_pct, mrd_status, warning
FROM timed JOIN populations USING (sample_id)
WHERE source <> 'rule' AND population ILIKE $population AND patient_id ILIKE $patient
ORDER BY patient_id, 2, day, timepoint, sample_id;
