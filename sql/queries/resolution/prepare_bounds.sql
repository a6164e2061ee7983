-- Prepares `requirement_bounds`, which takes a JSON list of requirements and gives `internal.req_bounds` of each, in
-- the same order. Planning it takes several times as long as running it for the few that a search meets at a time.
PREPARE requirement_bounds AS
SELECT unnest(internal.req_bounds(req))
FROM (
    SELECT unnest(reqs) AS req, generate_subscripts(reqs, 1) AS place
    FROM (SELECT from_json($1::TEXT, '["TEXT"]') AS reqs)
)
ORDER BY place
