-- Rows of the catalog that contradict others: what is at fault, and how.
-- store/consistency.py fills in the names in braces.
WITH known AS (SELECT key, 'sample ' || sample_id AS item, sample_id, case_id FROM stored.samples),
sized AS (SELECT index_id, count(*) AS n FROM stored.members GROUP BY 1)

SELECT item, 'its case is missing' AS fault FROM known ANTI JOIN stored.cases USING (case_id)
UNION ALL SELECT item, 'it names no original' FROM known ANTI JOIN (FROM stored.sources WHERE is_first) USING (key)
UNION ALL SELECT item, 'its events are not in the catalog' FROM known ANTI JOIN stored.derived USING (key)
UNION ALL SELECT item, 'it has no channels; `reindex` mends it' FROM known ANTI JOIN stored.channels USING (key)
UNION ALL SELECT item, 'its id is used twice' FROM known GROUP BY item HAVING count(*) > 1
UNION ALL SELECT min(item), 'its events are listed twice' FROM known JOIN stored.derived USING (key) GROUP BY key HAVING count(*) > 1
UNION ALL SELECT 'case ' || case_id, 'its id is used twice' FROM stored.cases GROUP BY 1 HAVING count(*) > 1
UNION ALL SELECT DISTINCT 'key ' || key, 'stored.' || place || ' has rows of no sample' FROM (
    SELECT key, 'sources' AS place FROM stored.sources
    UNION ALL SELECT key, 'derived' FROM stored.derived
    UNION ALL SELECT key, 'channels' FROM stored.channels
    UNION ALL SELECT key, 'scales' FROM stored.scales
    UNION ALL SELECT key, 'withheld' FROM stored.withheld
    UNION ALL SELECT key, 'labels' FROM stored.labels
    UNION ALL SELECT key, 'shapes' FROM stored.shapes WHERE key IS NOT NULL
    UNION ALL SELECT unnest(made_from), 'gate_changes' FROM stored.gate_changes
    UNION ALL SELECT key, 'populations' FROM stored.populations
    UNION ALL SELECT key, 'members' FROM stored.members
    UNION ALL SELECT key, 'memberships' FROM stored.memberships
    UNION ALL SELECT key, 'inputs' FROM stored.inputs
) ANTI JOIN known USING (key)
UNION ALL SELECT item, 'its labels ' || l.name || ' are not counted; `reindex` mends it'
    FROM stored.labels l JOIN known USING (key) ANTI JOIN stored.populations USING (key, name)
UNION ALL SELECT item, 'it is in no index; `reindex` mends it'
    FROM known JOIN stored.derived USING (key) ANTI JOIN stored.members USING (key)
    WHERE tube_role = 'specimen' AND n_events >= {min_events} AND NOT non_finite AND len(markers) > 0
UNION ALL SELECT 'index ' || index_id, 'it has members but is missing; `reindex` mends it'
    FROM sized ANTI JOIN stored.indexes USING (index_id)
UNION ALL SELECT item, 'its neighbours in ' || index_id || ' are incomplete; `reindex` mends it'
    FROM stored.members JOIN known USING (key) JOIN sized USING (index_id) LEFT JOIN (
        SELECT n.index_id, n.key, count(*) AS listed FROM stored.neighbors n
        SEMI JOIN stored.members m ON m.index_id = n.index_id AND m.key = n.neighbor_key GROUP BY 1, 2
    ) USING (index_id, key)
    WHERE coalesce(listed, 0) <> least(n - 1, {n_neighbors})
ORDER BY ALL
