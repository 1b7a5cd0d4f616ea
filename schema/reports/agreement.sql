-- Classifier agreement
-- CLASSIF1 calls against the column that each classifier learned. Cases that it learned from
-- agree more often than new ones will, so they are counted apart.

-- Agreement
SELECT classifier, label_column, learning, count(*) AS cases,
    100 * count_if(lower(call) = lower(label)) / count(*) AS agree_pct
FROM calls WHERE label IS NOT NULL GROUP BY ALL ORDER BY ALL;

-- Calls by label
SELECT classifier, learning, label, call, count(*) AS cases, avg(coincidence) AS mean_coincidence
FROM calls GROUP BY ALL ORDER BY ALL;

-- Cases that disagree
SELECT classifier, case_id, label, call, coincidence, votes, learning
FROM calls WHERE lower(call) <> lower(label) ORDER BY classifier, coincidence DESC, case_id;
