-- Unpacks the text `edges` of `internal.locked_edges` into a list of structs. Character 30 separates the edges, and
-- character 31 their fields.
CREATE MACRO internal.edges_in(edges) AS list_transform(
    list_transform(string_split(edges, chr(30)), lambda _edge: string_split(_edge, chr(31))),
    lambda _field: {
        dependency: _field[1],
        dependency_version: _field[2],
        req: _field[3],
        kind: _field[4],
        target: _field[6],
        optional: _field[5] <> ''
    }
);
