-- How often a sample's nearest neighbour from another patient has the same value of one column.
-- `chance` is for a sample taken at random from its index, and `by_diagnosis` for one with the
-- neighbour's diagnosis. `strength` runs from 0 at chance to 1 for always.
WITH valued AS (
    SELECT index_id, sample_id, patient_id, coalesce(counts_as, '') AS kind, value
    FROM (SELECT sample_id, case_id, patient_id, {batch} AS value FROM cohort WHERE {column} IS NOT NULL)
    JOIN embedding USING (sample_id) LEFT JOIN diagnoses USING (case_id)
    WHERE lower(population) = lower($population)
), nearest AS (
    SELECT a.index_id, a.value, a.kind AS own_kind, arg_min(b.value, rank) AS found, arg_min(b.kind, rank) AS kind
    FROM neighbors n JOIN valued a USING (index_id, sample_id)
    JOIN valued b ON b.index_id = n.index_id AND b.sample_id = n.neighbor_id AND b.patient_id <> a.patient_id
    GROUP BY a.index_id, a.sample_id, a.value, a.kind
), shares AS (
    SELECT
        avg((found = value)::INTEGER) AS same,
        avg((of_value.n - 1) / (of_index.n - 1)) AS chance,
        avg((coalesce(of_both.n, 0) - (own_kind = kind)::INTEGER) / (of_kind.n - (own_kind = kind)::INTEGER)) AS by_diagnosis
    FROM nearest
    JOIN (SELECT index_id, count(*) AS n FROM valued GROUP BY ALL) of_index USING (index_id)
    JOIN (SELECT index_id, value, count(*) AS n FROM valued GROUP BY ALL) of_value USING (index_id, value)
    JOIN (SELECT index_id, kind, count(*) AS n FROM valued GROUP BY ALL) of_kind USING (index_id, kind)
    LEFT JOIN (SELECT index_id, kind, value, count(*) AS n FROM valued GROUP BY ALL) of_both USING (index_id, kind, value)
)
SELECT
    (SELECT count(DISTINCT value) FROM valued) AS n_values,
    round(same, 3) AS same_as_nearest,
    round(chance, 3) AS chance,
    round(by_diagnosis, 3) AS by_diagnosis,
    round((same - chance) / nullif(1 - chance, 0), 3) AS strength
FROM shares
