-- One row per distinct requirement on this index.
CREATE VIEW internal.wanted AS
SELECT DISTINCT dependency, req FROM internal.uses;
