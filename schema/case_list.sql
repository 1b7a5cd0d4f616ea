-- One page of the cases whose columns or sample ids contain all the given words, latest first.
WITH tubes AS (
    SELECT case_id, count(*) AS tubes, string_agg(sample_id, ' ') AS ids, max(added_at) AS added,
        list_sort(list_distinct(flatten(list(quality_flags)))) AS quality_flags
    FROM samples GROUP BY case_id
), texts AS (
    SELECT case_id, lower(concat_ws(' ', *COLUMNS(*))) AS text FROM stored.diagnosed_cases
)
SELECT count(*) OVER () AS total, case_id, patient_id, diagnosis, specimen, timepoint, collected,
    coalesce(tubes, 0) AS tubes, quality_flags
FROM stored.diagnosed_cases JOIN texts USING (case_id) LEFT JOIN tubes USING (case_id)
WHERE NOT EXISTS (
    FROM unnest($words::VARCHAR[]) AS t(word) WHERE NOT contains(concat_ws(' ', text, lower(ids)), word)
)
ORDER BY added DESC NULLS LAST, collected DESC NULLS LAST, case_id LIMIT $rows OFFSET $skipped
