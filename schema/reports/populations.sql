-- Population percentages by diagnosis

-- Percent of each population's denominator
-- A case pools its specimen tubes that have the population. "flagged" counts cases with a warning.
-- chart: bar x=diagnosis y=median each=population
WITH of_case AS (
    SELECT population::VARCHAR AS population, denominator, case_id, bool_or(warning IS NOT NULL) AS flagged,
        100 * sum(count) / nullif(sum(denominator_count), 0) AS percent
    FROM populations JOIN (SELECT sample_id, case_id, tube_role FROM samples) USING (sample_id)
    WHERE tube_role = 'specimen' GROUP BY 1, 2, 3
)
SELECT population, denominator, coalesce(diagnosis, 'not given') AS diagnosis,
    count(percent) AS cases, median(percent) AS median,
    quantile_cont(percent, 0.25) AS lower_quartile, quantile_cont(percent, 0.75) AS upper_quartile,
    min(percent) AS least, max(percent) AS most, count_if(flagged) AS flagged
FROM of_case LEFT JOIN (SELECT case_id, diagnosis FROM case_cohort) USING (case_id) GROUP BY 1, 2, 3
ORDER BY population IN ('debris', 'doublets', 'dead'), 1, 2, 3;

-- if empty
SELECT 'No specimen tube has a population. Import, define or train a gate first.';
