-- Cases whose neighbours disagree with their diagnosis
-- Worth a second look: the diagnosis may be mistyped, or the phenotype unusual.
-- $neighbors = 5
-- $at_most = 0.25

-- Discordant cases
-- Of each tube's nearest other patients, at most this share has the case's diagnosis.
WITH tubes AS (
    SELECT sample_id, case_id, patient_id, counts_as
    FROM (SELECT sample_id, case_id, patient_id FROM cohort) JOIN diagnoses USING (case_id)
    WHERE counts_as IS NOT NULL
), patients AS (
    SELECT a.case_id, a.counts_as AS diagnosis, a.sample_id, arg_min(b.counts_as, rank) AS theirs,
        arg_min(b.case_id, rank) AS other, min(divergence) AS divergence
    FROM neighbors JOIN tubes a USING (sample_id) JOIN tubes b ON b.sample_id = neighbor_id
    WHERE population = 'all' AND a.patient_id <> b.patient_id GROUP BY 1, 2, 3, b.patient_id
), nearest AS (
    FROM patients
    QUALIFY row_number() OVER (PARTITION BY sample_id ORDER BY divergence, other) <= $neighbors::INTEGER
)
SELECT case_id, diagnosis, mode(theirs ORDER BY divergence) FILTER (theirs <> diagnosis) AS neighbors_say,
    count_if(theirs = diagnosis) AS agreeing, count(*) AS neighbors,
    arg_min(other, divergence) AS nearest_case, min(divergence) AS divergence
FROM nearest GROUP BY 1, 2 HAVING agreeing / count(*) <= $at_most::DOUBLE ORDER BY agreeing / count(*), divergence, 1;
