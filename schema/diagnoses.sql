-- What each case votes as. Made again at every change, after views.sql.

-- The same for the spellings of one diagnosis: `B-ALL`, `b all` and `BALL`, but not `Ph-` and `Ph+`.
CREATE OR REPLACE MACRO diagnosis_key(typed) AS
    regexp_replace(regexp_replace(regexp_replace(regexp_replace(regexp_replace(
        replace(translate(strip_accents(lower(trim(typed::VARCHAR))), '‐‑–—−' || chr(160), '----- '), 'ae', 'e'),
        '(\d)[-\s_.,;:/]+(\d)', '\1~\2', 'g'),  -- two numbers stay two
        '(\w)\(?-($$|[\s,;)/])', '\1¬', 'g'),  -- a minus that ends a word means negative
        '([a-z]{6})s\b', '\1', 'g'),
        '[-\s_.,;:()''"]', '', 'g'),
        '^(na|n/a|none|null|unknown|pending[a-z]*|tbd|see(report|comment|note)s?|notdone|notgiven|inadequate[a-z]*|\?+)$$', '');

CREATE OR REPLACE MACRO says(said, words) AS regexp_matches(said, '(^|[^a-z0-9])(' || words || ')($$|[^a-z0-9])');

-- `said` is the text of the columns that describe the specimen; `remission` is the sheet's own
-- answer, which settles it. A bare time point from 7 up is taken for days of treatment.
CREATE OR REPLACE MACRO disease_state(said, remission, timepoint) AS CASE
    WHEN regexp_full_match(remission, 'y(es)?|true|1|x|cr[123i]?|remission') THEN 'in remission'
    WHEN remission IN ('no', 'n', 'false', '0') THEN NULL
    WHEN says(said, '(no|not|non|fail[a-z]*|partial|without)[a-z -]{1,14}(cr|remission)|(cr|remission) (not|fail[a-z]*)') THEN NULL
    WHEN says(timepoint, '(^|(at|new|initial) )(diagnosis|dx|presentation)|baseline|initial|(day|d) ?0') THEN NULL
    WHEN says(said, 'mrd ?(\+|[- ]?pos(itive)?|detected)') THEN NULL
    WHEN says(said, 'no (evidence of |residual |active |detectable )*(disease|leuka?emia|relapse)|(relapse|disease)[- ]free') THEN 'in remission'
    WHEN says(said, '(^|\| |(at|new|initial) )(diagnosis|presentation)|relapsed?|refractory|persistent|active') THEN NULL
    WHEN says(replace(said, 'remission induction', ''), 'remission|cr[123i]?|ned|mrd ?(-|[- ]?neg(ative)?|not detected|undetect[a-z]*)') THEN 'in remission'
    WHEN says(said, 'follow[- ]?up|f/?u|eoi|eoc|maintenance|(end of|post|after|on)[- ]?(induction|consolidation|treatment|therapy|chemo[a-z]*|transplant|bmt|h?sct|diagnosis)')
        OR says(timepoint, 'mrd|tp ?[2-9]|(day|d) ?\+?([2-9]|[1-9]\d+)|(week|wk|w|month|mo|year) ?\+?[1-9]\d*|[1-9]\d* ?(day|week|wk|month|mo|year)s?')
        OR try_cast(timepoint AS DOUBLE) >= 7 THEN 'at follow-up'
END;

CREATE OR REPLACE VIEW diagnoses AS
WITH typed AS (
    SELECT
        case_id,
        diagnosis,
        lower(concat_ws(' | ', timepoint, specimen ${state_columns})) AS said,
        lower(${remission_column}::VARCHAR) AS remission,
        coalesce(lower(timepoint::VARCHAR), '') AS timepoint
    FROM stored.cases WHERE diagnosis IS NOT NULL
), kinds AS (  -- each distinct text is read once
    SELECT diagnosis, said, remission, timepoint, count(*) AS n, diagnosis_key(diagnosis) AS spelling,
        disease_state(said, remission, timepoint) AS state
    FROM typed GROUP BY diagnosis, said, remission, timepoint
), spellings AS (
    SELECT kinds.diagnosis, s.diagnosis AS meant, sum(n) AS n
    FROM kinds LEFT JOIN stored.synonyms s USING (spelling) WHERE spelling <> '' GROUP BY 1, 2
), names AS (
    SELECT diagnosis, first(coalesce(meant, diagnosis)) OVER (
        PARTITION BY diagnosis_key(coalesce(meant, diagnosis)) ORDER BY meant NULLS LAST, n DESC, diagnosis
    ) AS name
    FROM spellings
)
SELECT case_id, diagnosis, name, state, CASE
    WHEN says(lower(name), 'normal|healthy|reactive|control|remission|ha?ematogones?') THEN name
    ELSE name || coalesce(' ' || state, '')
END AS counts_as
FROM (
    SELECT case_id, t.diagnosis, state FROM typed t JOIN kinds k
    ON t.diagnosis = k.diagnosis AND t.said = k.said AND t.timepoint = k.timepoint
        AND t.remission IS NOT DISTINCT FROM k.remission
) LEFT JOIN names USING (diagnosis);
