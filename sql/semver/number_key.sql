-- A version number as text that sorts by value: a letter for its length, then its digits.
CREATE MACRO internal.number_key(n) AS chr((64 + length(n::VARCHAR))::INTEGER) || n::VARCHAR;
