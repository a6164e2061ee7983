-- The number of a node of the graph that `internal.steps` makes.
CREATE MACRO internal.node(package, request) AS package::BIGINT * 4294967296 + request;
