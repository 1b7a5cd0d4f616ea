-- Classifier agreement
-- CLASSIF1 calls are compared with the column that each classifier learned. The cases that it was
-- trained on ("learning") agree more often than new ones will, so they are counted separately.

-- Agreement
SELECT classifier, label_column, learning, count(*) AS cases,
    100 * count_if(lower(call) = lower(label)) / count(*) AS agree_pct
FROM calls WHERE label IS NOT NULL AND call IS NOT NULL GROUP BY ALL ORDER BY ALL;

-- if empty
SELECT if(count(call) = 0, 'No case has a CLASSIF1 call. Train or import a classifier first.',
    'No case with a call has a value in the column that its classifier learned.') FROM calls;

-- Calls by label
SELECT classifier, learning, label, call, count(*) AS cases, avg(coincidence) AS mean_coincidence
FROM calls GROUP BY ALL ORDER BY ALL;

-- if empty
SELECT 'No case has a CLASSIF1 call. Train or import a classifier first.';

-- Cases that disagree
SELECT classifier, case_id, label, call, coincidence, votes, learning
FROM calls WHERE lower(call) <> lower(label) ORDER BY classifier, coincidence DESC, case_id;

-- if empty
SELECT if(count(label) = 0, 'No case has both a call and a label to compare.',
    format('No call disagrees with its label. Calls checked: {:,}.', count(label)))
FROM calls WHERE call IS NOT NULL;
