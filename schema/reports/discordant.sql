-- Cases whose neighbours disagree with their diagnosis
-- These are worth a second look: the diagnosis may be mistyped, or the phenotype may be unusual.
-- $neighbors = 5
-- $at_most = 0.25

-- Discordant cases
-- A case is listed if, of its tubes' nearest other patients, a share of "at_most" or less has its diagnosis.
WITH tubes AS (
    SELECT sample_id, case_id, patient_id, counts_as
    FROM (SELECT sample_id, case_id, patient_id FROM unfiltered.cohort)
    JOIN unfiltered.diagnoses USING (case_id)
    WHERE counts_as IS NOT NULL
), patients AS (
    SELECT a.case_id, a.counts_as AS diagnosis, a.sample_id, arg_min(b.counts_as, rank) AS other_diagnosis,
        arg_min(b.case_id, rank) AS other_case, min(divergence) AS divergence
    FROM neighbors JOIN tubes a USING (sample_id) JOIN tubes b ON b.sample_id = neighbor_id
    WHERE population = 'all' AND a.patient_id <> b.patient_id GROUP BY 1, 2, 3, b.patient_id
), nearest AS (
    FROM patients
    QUALIFY row_number() OVER (PARTITION BY sample_id ORDER BY divergence, other_case) <= $neighbors::INTEGER
)
SELECT case_id, diagnosis,
    mode(other_diagnosis ORDER BY divergence) FILTER (other_diagnosis <> diagnosis) AS neighbors_say,
    count_if(other_diagnosis = diagnosis) AS agreeing, count(*) AS neighbors,
    arg_min(other_case, divergence) AS nearest_case, min(divergence) AS divergence
FROM nearest GROUP BY 1, 2 HAVING agreeing / count(*) <= $at_most::DOUBLE ORDER BY agreeing / count(*), divergence, 1;

-- if empty
WITH tubes AS (
    SELECT sample_id, case_id, patient_id, counts_as
    FROM (SELECT sample_id, case_id, patient_id FROM unfiltered.cohort)
    JOIN unfiltered.diagnoses USING (case_id)
    WHERE counts_as IS NOT NULL
), checked AS (
    SELECT count(DISTINCT a.case_id) AS n, count(DISTINCT b.counts_as) FILTER (b.counts_as <> a.counts_as) AS others
    FROM neighbors JOIN tubes a USING (sample_id) JOIN tubes b ON b.sample_id = neighbor_id
    WHERE population = 'all' AND a.patient_id <> b.patient_id
)
SELECT CASE
    WHEN NOT EXISTS (FROM diagnoses WHERE counts_as IS NOT NULL)
        THEN 'No case could be checked, because none has a diagnosis that votes.'
    WHEN n = 0 THEN 'No case could be checked, because none has another patient with a diagnosis among its neighbours.'
    ELSE format('No case is discordant. Cases checked: {:,} of {:,}.', n, (SELECT count(*) FROM cases))
        || if(others = 0, ' None of them has any neighbour with another diagnosis.', '')
END FROM checked;
