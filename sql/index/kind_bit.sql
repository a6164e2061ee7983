-- A dependency's kind as one bit. Cargo reads a kind that it does not know as `normal`.
CREATE MACRO internal.kind_bit(kind) AS CASE kind WHEN 'dev' THEN 4 WHEN 'build' THEN 2 ELSE 1 END::UTINYINT;
